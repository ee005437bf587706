"""The store's side of screening: notes' texts out, and their answers in with their records."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import func, select

from chartlens.audit.records import Draft, Kind, draft, open_record, records_at, write_drafts
from chartlens.audit.screening import Screening, stored_answer, summary_of
from chartlens.decision.trajectory import Trajectory
from chartlens.errors import TamperedError
from chartlens.store import queue
from chartlens.store.answers import model_key, row_digest, sealed_row
from chartlens.store.database import Store, Transaction
from chartlens.store.notes import texts_of
from chartlens.store.patients import same_people
from chartlens.store.queue import Claim, Entry
from chartlens.store.tables import answers

from .filing import note_of

Earlier = dict[str, tuple[list[Trajectory], str]]  # by question: readings, and their first record


def texts_and_dates(tx: Transaction, wanted: Sequence[Entry]) -> list[tuple[str, date | None]]:
    texts = texts_of(tx, {entry.version_id: entry.key_id for entry in wanted})
    if any(entry.version_id not in texts for entry in wanted):
        raise TamperedError("the note's stored text is missing")
    return [(texts[entry.version_id], note_of(tx, entry).date) for entry in wanted]


def earlier_readings(
    tx: Transaction, model: str, notes: Sequence[tuple[UUID, bytes, Mapping[str, bytes]]]
) -> list[Earlier]:
    """For each (patient, note digest, fingerprints), what that patient's records hold of them."""
    merged = same_people(tx, {patient for patient, _, _ in notes})
    tx.load_keys(member for members in merged.values() for member in members)
    macs = [
        [_note_mac(tx, member, model, digest) for member in merged.get(patient, ())]
        for patient, digest, _ in notes
    ]
    newest = tx.execute(
        select(func.max(answers.c.serial), answers.c.note_mac)
        .where(tx.among(answers.c.note_mac, (mac for own in macs for mac in own)))
        .group_by(answers.c.note_mac, answers.c.policy_digest)
    )
    mac_of: dict[int, bytes] = dict(newest.all())
    found: list[Earlier] = [{} for _ in notes]
    for row in records_at(tx, mac_of) if mac_of else ():
        header, body = open_record(tx, row)
        # The index row only points the way; the authenticated record must agree with it.
        named = {fingerprint: name for name, fingerprint in body["fingerprints"].items()}
        for own, (_, _, fingerprints), known in zip(macs, notes, found, strict=True):
            for question, fingerprint in fingerprints.items() if mac_of[row.serial] in own else ():
                if name := named.get(fingerprint.hex()):
                    stored = stored_answer(body, name)
                    readings = [Trajectory.unpack(reading) for reading in stored["readings"]]
                    known.setdefault(question, (readings, stored["reused_from"] or header["id"]))
    return found


def commit_answers(store: Store, claim: Claim, screenings: Mapping[int, Screening]) -> None:
    """By entry. Answers, their records and the entries' completion commit together, or none."""
    with store.write() as tx:
        held = queue.hold(tx, claim)
        tx.load_keys(entry.key_id for entry in held)
        made = [_answered(tx, entry, screenings[entry.id]) for entry in held]
        serials = write_drafts(tx, [record for record, _ in made])
        rows = [row | {"serial": serial} for (_, row), serial in zip(made, serials, strict=True)]
        tx.insert(answers, rows)
        queue.finish(tx, dict(zip((entry.id for entry in held), serials, strict=True)), "answered")


def set_aside(store: Store, claim: Claim, reason: str, message: str | None) -> None:
    with store.write() as tx:
        for entry in queue.hold(tx, claim):
            record = _record(tx, "note.failed", entry, {"reason": reason, "message": message})
            queue.finish(tx, {entry.id: write_drafts(tx, [record])[0]}, "failed", reason)


def _answered(tx: Transaction, entry: Entry, screening: Screening) -> tuple[Draft, dict[str, Any]]:
    record_id, by = uuid4(), screening.provenance
    model = model_key(by.model_digest, by.precision)
    row = sealed_row(
        tx,
        record_id,
        screening.released(),
        version_id=entry.version_id,
        key_id=entry.key_id,
        policy_digest=entry.policy_digest,
        model=model,
        note_mac=_note_mac(tx, entry.key_id, model, screening.note_digest),
    )
    record = _record(
        tx,
        "note.screened",
        entry,
        screening.body(),
        record_id=record_id,
        model=by.model_digest,
        precision=by.precision,
        released=row_digest(row),
        decisions=summary_of(screening.decisions),
    )
    return record, row


def _note_mac(tx: Transaction, patient: UUID, model: str, digest: bytes) -> bytes:
    return tx.key(patient).mac("note read", model, digest)


def _record(tx: Transaction, kind: Kind, entry: Entry, body: dict[str, Any], **clear: Any) -> Draft:
    note = note_of(tx, entry)
    subject = {
        "note_id": note.id and note.id.id,
        "source": note.id and note.id.source,
        "patient_id": str(note.patient),
        "date": note.date,
        "version": entry.version_id,
    }
    return draft(
        tx,
        kind,
        entry.submitter,
        subject | body,
        key=entry.key_id,
        batch=entry.batch_id,
        patients=[entry.key_id],
        entry=entry.position,
        policy=entry.policy_digest,
        **clear,
    )
