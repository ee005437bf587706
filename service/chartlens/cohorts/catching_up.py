"""A run's own batch: the stored notes that lack a current answer."""

import datetime as dt
from typing import Any

from more_itertools import chunked
from sqlalchemy import exists, select, update

from chartlens.actors import SCHEDULER
from chartlens.intake.records import Note, NoteId, PatientId
from chartlens.jobs.batches import BatchRequest, create_batch, set_state
from chartlens.jobs.filing import entry_row
from chartlens.policy.schema import Policy
from chartlens.store import queue
from chartlens.store.database import Transaction
from chartlens.store.notes import version_fields
from chartlens.store.patients import marked, people_of
from chartlens.store.tables import (
    batch_parts,
    entries,
    note_texts,
    note_versions,
    patients,
    runs,
)

from .plan import Plan, Run

CHUNK = 2000


def queue_unanswered(tx: Transaction, run: Run, plan: Plan) -> None:
    version = note_versions.c
    wanted = (
        select(*version["id", "key_id", "sealed"], patients.c.person_id)
        .join(patients, patients.c.id == version.key_id)
        .join(note_texts, note_texts.c.version_id == version.id)
        .where(version.withdrawn.is_(None), plan.unanswered(tx))
    )
    if run.cutoff_at:  # a note that another batch is still to screen is not queued twice
        queued = (entries.c.version_id == version.id) & entries.c.state.in_(queue.PENDING)
        wanted = wanted.where(~exists().where(queued))
    opted_out = marked(tx, "opt_out")
    found = [row for row in tx.execute(wanted) if row.person_id not in opted_out]
    batch = None
    for chunk in chunked(enumerate(found, 1), CHUNK):
        owners = tx.load_keys(row.key_id for _, row in chunk)
        people = people_of(tx, owners)
        rows = []
        for position, row in chunk:
            if plan.admits(fields := version_fields(tx, row)):
                batch = batch or _own_batch(tx, run, plan.policy)
                note = Note(
                    "a stored note",
                    NoteId(fields["source"], fields["note_id"]),
                    PatientId("", people[row.key_id].name),
                    date=fields["date"] and dt.date.fromisoformat(fields["date"]),
                )
                rows.append(entry_row(tx, batch, position, note, row.key_id, row.id))
        tx.insert(entries, [row | {"state": "queued"} for row in rows])
        tx.forget_keys()


def _own_batch(tx: Transaction, run: Run, policy: Policy) -> Any:
    request = BatchRequest(reference=f"run {run.id}", policy=policy.name)
    batch, _ = create_batch(tx, SCHEDULER, request, policy)
    tx.insert(batch_parts, [{"batch_id": batch.id, "number": 1, "content_mac": b""}])
    set_state(tx, batch.id, "accepted")
    tx.execute(update(runs).where(runs.c.id == run.id).values(batch_id=batch.id))
    return batch
