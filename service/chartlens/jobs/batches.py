"""A batch's life: created once for each reference, then accepted, cancelled or expired."""

from collections import Counter
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID, uuid4

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Row, case, delete, exists, func, select, update

from chartlens.actors import EVERY_COHORT, SCHEDULER, Actor, Role
from chartlens.audit.records import write_record
from chartlens.canonical import canonical
from chartlens.errors import ConflictError, NotFoundError
from chartlens.intake.life import REASONS
from chartlens.intake.records import Column, ReadOptions
from chartlens.messages import Fields, Paged
from chartlens.policy.loading import DEFAULT_POLICY, named_policy, with_questions
from chartlens.policy.schema import Policy
from chartlens.store import queue
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.policies import save_document
from chartlens.store.tables import batch_binaries, batch_parts, batches, entries, note_versions
from chartlens.vault.envelope import MAX_PARTS

from .approvals import require_approval
from .drift import batch_drift
from .notices import announce

Batch = Row[Any]

# An answer is served only while its note stands, so the outcome is worked out when it is read.
_withdrawn = (entries.c.state == "answered") & note_versions.c.withdrawn.is_not(None)
OUTCOMES = entries.outerjoin(note_versions, note_versions.c.id == entries.c.version_id)
STATE = case((_withdrawn, "skipped"), else_=entries.c.state).label("outcome")
REASON = case((_withdrawn, note_versions.c.withdrawn), else_=entries.c.reason).label("cause")


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reference: str = Field(min_length=1, max_length=200, description="The idempotency key.")
    parts: int = Field(default=1, ge=1, le=MAX_PARTS)
    policy: str = DEFAULT_POLICY
    questions: dict[str, Any] | None = None
    columns: dict[Column, str] = {}
    date_order: Literal["dmy", "mdy"] | None = None
    source: str = Field(default="", max_length=100)
    authority: str = Field(default="", max_length=100)
    priority: queue.Priority = "normal"

    def find_policy(self, store: Store) -> Policy:
        policy = named_policy(self.policy, store.policy_dir).for_screening()
        with store.read() as tx:
            require_approval(store, tx, policy)
        return policy if self.questions is None else with_questions(policy, self.questions)

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(self.columns, self.date_order, self.source, self.authority)


def create_batch(
    tx: Transaction, actor: Actor, request: BatchRequest, policy: Policy
) -> tuple[Batch, bool]:
    """The batch, and whether it is new. The same request again gives the same batch."""
    actor.require("submitter")
    tx.lock(Lock.INTAKE)
    fields = request.model_dump()
    reference_mac = tx.keyring.lookup.mac("batch", actor.name, request.reference)
    # Without defaults, so that a field added later does not change what a resend compares to.
    stated = canonical(request.model_dump(exclude_defaults=True))
    request_mac = tx.keyring.lookup.mac("request", actor.name, stated)
    mine = (batches.c.submitter == actor.name) & (batches.c.reference_mac == reference_mac)
    if earlier := tx.execute(select(batches).where(mine)).first():
        if earlier.request_mac != request_mac:
            raise ConflictError(
                "this reference names a batch with another policy, part count or options; "
                "use a new reference"
            )
        return earlier, False

    batch_id = uuid4()
    tx.create_keys([batch_id])
    save_document(tx, policy)
    row = {
        "id": batch_id,
        "submitter": actor.name,
        "reference_mac": reference_mac,
        "request_mac": request_mac,
        "sealed": tx.key(batch_id).seal(fields, "batch request"),
        "policy_digest": policy.digest,
        "parts": request.parts,
        "state": "receiving",
        "created_at": tx.now,
        "last_part_at": tx.now,
        "priority": queue.rank(request.priority),
    }
    body = {"policy": policy.name, "version": policy.version, "parts": request.parts}
    write_record(tx, "batch.created", actor.name, body, batch=batch_id, policy=policy.digest)
    return tx.execute(batches.insert().returning(batches), row).one(), True


def request_of(tx: Transaction, batch: Batch) -> BatchRequest:
    return BatchRequest(**tx.key(batch.id).unseal(batch.sealed, "batch request"))


def visible_batch(tx: Transaction, actor: Actor, batch_id: UUID, *others: Role) -> Batch:
    """A submitter sees its own batches, and the `others` see all. The rest do not exist."""
    sees_all = _oversees(actor, others)
    batch = tx.execute(select(batches).where(batches.c.id == batch_id)).first()
    if batch is None or not (sees_all or batch.submitter == actor.name):
        raise NotFoundError("no such batch")
    return batch


def batch_status(store: Store, actor: Actor, batch_id: UUID) -> dict[str, Any]:
    conclude_batches(store, batch_id)
    with store.read() as tx:
        batch = visible_batch(tx, actor, batch_id, "analyst", "auditor", "admin")
        return status_of(tx, batch)


def list_batches(store: Store, actor: Actor, request: Paged) -> Fields:
    """The batches that the caller may see, newest first."""
    newest = select(batches).order_by(batches.c.created_at.desc())
    if not _oversees(actor, ("analyst", "auditor", "admin")):
        newest = newest.where(batches.c.submitter == actor.name)
    with store.read() as tx:
        rows = tx.execute(newest.offset(request.after).limit(request.limit + 1)).all()
        shown = [status_of(tx, batch) for batch in rows[: request.limit]]
    return {"batches": shown, "next": request.next_of(request.after + len(rows))}


def _oversees(actor: Actor, roles: tuple[Role, ...]) -> bool:
    """A batch's patients belong to no one cohort, so only an analyst of all may see them."""
    actor.require("submitter", *roles)
    return any(
        actor.sees(EVERY_COHORT) if role == "analyst" else role in actor.roles for role in roles
    )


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
            summary = batch_drift(tx, batch.id, batch.policy_digest)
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


def cancel_batch(store: Store, actor: Actor, batch_id: UUID) -> None:
    """Answers already given stay. Cancelling a batch that has ended changes nothing."""
    with store.write() as tx:
        tx.lock(Lock.INTAKE)
        batch = visible_batch(tx, actor, batch_id, "admin")
        pending = select(entries.c.id).where(
            entries.c.batch_id == batch_id, entries.c.state.in_(queue.PENDING)
        )
        if batch.state == "receiving" or tx.execute(pending.limit(1)).first():
            close_batch(tx, batch_id, "cancelled")
            write_record(tx, "batch.cancelled", actor.name, {}, batch=batch_id)


def expire_batches(store: Store, patience: timedelta, state: str = "receiving") -> None:
    with store.write() as tx:
        stalled = select(batches.c.id).where(
            batches.c.ended_at.is_(None),
            batches.c.state == state,
            batches.c.last_part_at < tx.now - patience,
        )
        if tx.execute(stalled.limit(1)).first():  # an idle tick should not wait for an upload
            tx.lock(Lock.INTAKE)
            for batch_id in tx.execute(stalled).scalars().all():
                close_batch(tx, batch_id, "expired")
                write_record(tx, "batch.expired", SCHEDULER.name, {}, batch=batch_id)


def set_state(tx: Transaction, batch_id: UUID, state: str) -> None:
    """Once a batch takes no more parts, the attachments that it held for them go."""
    tx.execute(update(batches).where(batches.c.id == batch_id).values(state=state))
    tx.execute(delete(batch_binaries).where(batch_binaries.c.batch_id == batch_id))


def close_batch(tx: Transaction, batch_id: UUID, state: str) -> None:
    set_state(tx, batch_id, state)
    queue.skip(tx, entries.c.batch_id == batch_id, state)
