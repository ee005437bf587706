"""The queue's statements. An entry changes hands only through its claim token."""

from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import ColumnElement, Row, Update, select, update

from .database import Transaction
from .tables import entries

MAX_ATTEMPTS = 3
PENDING = ("waiting", "queued", "running")

Entry = Row[Any]


def start(tx: Transaction, batch_id: UUID) -> None:
    waiting = (entries.c.batch_id == batch_id) & (entries.c.state == "waiting")
    tx.execute(update(entries).where(waiting).values(state="queued"))


def claim(tx: Transaction, lease: timedelta, batch_id: UUID | None = None) -> Entry | None:
    queued = select(entries.c.id).where(entries.c.state == "queued")
    if batch_id:
        queued = queued.where(entries.c.batch_id == batch_id)
    oldest = queued.order_by(entries.c.id).limit(1).with_for_update(skip_locked=True).cte()
    return tx.execute(
        update(entries)
        .where(entries.c.id.in_(select(oldest.c.id)))
        .values(
            state="running",
            claim=uuid4(),
            lease_ends_at=tx.now + lease,
            attempts=entries.c.attempts + 1,
        )
        .returning(entries)
    ).first()


def extend(tx: Transaction, entry: Entry, lease: timedelta) -> None:
    tx.execute(_held(entry).values(lease_ends_at=tx.now + lease))


def hold(tx: Transaction, entry: Entry) -> bool:
    """Lock the entry for its outcome. False if it was cancelled, withdrawn or given to another."""
    return tx.execute(_held(entry).values(lease_ends_at=None)).rowcount == 1


def finish(
    tx: Transaction, entry: Entry, state: str, record_serial: int, reason: str | None = None
) -> None:
    outcome = {"state": state, "reason": reason, "record_serial": record_serial}
    tx.execute(_held(entry).values(**outcome, claim=None))


def release(tx: Transaction, entry: Entry, *, counted: bool) -> None:
    """Back into the queue. An outage or a shutdown is not counted as an attempt."""
    attempts = entries.c.attempts - (0 if counted else 1)
    tx.execute(_held(entry).values(state="queued", attempts=attempts, claim=None))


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


def has_work(tx: Transaction) -> bool:
    queued = select(entries.c.id).where(entries.c.state == "queued")
    return tx.execute(queued.limit(1)).first() is not None


def _held(entry: Entry) -> Update:
    return update(entries).where(entries.c.id == entry.id, entries.c.claim == entry.claim)
