"""The store's side of screening: hand a note out, and commit its answers with their record."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any
from uuid import UUID

from sqlalchemy import select

from chartlens.audit.records import Kind, Written, open_record, write_record
from chartlens.audit.screening import Screening, stored_answer
from chartlens.decision.trajectory import Trajectory
from chartlens.store import queue
from chartlens.store.database import Store, Transaction
from chartlens.store.notes import note_text
from chartlens.store.patients import same_person
from chartlens.store.queue import Entry
from chartlens.store.tables import answers, audit_records, batches, entries

from .filing import note_of


@dataclass(frozen=True)
class Assignment:
    entry: Entry
    submitter: str
    policy_digest: str


def claim_note(store: Store, lease: timedelta, batch_id: UUID | None) -> Assignment | None:
    with store.write() as tx:
        if (entry := queue.claim(tx, lease, batch_id)) is None:
            return None
        batch = tx.execute(select(batches).where(batches.c.id == entry.batch_id)).one()
    return Assignment(entry, batch.submitter, batch.policy_digest)


def text_and_date(tx: Transaction, entry: Entry) -> tuple[str, date | None]:
    return note_text(tx, entry.version_id, entry.key_id), note_of(tx, entry).date


def earlier_readings(
    tx: Transaction, patient: UUID, fingerprints: Mapping[str, bytes]
) -> tuple[dict[str, list[Trajectory]], dict[str, str]]:
    """Trajectories that this patient's records hold for the same prompts, and the first records."""
    wanted: dict[bytes, list[str]] = {}
    for member in same_person(tx, patient):
        for question, fingerprint in fingerprints.items():
            wanted.setdefault(tx.key(member).mac("prompts", fingerprint), []).append(question)
    matches = tx.execute(
        select(answers.c.prompts_mac, answers.c.question, entries.c.record_serial)
        .join(entries, entries.c.id == answers.c.entry_id)
        .where(tx.among(answers.c.prompts_mac, wanted))
        .order_by(entries.c.record_serial.desc())
    )
    first = {question: match for match in matches for question in wanted[match.prompts_mac]}
    serials = tx.among(audit_records.c.serial, {match.record_serial for match in first.values()})
    records = {
        r.serial: open_record(tx, r) for r in tx.execute(select(audit_records).where(serials))
    }
    known, cited = {}, {}
    for question, match in first.items():
        header, body = records[match.record_serial]
        stored = stored_answer(body, match.question)
        # The index row only points the way; the authenticated record must agree with it.
        if body["fingerprints"][match.question] == fingerprints[question].hex():
            known[question] = [Trajectory.unpack(reading) for reading in stored["readings"]]
            cited[question] = stored["reused_from"] or header["id"]
    return known, cited


def commit_answers(
    store: Store, assignment: Assignment, screening: Screening, fingerprints: Mapping[str, bytes]
) -> None:
    """Answers, their audit record and the entry's completion commit together, or not at all."""
    entry = assignment.entry
    with store.write() as tx:
        if not queue.hold(tx, entry):
            return
        key = tx.key(entry.key_id)
        body = screening.body() | {"fingerprints": {q: f.hex() for q, f in fingerprints.items()}}
        record = _record(
            tx,
            "note.screened",
            assignment,
            body,
            model=screening.provenance.model_digest,
            precision=screening.provenance.precision,
            decisions=screening.summary(),
        )
        rows = [
            {
                "entry_id": entry.id,
                "question": question,
                "prompts_mac": key.mac("prompts", fingerprints[question]),
                "sealed": key.seal(
                    vars(decision.released), f"answer {question} of record {record.id}", pad=128
                ),
            }
            for question, decision in screening.decisions.items()
        ]
        tx.insert(answers, rows)
        queue.finish(tx, entry, "answered", record.serial)


def set_aside(store: Store, assignment: Assignment, reason: str, message: str | None) -> None:
    with store.write() as tx:
        if queue.hold(tx, assignment.entry):
            record = _record(tx, "note.failed", assignment, {"reason": reason, "message": message})
            queue.finish(tx, assignment.entry, "failed", record.serial, reason)


def _record(
    tx: Transaction, kind: Kind, assignment: Assignment, body: dict[str, Any], **clear: Any
) -> Written:
    entry = assignment.entry
    note = note_of(tx, entry)
    subject = {
        "note_id": note.id and note.id.id,
        "source": note.id and note.id.source,
        "patient_id": str(note.patient),
        "date": note.date,
        "version": entry.version_id,
    }
    return write_record(
        tx,
        kind,
        assignment.submitter,
        subject | body,
        key=entry.key_id,
        batch=entry.batch_id,
        patients=[entry.key_id],
        entry=entry.position,
        policy=assignment.policy_digest,
        **clear,
    )
