"""Receiving a part. Its ciphertext is never stored: its notes are, in the same transaction."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from uuid import UUID

from more_itertools import chunked
from sqlalchemy import delete, func, select, update

from chartlens.actors import Actor
from chartlens.audit.records import write_record
from chartlens.errors import BusyError, ConflictError, InputError
from chartlens.intake import wire
from chartlens.intake.attachments import resolve
from chartlens.intake.files import read_bytes
from chartlens.intake.records import Binary, Note, Patient, Record
from chartlens.messages import validated
from chartlens.policy.settings import Admission
from chartlens.store import queue
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.policies import stored_policy
from chartlens.store.tables import batch_binaries, batch_parts, batches, entries
from chartlens.vault.envelope import PartHeader

from .batches import Batch, BatchRequest, create_batch, request_of, set_state, visible_batch
from .filing import file_records, note_of

CHUNK = 2000
PART_STRIDE = 2**32  # an entry's position is its part's number times this, plus its place in it


def submit_part(
    store: Store, actor: Actor, header: PartHeader, plaintext: bytes
) -> tuple[UUID, bool]:
    """A part that describes its own batch. Returns the batch's id, and whether the part is new."""
    fields = (header.options or {}) | {"reference": header.batch, "parts": header.parts}
    request = validated(BatchRequest, fields, "the part's options")
    policy = request.find_policy(store)
    with store.write() as tx:
        batch, _ = create_batch(tx, actor, request, policy)
        return batch.id, _receive(store, tx, batch, header, plaintext)


def upload_part(
    store: Store, actor: Actor, batch_id: UUID, number: int, header: PartHeader, plaintext: bytes
) -> bool:
    """A part of a batch that exists. Returns whether it is new."""
    with store.write() as tx:
        tx.lock(Lock.INTAKE)
        batch = visible_batch(tx, actor, batch_id)
        request = request_of(tx, batch)
        if (header.batch, header.part, header.parts) != (request.reference, number, batch.parts):
            raise InputError(
                "the part's protected header gives another batch reference, part number "
                "or part count than this upload"
            )
        if header.options:
            raise InputError("this batch's options were set at its creation; send none in a part")
        return _receive(store, tx, batch, header, plaintext)


def store_part(
    tx: Transaction, batch: Batch, number: int, content_mac: bytes, records: Iterable[Record]
) -> None:
    tx.insert(batch_parts, [{"batch_id": batch.id, "number": number, "content_mac": content_mac}])
    tx.execute(update(batches).where(batches.c.id == batch.id).values(last_part_at=tx.now))
    received = select(func.count()).where(batch_parts.c.batch_id == batch.id)
    complete = tx.execute(received).scalar_one() == batch.parts
    admit = stored_policy(tx, batch.policy_digest).admit
    outcomes: Counter[str] = Counter()
    for chunk in chunked(enumerate(records, number * PART_STRIDE), CHUNK):
        _hold(tx, batch.id, [record for _, record in chunk if isinstance(record, Binary)])
        filed = [(at, record) for at, record in chunk if not isinstance(record, Binary)]
        outcomes += file_records(tx, batch, admit, filed, "queued" if complete else "waiting")
        tx.forget_keys()
    body = {"part": number, "content_mac": content_mac.hex(), "notes": outcomes}
    write_record(tx, "part.received", batch.submitter, body, batch=batch.id)
    if complete:
        _file_attached(tx, batch, admit)
        set_state(tx, batch.id, "accepted")
        queue.start(tx, batch.id)


def _receive(
    store: Store, tx: Transaction, batch: Batch, header: PartHeader, plaintext: bytes
) -> bool:
    # Of the plaintext, because a JWE of the same file differs every time.
    content_mac = tx.key(batch.id).mac("part", plaintext)
    this_part = (batch_parts.c.batch_id == batch.id) & (batch_parts.c.number == header.part)
    earlier = tx.execute(select(batch_parts.c.content_mac).where(this_part)).scalar()
    if earlier == content_mac:
        return False
    if earlier:
        raise ConflictError(
            f"part {header.part} of this batch was received with other content; use a new reference"
        )
    if batch.state != "receiving":
        raise ConflictError(f"the batch is {batch.state}; send it again under a new reference")
    if store.max_queued and queue.is_full(tx, batch.priority, store.max_queued):
        raise BusyError("the queue is full; nothing was stored, so send the part again later")
    records: Iterable[Record]
    if header.cty == wire.CONTENT_TYPE:
        records = wire.from_part(plaintext)
    else:
        records = (
            replace(r, place=f"part {header.part}, {r.place}") if isinstance(r, Note) else r
            for r in read_bytes(plaintext, request_of(tx, batch).read_options)
        )
    store_part(tx, batch, header.part, content_mac, records)
    return True


def _hold(tx: Transaction, batch_id: UUID, binaries: list[Binary]) -> None:
    """A note in another part may point at these."""
    key = tx.key(batch_id)
    rows = [
        {
            "batch_id": batch_id,
            "key_mac": key.mac("binary", binary.key),
            "sealed": key.seal([binary.key, binary.text, binary.error], "attachment"),
        }
        for binary in binaries
    ]
    tx.insert_missing(batch_binaries, rows)


def _file_attached(tx: Transaction, batch: Batch, admit: Admission) -> None:
    """Notes whose text is in an attachment have waited, with no version, for the last part."""
    key = tx.key(batch.id)
    held = batch_binaries.c
    unresolved = select(entries.c.id).where(
        entries.c.batch_id == batch.id, entries.c.state == "waiting", entries.c.version_id.is_(None)
    )
    for ids in chunked(tx.execute(unresolved.order_by(entries.c.position)).scalars().all(), CHUNK):
        taken = delete(entries).where(tx.among(entries.c.id, ids)).returning(entries)
        rows = sorted(tx.execute(taken), key=lambda row: row.position)
        tx.load_keys(row.key_id for row in rows)
        notes = {row.position: note_of(tx, row) for row in rows}
        macs = {key.mac("binary", name) for note in notes.values() for name in note.attachments}
        found = select(held.sealed).where(held.batch_id == batch.id, tx.among(held.key_mac, macs))
        binaries = [Binary(*key.unseal(s, "attachment")) for s in tx.execute(found).scalars()]
        by_key = {binary.key: binary for binary in binaries}
        resolved: list[tuple[int, Note | Patient]] = [
            (at, replace(resolve(note, by_key), attachments=())) for at, note in notes.items()
        ]
        file_records(tx, batch, admit, resolved, "queued")
