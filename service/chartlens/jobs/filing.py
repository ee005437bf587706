"""Filing a batch's records: each note gets its patient, its version and one entry."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from uuid import UUID

from sqlalchemy import select

from chartlens.audit.records import write_record
from chartlens.intake import life
from chartlens.intake.records import Note, NoteId, Patient
from chartlens.intake.wire import NOTE
from chartlens.policy.settings import Admission
from chartlens.store import queue
from chartlens.store.database import LOG_KEY, Transaction
from chartlens.store.notes import Ledger
from chartlens.store.patients import erased_among, identifiers_of, register
from chartlens.store.queue import Entry
from chartlens.store.tables import entries

from .batches import Batch

FAILURES = {"unreadable", "conflict"}


def file_records(
    tx: Transaction,
    batch: Batch,
    admit: Admission,
    records: Sequence[tuple[int, Note | Patient]],
    pending_state: str,
) -> Counter[str]:
    """`records` come with their positions in the batch. Returns the count of each outcome."""
    erased = erased_among(tx, (i for _, record in records for i in identifiers_of(record)))
    barred = {at for at, own in records if erased and not erased.isdisjoint(identifiers_of(own))}
    records = [
        (at, nameless(own) if at in barred and isinstance(own, Note) else own)
        for at, own in records
        if at not in barred or isinstance(own, Note)
    ]
    patient_of, merges = register(tx, [record for _, record in records])
    for survivor, merged in merges:
        body = {"survivor": survivor, "merged": merged}
        write_record(
            tx, "patient.merged", batch.submitter, body, batch=batch.id, patients=body.values()
        )

    notes = [(position, record) for position, record in records if isinstance(record, Note)]
    ids = (i for _, note in notes if note.id for i in (note.id, *note.replaces))
    ledger = Ledger(tx, batch.submitter, ids)
    of_versions = tx.among(entries.c.version_id, ledger.stored_ids)
    earlier = select(entries.c.version_id).where(of_versions, entries.c.batch_id == batch.id)
    in_batch = set(tx.execute(earlier).scalars())

    def enter(
        note_id: NoteId, note: Note, at: int, patient: UUID
    ) -> tuple[UUID | None, str | None]:
        """The note's version, and the reason not to screen it."""
        reason = life.skip_reason(note, admit.refusal(note.state, note.restricted))
        version_id = None
        if life.is_version(note):
            twin = ledger.find(note_id, note, patient)
            if twin in in_batch:
                return None, "duplicate"
            rivals = (v for v in ledger.versions(note_id) if v.id in in_batch)
            if life.unordered(note) and any(map(life.unordered, rivals)):
                return None, "conflict"
            version_id = ledger.add(note_id, note, patient, at)
            in_batch.add(version_id)
            if reason is None:
                ledger.keep_text(version_id, patient, note.text)
        if life.replaces_others(note):
            for old in note.replaces:
                ledger.replace(old, note_id)
        return version_id, reason

    rows: list[dict[str, Any]] = []
    for position, note in notes:
        patient = note.patient and patient_of[note.patient]
        if note.error or note.id is None:
            version_id = None
            reason = "erased" if position in barred else "unreadable"
        elif note.attachments:
            version_id, reason = None, None  # filed again when the batch is complete
        else:
            version_id, reason = enter(note.id, note, position, patient or LOG_KEY)
        rows.append(entry_row(tx, batch, position, note, patient, version_id) | {"reason": reason})

    withdrawn, changed = ledger.save()
    for row in rows:
        reason = row["reason"] = row["reason"] or withdrawn.get(row["version_id"])
        ended = "failed" if reason in FAILURES else "skipped"
        row["state"] = ended if reason else pending_state if row["version_id"] else "waiting"
    tx.insert(entries, rows)
    for version in changed:
        if reason := withdrawn[version.id]:
            queue.skip(tx, entries.c.version_id == version.id, reason)
        write_record(
            tx,
            "note.withdrawn" if reason else "note.reinstated",
            batch.submitter,
            {"version": version.id, "reason": reason},
            batch=batch.id,
            patients={version.patient} - {LOG_KEY},
        )
    return Counter(row["reason"] or "to_screen" for row in rows)


def nameless(note: Note) -> Note:
    """Of an erased patient's note, only its row or the like is kept; a file's name could tell."""
    return Note("".join(re.findall(r"(?:^|, )([a-z]+ \d+)$", note.place)))


def entry_row(
    tx: Transaction,
    batch: Batch,
    position: int,
    note: Note,
    patient: UUID | None,
    version_id: UUID | None,
) -> dict[str, Any]:
    return {
        "batch_id": batch.id,
        "position": position,
        "priority": batch.priority,
        "key_id": patient or batch.id,
        "version_id": version_id,
        "sealed": sealed_entry(tx, patient or batch.id, batch.id, position, note),
    }


def sealed_entry(tx: Transaction, key_id: UUID, batch_id: UUID, position: int, note: Note) -> bytes:
    bare = NOTE.dump_python(replace(note, text="", labels={}), mode="json", exclude_defaults=True)
    return tx.key(key_id).seal(bare, _context(batch_id, position))


def note_of(tx: Transaction, entry: Entry) -> Note:
    """The note as it was filed, without its text."""
    context = _context(entry.batch_id, entry.position)
    return NOTE.validate_json(tx.key(entry.key_id).decrypt(entry.sealed, context))


def _context(batch_id: UUID, position: int) -> str:
    return f"entry {position} of batch {batch_id}"
