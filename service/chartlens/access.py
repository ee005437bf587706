"""Tokens and roles. Only a keyed HMAC of a token is stored."""

import secrets
from datetime import timedelta
from typing import Annotated, Any, Self
from uuid import UUID, uuid4

from pydantic import Field, model_validator
from sqlalchemy import select, update

from .actors import Actor, Role
from .audit.records import write_record
from .errors import ChartlensError, NotFoundError, UnauthenticatedError
from .messages import Request
from .store.database import Store, Transaction
from .store.tables import tokens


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


def create_token(store: Store, actor: str, request: TokenRequest) -> dict[str, Any]:
    secret = f"clt_{secrets.token_urlsafe(32)}"
    with store.write() as tx:
        row = {
            "id": uuid4(),
            "name": request.name,
            "roles": ",".join(sorted(request.roles)),
            "cohorts": ",".join(sorted(request.cohorts)),
            "created_at": tx.now,
            "expires_at": tx.now + timedelta(days=request.days),
        }
        tx.insert(tokens, [row | {"secret_mac": tx.keyring.lookup.mac("token", secret)}])
        write_record(tx, "token.created", actor, row)
    return row | {"token": secret}


def revoke_token(store: Store, actor: str, token_id: UUID) -> None:
    with store.write() as tx:
        live = update(tokens).where(tokens.c.id == token_id, tokens.c.revoked_at.is_(None))
        if not tx.execute(live.values(revoked_at=tx.now)).rowcount:
            raise NotFoundError("no token has this id, or it is revoked already")
        write_record(tx, "token.revoked", actor, {"id": token_id})


def list_tokens(store: Store) -> list[dict[str, Any]]:
    shown = [column for column in tokens.c if column.name != "secret_mac"]
    with store.read() as tx:
        return [row._asdict() for row in tx.execute(select(*shown).order_by(tokens.c.created_at))]


def authenticate(store: Store, secret: str) -> Actor:
    if not secret:
        raise UnauthenticatedError("send a token in the header `Authorization: Bearer TOKEN`")
    with store.read() as tx:
        mac = tx.keyring.lookup.mac("token", secret)
        row = tx.execute(select(tokens).where(tokens.c.secret_mac == mac)).first()
        if row is None:
            raise UnauthenticatedError("the token is not known")
        if row.revoked_at or row.expires_at <= tx.now:
            fate = "was revoked" if row.revoked_at else "has expired"
            raise UnauthenticatedError(f"token {row.id} of {row.name} {fate}")
    return Actor(row.name, frozenset(row.roles.split(",")), frozenset(row.cohorts.split(",")))


def actor_named(tx: Transaction, name: str) -> Actor:
    """With the roles of all the name's live tokens."""
    live = tokens.c.revoked_at.is_(None) & (tokens.c.expires_at > tx.now)
    held = tx.execute(select(tokens.c.roles).where(tokens.c.name == name, live)).scalars()
    return Actor(name, frozenset(role for roles in held for role in roles.split(",")))


def record_refusal(store: Store, actor: str, request: str, error: ChartlensError) -> None:
    with store.write() as tx:
        body = {"request": request, "code": error.code, "message": str(error)}
        write_record(tx, "request.refused", actor, body)
