"""A batch's life: created once for each reference, then accepted, cancelled or expired."""

from datetime import timedelta
from typing import Any, Literal
from uuid import UUID, uuid4

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Row, delete, select, update

from chartlens.actors import EVERY_COHORT, SCHEDULER, Actor, Role
from chartlens.audit.records import write_record
from chartlens.canonical import canonical
from chartlens.errors import ConflictError, NotFoundError
from chartlens.intake.records import Column, ReadOptions
from chartlens.policy.loading import DEFAULT_POLICY, named_policy, with_questions
from chartlens.policy.schema import Policy
from chartlens.store import queue
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.policies import save_document
from chartlens.store.tables import batch_binaries, batches, entries
from chartlens.vault.envelope import MAX_PARTS

from .approvals import require_approval

Batch = Row[Any]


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
    sees_all = oversees(actor, others)
    batch = tx.execute(select(batches).where(batches.c.id == batch_id)).first()
    if batch is None or not (sees_all or batch.submitter == actor.name):
        raise NotFoundError("no such batch")
    return batch


def oversees(actor: Actor, roles: tuple[Role, ...]) -> bool:
    """A batch's patients belong to no one cohort, so only an analyst of all may see them."""
    actor.require("submitter", *roles)
    return any(
        actor.sees(EVERY_COHORT) if role == "analyst" else role in actor.roles for role in roles
    )


def cancel_batch(store: Store, actor: Actor, batch_id: UUID) -> None:
    """Answers already given stay. Cancelling a batch that has ended changes nothing."""
    with store.write() as tx:
        tx.lock(Lock.INTAKE)
        batch = visible_batch(tx, actor, batch_id, "admin")
        if batch.state == "receiving" or queue.has_pending(tx, batch_id):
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
