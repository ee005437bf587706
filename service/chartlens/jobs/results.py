"""A batch's results, a page of notes at a time. Answers are served from their audit records."""

from collections.abc import Callable, Iterator, Mapping
from datetime import date
from typing import Any
from uuid import UUID

from sqlalchemy import select

from chartlens.actors import Actor
from chartlens.audit.records import open_record, records_at, write_record
from chartlens.audit.screening import answer_rows
from chartlens.errors import TamperedError
from chartlens.intake.life import REASONS
from chartlens.intake.records import Note
from chartlens.messages import Fields, Paged
from chartlens.store import queue
from chartlens.store.database import Store, Transaction
from chartlens.store.patients import Person, people_of
from chartlens.store.queue import Entry
from chartlens.store.tables import entries

from .batches import visible_batch
from .filing import note_of
from .status import OUTCOMES, REASON, STATE
from .work import texts_and_dates

# From a note's text and date, what to add to each reading, by question, window and variant.
Tracer = Callable[[str, date | None], Mapping[tuple[str, int, str], Fields]]


class Paging(Paged):
    """`limit` counts notes, not rows."""

    readings: bool = True


def results_page(
    store: Store,
    actor: Actor,
    batch_id: UUID,
    paging: Paging,
    *,
    errors_only: bool = False,
    tracer: Tracer | None = None,
) -> Fields:
    """Notes that are still pending are left out; `pending` says whether there are any."""
    with store.write() as tx:
        visible_batch(tx, actor, batch_id, "analyst")
        unfinished = entries.c.state.in_(queue.PENDING)
        # Asked first: a note that ends between the two queries must not be missed unannounced.
        pending = queue.has_pending(tx, batch_id)
        wanted = STATE.in_(["skipped", "failed"]) if errors_only else ~unfinished
        page = described_entries(tx, batch_id, paging.after, paging.limit, wanted)
        records = {r.serial: r for r in records_at(tx, (own.record_serial for own, _ in page))}
        rows = []
        for entry, subject in page:
            own = list(_rows(tx, entry, subject, records.get(entry.record_serial), paging.readings))
            if tracer and entry.outcome == "answered":
                _add_traces(own, tracer(*texts_and_dates(tx, [entry])[0]))
            rows += [subject | row for row in own]
        write_record(
            tx,
            "results.read",
            actor.name,
            {"notes": len(page), "errors_only": errors_only, "traced": bool(tracer)},
            batch=batch_id,
            patients={entry.key_id for entry, _ in page} - {batch_id},
        )
    more = len(page) == paging.limit
    return {"rows": rows, "next": page[-1][0].position if more else None, "pending": pending}


def described_entries(
    tx: Transaction, batch_id: UUID, after: int, limit: int, *where: Any
) -> list[tuple[Entry, Fields]]:
    """Entries in the order of their file, each with the fields that begin its rows."""
    page = tx.execute(
        select(entries, STATE, REASON)
        .select_from(OUTCOMES)
        .where(entries.c.batch_id == batch_id, entries.c.position > after, *where)
        .order_by(entries.c.position)
        .limit(limit)
    ).all()
    tx.load_keys(entry.key_id for entry in page)
    people = people_of(tx, (entry.key_id for entry in page))
    return [
        (entry, _subject(entry, note_of(tx, entry), people.get(entry.key_id))) for entry in page
    ]


def _subject(entry: Entry, note: Note, person: Person | None) -> Fields:
    fields = {
        "note_id": note.id and note.id.id,
        "patient_id": person and person.name,
        "date": note.date and str(note.date),
        "status": {"skipped": "skipped", "failed": "error"}.get(entry.outcome, "ok"),
        "place": note.place,
    }
    if note.id and note.id.source:
        fields["source"] = note.id.source
    if person and person.name != str(note.patient):
        fields["submitted_patient_id"] = str(note.patient)
    if entry.cause:
        reason = note.error or REASONS[entry.cause]
        fields["reason"] = f"{note.place}: {reason}" if entry.outcome == "failed" else reason
    return fields


def _add_traces(rows: list[Fields], traces: Mapping[tuple[str, int, str], Fields]) -> None:
    for row in rows:
        for reading in row["readings"]:
            reading |= traces[row["question"], reading["window"], reading["variant"]]


def _rows(
    tx: Transaction, entry: Entry, subject: Fields, record: Any, readings: bool
) -> Iterator[Fields]:
    header, body = open_record(tx, record) if record else ({}, {})
    if entry.outcome != "answered":
        detail = (
            {"reason": f"{subject['reason']}: {body['message']}"} if body.get("message") else {}
        )
        yield {"question": None, **detail}
        return
    if (header.get("batch"), header.get("entry")) != (str(entry.batch_id), entry.position):
        raise TamperedError("an answer's audit record is missing; run `chartlens audit verify`")
    origin = {
        "record": header["id"],
        "model": body["provenance"]["model_name"],
        "precision": header["precision"],
    }
    for row in answer_rows(body, readings=readings):
        yield row | origin
