"""A person's answer in place of the model's. It holds for that version of the note."""

import json
from collections.abc import Iterator, Sequence
from uuid import UUID, uuid4

from more_itertools import chunked
from sqlalchemy import select

from chartlens.actors import Actor
from chartlens.audit.records import write_record
from chartlens.errors import InputError, NotFoundError
from chartlens.messages import Download, Fields, Paged, PatientName, Reason
from chartlens.policy.schema import Name
from chartlens.store.answers import row_digest
from chartlens.store.database import Store, Transaction
from chartlens.store.notes import texts_of
from chartlens.store.patients import named, person_ids
from chartlens.store.tables import note_versions, reviews

from .charts import Charts, review_context
from .lists import OfCohort, finished_run, record_disclosure
from .logic import Chart
from .plan import Plan, Run
from .snapshot import VERDICTS, Verdicts, answer_fields, describe_run, lists_of, open_answers

CHUNK = 200


class QueueRequest(Paged, OfCohort):
    pass


class Review(OfCohort):
    patient: PatientName
    version: UUID
    question: Name
    answer: Name
    reason: Reason


def review_queue(store: Store, actor: Actor, request: QueueRequest) -> Fields:
    """The run's undecided patients, likeliest members first, each with the answers that could
    still change the verdict. Reviews made since the run are taken into account."""
    with store.write() as tx:
        run = finished_run(tx, actor, request)
        plan = Plan.of(tx, run)
        waiting = lists_of(tx, run)["undecided"]
        verdicts = Verdicts(plan)
        rows = list[Fields]()
        at = request.after
        while at < len(waiting) and len(rows) < request.limit:
            people = waiting[at : at + CHUNK]
            charts = {chart.person: chart for chart in Charts(tx, plan, run.filed_at).of(people)}
            for person in people:
                if len(rows) == request.limit:
                    break
                if person in charts and (row := _queued(verdicts, charts[person])):
                    rows.append(row | {"position": at})
                at += 1
        record_disclosure(
            tx, actor, run, [r["patient"] for r in rows], "cohort.read", list="review"
        )
        return {
            "run": describe_run(tx, run),
            "questions": plan.phrases,
            "options": {name: plan.options(name) for name in plan.phrases},
            "patients": rows,
            "next": at if at < len(waiting) else None,
        }


def _queued(verdicts: Verdicts, chart: Chart) -> Fields | None:
    found = [answer_fields(*one) for one in open_answers(verdicts.findings(chart))]
    # One yes often settles a patient, so the likeliest yes comes first.
    found.sort(key=lambda one: (one.get("best_guess") != "yes", one.get("probability") or 0))
    if not found:
        return None
    leaning = VERDICTS[verdicts.leaning(chart)]
    return {"patient": chart.person, "patient_id": chart.name, "leaning": leaning, "answers": found}


def decide(store: Store, actor: Actor, review: Review) -> Fields:
    """Confirm or override one answer. It outranks the model from the next run on."""
    with store.write() as tx:
        run = finished_run(tx, actor, review)
        plan = Plan.of(tx, run)
        label = review.answer.lower()
        if review.question not in plan.phrases:
            raise InputError(f"question: the cohort asks {', '.join(plan.phrases)}")
        if label not in plan.options(review.question):
            raise InputError(f"answer: the options are {', '.join(plan.options(review.question))}")
        charts = _charts(tx, plan, run, named(tx, review.patient))
        found = [(c.person, n) for c in charts for n in c.notes if n.version == review.version]
        if not found:
            raise NotFoundError("the patient has no such note; it may have been replaced since")
        person = found[0][0]
        before = answer_fields(found[0][1], review.question)
        record = uuid4()
        key = plan.key(review.question)
        overrides = before.get("best_guess") != label
        row = {"key_id": person, "version_id": review.version, "question_key": key}
        context = review_context(review.version, key)
        row["sealed"] = tx.key(person).seal([label, actor.name, record], context, pad=256)
        serial = write_record(
            tx,
            "answer.overridden" if overrides else "answer.confirmed",
            actor.name,
            {"answer": label, "reason": review.reason, "before": before, "run": run.id},
            key=person,
            patients=[person],
            record_id=record,
            cohort=run.cohort,
            question=review.question,
            released=row_digest(row),
        )
        tx.insert(reviews, [row | {"serial": serial}])
    return {"record": record, "overrides": overrides}


def export_labels(store: Store, actor: Actor, request: OfCohort) -> Download:
    """Reviewed notes with their text and labels, as `evaluate` and `calibrate` read them."""
    actor.require("reader")
    with store.read() as tx:
        run = finished_run(tx, actor, request)
        plan = Plan.of(tx, run)
        keys = [plan.key(name) for name in plan.phrases if name not in plan.thresholds]
        reviewed = select(reviews.c.key_id).where(tx.among(reviews.c.question_key, keys))
        people = sorted(set(person_ids(tx, set(tx.execute(reviewed).scalars())).values()))

    def lines() -> Iterator[bytes]:
        for some in chunked(people, CHUNK):
            with store.write() as tx:
                charts = _charts(tx, plan, run, some)
                rows = [
                    (chart.person, row) for chart in charts for row in _labelled(tx, plan, chart)
                ]
                shown = [person for person, _ in rows]
                record_disclosure(tx, actor, run, shown, "cohort.exported", format="labels")
            yield "".join(json.dumps(row, default=str) + "\n" for _, row in rows).encode()

    return Download("jsonl", lines())


def _labelled(tx: Transaction, plan: Plan, chart: Chart) -> Iterator[Fields]:
    labels = {
        note.version: {
            name: own.answer
            for name, own in note.answers.items()
            if own.reviewed_by and name not in plan.thresholds
        }
        for note in chart.notes
    }
    wanted = tx.among(note_versions.c.id, (version for version, own in labels.items() if own))
    texts = texts_of(
        tx, dict(tx.execute(select(*note_versions.c["id", "key_id"]).where(wanted)).all())
    )
    for note in chart.notes:
        if note.version in texts:
            yield {
                "note_id": "/".join(filter(None, (note.source, note.note_id))),
                "patient_id": chart.name,
                "date": note.date,
                "text": texts[note.version],
                "labels": labels[note.version],
            }


def _charts(tx: Transaction, plan: Plan, run: Run, people: Sequence[UUID]) -> list[Chart]:
    return Charts(tx, plan, run.filed_at).of(list(set(person_ids(tx, people).values())))
