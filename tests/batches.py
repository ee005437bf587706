"""Batches on a store, with the worker loop called in this process."""

from datetime import timedelta

from chartlens.intake.records import Note, NoteId, PatientId
from chartlens.jobs.embedded import file_batch, local_actor
from chartlens.jobs.results import Paging, results_page
from chartlens.policy.loading import named_policy, with_questions

LEASE = timedelta(seconds=60)
POLICY = with_questions(named_policy("comorbidities"), {"gout": "gout"})


def note(number="n1", text="Has gout.", patient="p1", replaces=(), **fields):
    return Note(
        "row 2",
        NoteId("", number),
        patient and PatientId("", patient),
        text=text,
        replaces=tuple(NoteId("", old) for old in replaces),
        **fields,
    )


def drain(store, reader):
    from chartlens_workers.screening import Screener

    Screener(store, reader, LEASE).drain()


def screen(store, reader, *records, policy=POLICY):
    batch = file_batch(store, policy, records)
    drain(store, reader)
    return batch


def rows(store, batch):
    return results_page(store, local_actor(), batch, Paging(limit=500))["rows"]
