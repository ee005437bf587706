"""Opening a note's text: a right of its own, with a reason."""

from uuid import UUID

from pydantic import Field
from sqlalchemy import select

from chartlens.actors import EVERY_COHORT, Actor
from chartlens.audit.records import write_record
from chartlens.errors import ForbiddenError, NotFoundError
from chartlens.messages import Fields, Reason, Request
from chartlens.policy.schema import Name
from chartlens.store.database import Store
from chartlens.store.notes import texts_of, version_fields
from chartlens.store.patients import marked, people_of, same_people
from chartlens.store.tables import note_versions

from .lists import OfCohort, finished_run, record_disclosure
from .snapshot import LISTS, lists_of


class Opening(Request):
    version: UUID = Field(description="From an audit record, a verdict or the review queue.")
    reason: Reason
    cohort: Name | None = Field(default=None, description="An analyst opens a note for one.")


def open_note(store: Store, actor: Actor, request: Opening) -> Fields:
    """An auditor may open any note; an analyst, those of the patients on a cohort's lists."""
    actor.require("reader")
    if not (request.cohort or "auditor" in actor.roles or actor.sees(EVERY_COHORT)):
        raise ForbiddenError("name the cohort for which you open the note")
    with store.write() as tx:
        run = request.cohort and finished_run(tx, actor, OfCohort(cohort=request.cohort))
        row = tx.execute(select(note_versions).where(note_versions.c.id == request.version)).first()
        if not (row and (texts := texts_of(tx, {row.id: row.key_id}))):
            raise NotFoundError("no text is stored for that note; it may have expired")
        why = request.model_dump(include={"version", "reason"})
        if run:
            lists = lists_of(tx, run)
            merged = set(same_people(tx, [row.key_id])[row.key_id])
            if marked(tx, "opt_out", merged) or all(merged.isdisjoint(lists[n]) for n in LISTS):
                raise ForbiddenError("the note's patient is on none of the cohort's lists")
            record_disclosure(tx, actor, run, [row.key_id], "note.opened", **why)
        else:
            write_record(tx, "note.opened", actor.name, why, patients=[row.key_id])
        person = people_of(tx, [row.key_id])[row.key_id]
        return version_fields(tx, row) | {"patient_id": person.name, "text": texts[row.id]}
