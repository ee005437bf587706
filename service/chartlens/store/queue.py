"""The queue's statements. An entry changes hands only through its claim token."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import takewhile
from typing import Any, Literal, get_args
from uuid import UUID, uuid4

from sqlalchemy import ColumnElement, Row, Update, case, select, update

from .database import Transaction
from .tables import batches, entries

MAX_ATTEMPTS = 3
PENDING = ("waiting", "queued", "running")

Entry = Row[Any]
Priority = Literal["urgent", "normal", "backfill"]


@dataclass(frozen=True)
class Claim:
    """Notes under one policy, each with its batch's `submitter` and `policy_digest`."""

    token: UUID
    entries: list[Entry]

    @property
    def attempt(self) -> int:
        return int(self.entries[0].attempts) + 1


def rank(priority: Priority) -> int:
    return get_args(Priority).index(priority)


def start(tx: Transaction, batch_id: UUID) -> None:
    waiting = (entries.c.batch_id == batch_id) & (entries.c.state == "waiting")
    tx.execute(update(entries).where(waiting).values(state="queued"))


def claim(
    tx: Transaction,
    lease: timedelta,
    most: int = 1,
    batch_id: UUID | None = None,
    *,
    retries: bool = True,
) -> Claim | None:
    """A note that was tried before goes alone, so that it can take no other down with it."""
    queued = select(entries).where(entries.c.state == "queued")
    if batch_id:
        queued = queued.where(entries.c.batch_id == batch_id)
    order = queued.order_by(entries.c.priority, entries.c.id)
    first = order.limit(most).with_for_update(skip_locked=True).cte()
    found = tx.execute(
        select(first, batches.c.submitter, batches.c.policy_digest)
        .join(batches, batches.c.id == first.c.batch_id)
        .order_by(first.c.priority, first.c.id)
    ).all()
    fresh = takewhile(lambda e: not e.attempts and e.policy_digest == found[0].policy_digest, found)
    if not (taken := list(fresh) or (list(found[:1]) if retries else [])):
        return None
    token = uuid4()
    tx.execute(
        update(entries)
        .where(tx.among(entries.c.id, (entry.id for entry in taken)))
        .values(
            state="running",
            claim=token,
            lease_ends_at=tx.now + lease,
            attempts=entries.c.attempts + 1,
        )
    )
    return Claim(token, taken)


def extend(tx: Transaction, claims: Iterable[Claim], lease: timedelta) -> None:
    for held in claims:
        tx.execute(_held(tx, held).values(lease_ends_at=tx.now + lease))


def hold(tx: Transaction, held: Claim) -> list[Entry]:
    """Lock the entries for their outcome; not those cancelled, withdrawn or given to another."""
    mine = select(entries.c.id).where(_mine(tx, held))
    ids = set(tx.execute(mine.order_by(entries.c.id).with_for_update()).scalars())
    return [entry for entry in held.entries if entry.id in ids]


def finish(
    tx: Transaction, serials: Mapping[int, int], state: str, reason: str | None = None
) -> None:
    """`serials` are the audit records of entries that are held."""
    if serials:
        serial = case(dict(serials), value=entries.c.id)
        ended = update(entries).where(tx.among(entries.c.id, serials))
        tx.execute(ended.values(state=state, reason=reason, record_serial=serial, claim=None))


def release(tx: Transaction, held: Claim, *, counted: bool) -> None:
    """Back into the queue. An outage or a shutdown is not counted as an attempt."""
    attempts = entries.c.attempts - (0 if counted else 1)
    tx.execute(_held(tx, held).values(state="queued", attempts=attempts, claim=None))


def rescue(tx: Transaction) -> int:
    """Queue again what a dead or frozen worker held. It keeps its claim until another takes it."""
    lapsed = select(entries.c.id).where(
        entries.c.state == "running", entries.c.lease_ends_at < tx.now
    )
    found = entries.c.id.in_(lapsed.with_for_update(skip_locked=True))
    return tx.execute(update(entries).where(found).values(state="queued")).rowcount


def skip(tx: Transaction, which: ColumnElement[bool], reason: str) -> None:
    """Dropping the claim makes a worker that holds one of these discard its result."""
    pending = update(entries).where(which, entries.c.state.in_(PENDING))
    tx.execute(pending.values(state="skipped", reason=reason, claim=None))


def is_full(tx: Transaction, priority: int, most: int) -> bool:
    """Only notes that would go first count, so a backfill never shuts a feed out."""
    ahead = select(entries.c.id).where(entries.c.state == "queued", entries.c.priority <= priority)
    return tx.execute(ahead.offset(most - 1).limit(1)).first() is not None


def has_pending(tx: Transaction, batch_id: UUID) -> bool:
    pending = select(entries.c.id).where(
        entries.c.batch_id == batch_id, entries.c.state.in_(PENDING)
    )
    return tx.execute(pending.limit(1)).first() is not None


def has_work(tx: Transaction) -> bool:
    queued = select(entries.c.id).where(entries.c.state == "queued")
    return tx.execute(queued.limit(1)).first() is not None


def _held(tx: Transaction, held: Claim) -> Update:
    return update(entries).where(_mine(tx, held))


def _mine(tx: Transaction, held: Claim) -> ColumnElement[bool]:
    ids = tx.among(entries.c.id, (entry.id for entry in held.entries))
    return ids & (entries.c.claim == held.token)
