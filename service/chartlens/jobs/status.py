"""How far a batch has come, and the moment at which it ends."""

from collections import Counter
from typing import Any
from uuid import UUID

from sqlalchemy import case, exists, func, select, update

from chartlens.actors import Actor
from chartlens.errors import TamperedError
from chartlens.intake.life import REASONS
from chartlens.messages import Fields, Paged
from chartlens.store import queue
from chartlens.store.database import Store, Transaction
from chartlens.store.tables import batch_parts, batches, entries, note_versions

from .batches import Batch, oversees, request_of, visible_batch
from .drift import batch_drift
from .notices import announce

# An answer is served only while its note stands, so the outcome is worked out when it is read.
_withdrawn = (entries.c.state == "answered") & note_versions.c.withdrawn.is_not(None)
OUTCOMES = entries.outerjoin(note_versions, note_versions.c.id == entries.c.version_id)
STATE = case((_withdrawn, "skipped"), else_=entries.c.state).label("outcome")
REASON = case((_withdrawn, note_versions.c.withdrawn), else_=entries.c.reason).label("cause")


def batch_status(store: Store, actor: Actor, batch_id: UUID) -> dict[str, Any]:
    conclude_batches(store, batch_id)
    with store.read() as tx:
        batch = visible_batch(tx, actor, batch_id, "analyst", "auditor", "admin")
        return status_of(tx, batch)


def list_batches(store: Store, actor: Actor, request: Paged) -> Fields:
    """The batches that the caller may see, newest first."""
    newest = select(batches).order_by(batches.c.created_at.desc())
    if not oversees(actor, ("analyst", "auditor", "admin")):
        newest = newest.where(batches.c.submitter == actor.name)
    with store.read() as tx:
        rows = tx.execute(newest.offset(request.after).limit(request.limit + 1)).all()
        shown = [status_of(tx, batch) for batch in rows[: request.limit]]
    return {"batches": shown, "next": request.next_of(request.after + len(rows))}


def status_of(tx: Transaction, batch: Batch) -> dict[str, Any]:
    groups = select(STATE, REASON, func.count()).select_from(OUTCOMES)
    groups = groups.where(entries.c.batch_id == batch.id).group_by("outcome", "cause")
    states: Counter[str] = Counter()
    reasons: dict[str, dict[str, Any]] = {}
    for state, reason, count in tx.execute(groups):
        states["pending" if state in queue.PENDING else state] += count
        if reason:
            reasons[reason] = {"state": state, "notes": count, "message": REASONS[reason]}
    numbers = select(batch_parts.c.number).where(batch_parts.c.batch_id == batch.id)
    missing = set(range(1, batch.parts + 1)) - set(tx.execute(numbers).scalars())
    progress = "done" if batch.ended_at else "screening"
    return {
        "id": str(batch.id),
        "state": progress if batch.state == "accepted" else batch.state,
        "submitter": batch.submitter,
        "policy": request_of(tx, batch).policy,
        "policy_digest": batch.policy_digest,
        "created_at": batch.created_at.isoformat(),
        "parts": batch.parts,
        "missing_parts": sorted(missing),
        "counts": {
            "received": states.total(),
            **{name: states[name] for name in ("answered", "skipped", "failed", "pending")},
        },
        "reasons": reasons,
        **(tx.key(batch.id).unseal(batch.summary, "batch summary") if batch.summary else {}),
    }


def conclude_batches(store: Store, batch_id: UUID | None = None) -> None:
    """Mark those that have nothing left to screen as ended, with their drift. Each ends once."""
    pending = exists().where(entries.c.batch_id == batches.c.id, entries.c.state.in_(queue.PENDING))
    due = batches.c.ended_at.is_(None) & (batches.c.state != "receiving") & ~pending
    with store.read() as tx:
        chosen = select(batches).where(due, *([batches.c.id == batch_id] if batch_id else []))
        found = tx.execute(chosen).all()
    for batch in found:
        with store.write() as tx:
            try:
                summary = batch_drift(tx, batch.id, batch.policy_digest)
            except TamperedError:  # it must still end; reading its results gives the error
                summary = {}
            ended = tx.execute(
                update(batches)
                .where(batches.c.id == batch.id, batches.c.ended_at.is_(None))
                .values(drifted=bool((summary.get("drift") or {}).get("flagged")))
                .values(ended_at=tx.now, summary=tx.key(batch.id).seal(summary, "batch summary"))
                .returning(batches)
            ).first()
            if ended:
                status = status_of(tx, ended)
                announce(tx, "batch.ended", {k: status[k] for k in ("id", "state", "counts")})
