"""Patients' charts from the store: notes that stand, their current answers, reviews and facts."""

import datetime as dt
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid5

from more_itertools import chunked
from sqlalchemy import Row, exists, func, select

from chartlens.jobs.filing import note_of
from chartlens.store import queue
from chartlens.store.answers import opened
from chartlens.store.database import Transaction
from chartlens.store.notes import mac_of, version_fields
from chartlens.store.patients import marked, opened_person
from chartlens.store.tables import (
    answers,
    batches,
    entries,
    note_texts,
    note_versions,
    patients,
    reviews,
)

from .facts import facts_of
from .logic import Answer, Chart, ChartNote
from .measurements import measured
from .plan import Plan

CHUNK = 2000
DAY = dt.timedelta(days=1)


@dataclass
class Tally:
    """Every note and patient that was met, counted once."""

    notes: Counter[str] = field(default_factory=Counter)
    patients: Counter[str] = field(default_factory=Counter)
    last_day: Counter[str] = field(default_factory=Counter)  # notes received, by source
    facts: Counter[str] = field(default_factory=Counter)  # patients who have each
    validations: set[str] = field(default_factory=set)


class Charts:
    """Notes that are unanswered and came after `filed_at` wait for the next run."""

    def __init__(self, tx: Transaction, plan: Plan, filed_at: dt.datetime) -> None:
        self._tx, self._plan, self._filed_at = tx, plan, filed_at
        self._keys = {plan.key(name): name for name in plan.phrases}
        self.tally = Tally()

    def everyone(self) -> Iterator[list[Chart]]:
        ids = select(patients.c.id).where(patients.c.id == patients.c.person_id).order_by("id")
        people = self._tx.execute(ids).scalars().all()
        for some in chunked(people, CHUNK):
            yield self.of(some)
            self._tx.forget_keys()

    def of(self, people: Sequence[UUID]) -> list[Chart]:
        """Those who have opted out, or have no note that counts, are left out."""
        tx, tally = self._tx, self.tally
        opted_out = marked(tx, "opt_out", people)
        willing = [person for person in people if person not in opted_out]
        rows = tx.execute(select(patients).where(tx.among(patients.c.person_id, willing))).all()
        tx.load_keys(row.id for row in rows)
        charts = {row.id: _chart(tx, row) for row in rows if row.id == row.person_id}
        chart_of = {row.id: charts[row.person_id] for row in rows}
        notes, owners = self._versions(chart_of)
        for name, threshold in self._plan.thresholds.items():
            for version, label, spans in measured(tx, threshold, owners):
                notes[version].answers[name] = Answer(label, label, None, spans, "computed")
        self._answer(notes | self._unread(chart_of), chart_of)
        for patient, name, stated in facts_of(tx, chart_of):
            known = chart_of[patient].facts.setdefault(name, stated)
            chart_of[patient].facts[name] = max(known, stated, key=lambda one: str(one[1] or ""))
        wanted = len(self._plan.phrases)
        for chart in charts.values():
            chart.notes = [
                n for n in chart.notes if n.lacking != "late" or len(n.answers) == wanted
            ]
            for note in chart.notes:
                tally.notes["screened" if len(note.answers) == wanted else note.lacking] += 1
        found = [charts[person] for person in willing if person in charts and charts[person].notes]
        tally.facts.update(name for chart in found for name in chart.facts)
        tally.patients["opted_out"] += len(people) - len(willing)
        tally.patients["without_notes"] += len(willing) - len(found)
        return found

    def _versions(
        self, chart_of: dict[UUID, Chart]
    ) -> tuple[dict[UUID, ChartNote], dict[UUID, UUID]]:
        """Those that count, and each one's patient."""
        tx, tally, version, notes = self._tx, self.tally, note_versions.c, {}
        has_text = exists().where(note_texts.c.version_id == version.id).label("has_text")
        columns = version["id", "key_id", "sealed", "withdrawn", "arrived_at", "text_expired"]
        rows = tx.execute(
            select(*columns, has_text).where(tx.among(version.key_id, chart_of))
        ).all()
        waiting = select(entries.c.version_id).where(
            tx.among(entries.c.key_id, chart_of), entries.c.state.in_((*queue.PENDING, "failed"))
        )
        states: dict[UUID, str] = dict(
            tx.execute(waiting.add_columns(entries.c.state).order_by("id")).all()
        )
        amended = {row.key_id for row in rows if row.withdrawn}
        for row in rows:
            fields = version_fields(tx, row)
            tally.last_day[fields["source"]] += row.arrived_at > self._filed_at - DAY
            if row.withdrawn:
                tally.notes["withdrawn"] += 1
            elif not (self._plan.admits(fields) and (row.has_text or row.text_expired)):
                tally.notes["skipped"] += 1
            else:
                if not row.has_text:
                    lacking = "expired"
                elif row.arrived_at > self._filed_at and row.key_id not in amended:
                    lacking = "late"
                else:
                    lacking = "failed" if states.get(row.id) == "failed" else "pending"
                date = _date(fields["date"])
                notes[row.id] = ChartNote(
                    row.id, fields["note_id"], fields["source"], date, lacking
                )
                chart_of[row.key_id].notes.append(notes[row.id])
        return notes, {row.id: row.key_id for row in rows if row.id in notes}

    def _unread(self, chart_of: dict[UUID, Chart]) -> dict[UUID, ChartNote]:
        """Notes that could not be filed. Each counts until a note with its id comes again."""
        tx, notes = self._tx, {}
        rows = tx.execute(
            select(entries, batches.c.submitter)
            .join(batches, batches.c.id == entries.c.batch_id)
            .where(tx.among(entries.c.key_id, chart_of), entries.c.version_id.is_(None))
            .where(entries.c.state.in_(("failed", "waiting")))
            .order_by(entries.c.id)
        ).all()
        latest = {}
        for row in rows:
            note = note_of(tx, row)
            named = note.id and note.id.id and mac_of(tx, row.submitter, note.id)
            latest[named or row.id] = row, note
        again = select(note_versions.c.note_mac, func.max(entries.c.id)).join(
            entries, entries.c.version_id == note_versions.c.id
        )
        macs = tx.among(note_versions.c.note_mac, (m for m in latest if isinstance(m, bytes)))
        resent = dict(tx.execute(again.where(macs).group_by("note_mac")).all()) if latest else {}
        for name, (row, note) in latest.items():
            if resent.get(name, 0) < row.id:
                stand_in = uuid5(row.batch_id, str(row.position))
                made = notes[stand_in] = ChartNote(
                    stand_in,
                    note.id and note.id.id,
                    note.id and note.id.source,
                    note.date,
                    "failed" if row.state == "failed" else "pending",
                )
                chart_of[row.key_id].notes.append(made)
        return notes

    def _answer(self, notes: dict[UUID, ChartNote], chart_of: dict[UUID, Chart]) -> None:
        """A current answer outranks an older one, a later an earlier, and a person's all."""
        tx, plan = self._tx, self._plan
        rows = tx.execute(select(answers).where(tx.among(answers.c.key_id, chart_of))).all()
        for current, _, row in sorted((plan.is_current(row), row.serial, row) for row in rows):
            note = notes.get(row.version_id)
            if note is None or not (current or note.lacking == "expired"):
                continue
            if names := (plan.current if current else plan.alike).get(row.policy_digest):
                record, released = opened(tx, row)
                for theirs, name in names.items():
                    given = Answer(*released[theirs], record)  # type: ignore[call-arg]
                    note.answers[name] = given if current else given._replace(validation="outdated")
                    self.tally.validations.add(note.answers[name].validation or "")
        made = select(reviews).where(tx.among(reviews.c.key_id, chart_of)).order_by("serial")
        for row in tx.execute(made):
            note = notes.get(row.version_id)
            if note and (question := self._keys.get(row.question_key)):
                label, reviewer, record = opened_review(tx, row)
                evidence = note.answers[question].evidence if question in note.answers else ()
                note.answers[question] = Answer(
                    label, label, None, evidence, None, record, reviewer
                )


def review_context(version: UUID, key: str) -> str:
    return f"review of {key} in {version}"


def opened_review(tx: Transaction, row: Row[Any]) -> list[str]:
    """The answer, who gave it, and its audit record."""
    context = review_context(row.version_id, row.question_key)
    return list(tx.key(row.key_id).unseal(row.sealed, context))


def _chart(tx: Transaction, row: Row[Any]) -> Chart:
    person = opened_person(tx, row)
    return Chart(row.id, person.name, person.sex, _date(person.birth_date))


def _date(text: str | None) -> dt.date | None:
    return dt.date.fromisoformat(text) if text else None
