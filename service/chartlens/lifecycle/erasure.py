"""Erasing a patient: the keys go, and with them every record's body. Headers and leaves stay."""

from collections.abc import Collection
from uuid import UUID, uuid4

from sqlalchemy import delete, select, update

from chartlens.actors import Actor
from chartlens.audit.records import write_record
from chartlens.errors import ConflictError, NotFoundError
from chartlens.jobs.filing import nameless, note_of, sealed_entry
from chartlens.messages import Fields, PatientName, Reason, Request
from chartlens.store import tables
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.patients import marked, named
from chartlens.store.tables import entries, erased_patients, marks, note_versions

# Every table that holds a patient's data, with the column that says whose.
OWNED = (
    tables.answers.c.key_id,
    tables.reviews.c.key_id,
    tables.measurements.c.key_id,
    tables.facts.c.patient_id,
    tables.run_patients.c.patient_id,
    note_versions.c.key_id,
    tables.patient_identifiers.c.patient_id,
    tables.patients.c.id,
    tables.data_keys.c.id,
)


class Erasure(Request):
    patient: PatientName
    reason: Reason


def erase_patient(store: Store, actor: Actor, request: Erasure) -> Fields:
    """Destroy a patient's data for good. Later notes are skipped until the mark is lifted."""
    actor.require("admin")
    with store.write() as tx:
        tx.lock(Lock.INTAKE)
        if not (patients := named(tx, request.patient)):
            raise NotFoundError("no stored patient has this id")
        if marked(tx, "hold", patients):
            raise ConflictError("the patient is under a legal hold")
        return {"notes": erase(tx, actor.name, planned(tx, patients, bar=True), request.reason)}


def planned(tx: Transaction, patients: Collection[UUID], *, bar: bool) -> Fields:
    """An erasure as the outside copy keeps it, so that a restore can repeat it."""
    known = tables.patient_identifiers.c
    macs = tx.execute(select(known.identifier_mac).where(tx.among(known.patient_id, patients)))
    return {
        "id": str(uuid4()),
        "patients": list(map(str, patients)),
        "identifiers": [mac.hex() for mac in macs.scalars()],
        "bar": bar,
    }


def erase(tx: Transaction, actor: str, erasure: Fields, reason: str) -> int:
    """The caller holds the intake lock. Gives the number of note versions that went."""
    patients = list(map(UUID, erasure["patients"]))
    macs = list(map(bytes.fromhex, erasure["identifiers"]))
    # First, so that a worker's commit either has ended or will find its claim gone.
    own = select(entries).where(tx.among(entries.c.key_id, patients)).order_by(entries.c.id)
    gone = {
        "state": "skipped",
        "reason": "erased",
        "version_id": None,
        "record_serial": None,
        "claim": None,
    }
    for entry in tx.execute(own.with_for_update()).all():
        left = nameless(note_of(tx, entry))
        sealed = sealed_entry(tx, entry.batch_id, entry.batch_id, entry.position, left)
        this = update(entries).where(entries.c.id == entry.id)
        tx.execute(this.values(key_id=entry.batch_id, sealed=sealed, **gone))
    versions = select(note_versions.c.id).where(tx.among(note_versions.c.key_id, patients))
    count = len(tx.execute(versions).all())
    tx.execute(delete(tables.note_texts).where(tables.note_texts.c.version_id.in_(versions)))
    for column in OWNED:
        tx.execute(delete(column.table).where(tx.among(column, patients)))
    tx.forget_keys()
    former = [{"identifier_mac": mac, "patient_id": one} for mac in macs for one in patients]
    tx.insert_missing(erased_patients, former)
    barred = macs if erasure["bar"] else []
    tx.insert_missing(marks, [{"kind": "erased", "identifier_mac": mac} for mac in barred])
    body = {"reason": reason, "notes": count, "erasure": erasure}
    body |= {"mark": "erased", "identifiers": [mac.hex() for mac in barred]}
    write_record(
        tx, "patient.erased", actor, body, patients=patients, record_id=UUID(erasure["id"])
    )
    return count
