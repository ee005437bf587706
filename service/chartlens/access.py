"""Tokens, for machines and for people's sessions. Only a keyed HMAC of one is stored."""

import secrets
from datetime import timedelta
from typing import Annotated, Any, Self
from uuid import UUID, uuid4

from pydantic import Field, model_validator
from sqlalchemy import Row, select, update

from .actors import Actor, Role
from .audit.records import write_record
from .errors import ChartlensError, NotFoundError, UnauthenticatedError
from .messages import Fields, Request
from .store.database import Store, Transaction
from .store.tables import tokens

SESSION = timedelta(hours=10)


class TokenRequest(Request):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,79}$")
    roles: set[Role] = Field(min_length=1)
    days: float = Field(default=90, gt=0, le=3660)
    cohorts: set[Annotated[str, Field(pattern=r"^(\*|[A-Za-z0-9_. -]{1,60})$")]] = set()

    @model_validator(mode="after")
    def _limits_an_analyst(self) -> Self:
        if "analyst" in self.roles and not self.cohorts:
            raise ValueError("an analyst needs cohorts: their names, or * for all data")
        return self


def create_token(store: Store, actor: str, request: TokenRequest) -> Fields:
    holder = Actor(request.name, frozenset(request.roles), frozenset(request.cohorts))
    with store.write() as tx:
        return _issue(tx, actor, holder, timedelta(days=request.days))


def start_session(store: Store, person: Actor) -> str:
    """For someone whom the identity provider has vouched for. Gives the session's secret."""
    with store.write() as tx:
        return str(_issue(tx, person.name, person, SESSION, seen_at=tx.now)["token"])


def exchange_token(store: Store, secret: str) -> str:
    """A session with a token's rights. It ends when the token does."""
    with store.write() as tx:
        row = _live(tx, secret, session=False)
        lasts = min(SESSION, row.expires_at - tx.now)
        return str(
            _issue(tx, row.name, _holder(row), lasts, seen_at=tx.now, parent=row.id)["token"]
        )


def revoke_token(store: Store, actor: str, token_id: UUID) -> None:
    with store.write() as tx:
        own = (tokens.c.id == token_id) | (tokens.c.parent == token_id)
        live = update(tokens).where(own, tokens.c.revoked_at.is_(None)).values(revoked_at=tx.now)
        if not (ids := tx.execute(live.returning(tokens.c.id)).scalars().all()):
            raise NotFoundError("no token has this id, or it is revoked already")
        write_record(tx, "token.revoked", actor, {"ids": ids})


def end_session(store: Store, secret: str) -> None:
    with store.read() as tx:
        row = _live(tx, secret, session=True)
    revoke_token(store, row.name, row.id)


def list_tokens(store: Store) -> list[Fields]:
    """With the sessions that have not ended."""
    shown = select(*(column for column in tokens.c if column.name != "secret_mac"))
    with store.read() as tx:
        going = (tokens.c.expires_at > tx.now) & tokens.c.revoked_at.is_(None)
        rows = tx.execute(shown.where(tokens.c.seen_at.is_(None) | going).order_by("created_at"))
        return [row._asdict() for row in rows]


def authenticate(store: Store, secret: str) -> Actor:
    if not secret:
        raise UnauthenticatedError("send a token in the header `Authorization: Bearer TOKEN`")
    with store.read() as tx:
        return _holder(_live(tx, secret, session=False))


def resume_session(store: Store, secret: str, idle: timedelta, *, active: bool) -> Actor:
    """Only what a person does is `active`; a page that refreshes itself is not."""
    with store.write() as tx:
        row = _live(tx, secret, session=True)
        if row.seen_at + idle < tx.now:
            raise UnauthenticatedError(f"the session of {row.name} was idle for too long")
        if active:
            tx.execute(update(tokens).where(tokens.c.id == row.id).values(seen_at=tx.now))
    return _holder(row)


def actor_named(tx: Transaction, name: str) -> Actor:
    """With the roles of all the name's live tokens."""
    live = tokens.c.revoked_at.is_(None) & (tokens.c.expires_at > tx.now)
    held = tx.execute(select(tokens.c.roles).where(tokens.c.name == name, live)).scalars()
    return Actor(name, frozenset(role for roles in held for role in roles.split(",")))


def record_refusal(store: Store, actor: str, request: str, error: ChartlensError) -> None:
    with store.write() as tx:
        body = {"request": request, "code": error.code, "message": str(error)}
        write_record(tx, "request.refused", actor, body)


def _issue(tx: Transaction, actor: str, holder: Actor, lasts: timedelta, **session: Any) -> Fields:
    secret = f"clt_{secrets.token_urlsafe(32)}"
    mac = tx.keyring.lookup.mac("token", secret)
    row = {
        "id": uuid4(),
        "name": holder.name,
        "roles": ",".join(sorted(holder.roles)),
        "cohorts": ",".join(sorted(holder.cohorts)),
        "created_at": tx.now,
        "expires_at": tx.now + lasts,
    }
    tx.insert(tokens, [row | session | {"secret_mac": mac}])
    write_record(
        tx, "token.created", actor, row | {"secret_mac": mac.hex(), "session": bool(session)}
    )
    return row | {"token": secret}


def _live(tx: Transaction, secret: str, *, session: bool) -> Row[Any]:
    mac = tx.keyring.lookup.mac("token", secret)
    row = tx.execute(select(tokens).where(tokens.c.secret_mac == mac)).first()
    if row is None or session != (row.seen_at is not None):
        raise UnauthenticatedError("the token is not known")
    if row.revoked_at or row.expires_at <= tx.now:
        fate = "was revoked" if row.revoked_at else "has expired"
        raise UnauthenticatedError(f"token {row.id} of {row.name} {fate}")
    return row


def _holder(row: Row[Any]) -> Actor:
    return Actor(row.name, frozenset(row.roles.split(",")), frozenset(row.cohorts.split(",")))
