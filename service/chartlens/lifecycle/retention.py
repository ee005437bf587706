"""What has outlived its retention goes, unless its patient is under a legal hold."""

from collections.abc import Callable
from datetime import datetime, timedelta
from uuid import UUID

from sqlalchemy import delete, exists, select, update

from chartlens.actors import SCHEDULER
from chartlens.audit.records import write_record
from chartlens.audit.search import GROUPS
from chartlens.settings import Settings
from chartlens.store import queue
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.patients import marked, same_people
from chartlens.store.tables import (
    audit_patients,
    audit_records,
    entries,
    note_texts,
    note_versions,
    patients,
    run_patients,
    runs,
)

from .erasure import erase, planned

CHUNK = 500
# Removes some of what is older than a time, but not of the held patients; says if there is more.
Step = Callable[[Transaction, datetime, list[UUID]], bool]


def apply_retention(store: Store, settings: Settings) -> None:
    steps: list[tuple[Step, float]] = [
        (_expire_texts, settings.text_days),
        (_expire_runs, settings.run_days),
        (_expire_patients, settings.audit_days),
    ]
    for step, days in steps:
        more = True
        while more:
            with store.write() as tx:
                tx.lock(Lock.INTAKE)
                held = [one for own in same_people(tx, marked(tx, "hold")).values() for one in own]
                more = step(tx, tx.now - timedelta(days=days), held)


def _expire_texts(tx: Transaction, before: datetime, held: list[UUID]) -> bool:
    """Answers stay, so no patient leaves a cohort."""
    version = note_versions.c
    needed = exists().where(entries.c.version_id == version.id, entries.c.state.in_(queue.PENDING))
    old = (
        select(version.id, version.key_id)
        .join(note_texts, note_texts.c.version_id == version.id)
        .where(note_texts.c.kept_at < before, ~needed, ~tx.among(version.key_id, held))
    )
    owners: dict[UUID, UUID] = dict(tx.execute(old.limit(CHUNK)).all())
    if owners:
        tx.execute(delete(note_texts).where(tx.among(note_texts.c.version_id, owners)))
        tx.execute(
            update(note_versions).where(tx.among(version.id, owners)).values(text_expired=True)
        )
        body = {"versions": list(owners)}
        write_record(tx, "text.expired", SCHEDULER.name, body, patients=owners.values())
    return len(owners) == CHUNK


def _expire_runs(tx: Transaction, before: datetime, held: list[UUID]) -> bool:
    """Counts stay. So do a cohort's latest lists, which the next run is compared with."""
    later, own = runs.alias(), run_patients.c
    outdated = exists().where(
        later.c.cohort == runs.c.cohort,
        later.c.serial > runs.c.serial,
        later.c.state != "failed",
        later.c.ended_at.is_not(None),
    )
    needed = exists().where(own.run_id == runs.c.id, tx.among(own.patient_id, held))
    old = select(runs).where(runs.c.ended_at < before, runs.c.lists.is_not(None), outdated, ~needed)
    if run := tx.execute(old.limit(1)).first():
        tx.execute(delete(run_patients).where(own.run_id == run.id))
        tx.execute(update(runs).where(runs.c.id == run.id).values(lists=None))
        write_record(tx, "run.expired", SCHEDULER.name, {"id": run.id}, cohort=run.cohort)
    return run is not None


def _expire_patients(tx: Transaction, before: datetime, held: list[UUID]) -> bool:
    """A patient's records share a key, so they go together, once the newest is old enough."""
    member, record = patients.alias(), audit_records.c
    recorded = (
        select(audit_patients.c.serial)
        .join(audit_records, record.serial == audit_patients.c.serial)
        .where(audit_patients.c.patient_id == member.c.id, record.time >= before)
        .where(record.kind.in_((*GROUPS["decisions"], "facts.loaded")))
    )
    sent = exists().where(
        note_versions.c.key_id == member.c.id, note_versions.c.arrived_at >= before
    )
    active = exists().where(
        member.c.person_id == patients.c.id,
        (member.c.created_at >= before) | sent | recorded.exists(),
    )
    old = select(patients.c.id).where(
        patients.c.id == patients.c.person_id,
        patients.c.created_at < before,
        ~tx.among(patients.c.id, held),
        ~active,
    )
    people = tx.execute(old.limit(CHUNK)).scalars().all()
    for merged in same_people(tx, people).values():
        erase(tx, SCHEDULER.name, planned(tx, merged, bar=False), "the retention period has ended")
    return len(people) == CHUNK
