"""For a period: how answers move with irrelevant attributes, and how they fall across groups."""

import datetime as dt
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from more_itertools import chunked
from sqlalchemy import select

from chartlens.actors import Actor
from chartlens.messages import Fields
from chartlens.policy.schema import REVIEW
from chartlens.store.database import Store, Transaction
from chartlens.store.patients import Person, age_on, people_of
from chartlens.store.tables import audit_records, batches

from .records import Header, checked_header, open_body, records_at, write_record
from .search import Filters, Period, conditions

MAX_NOTES = 5000  # drawn at random from a period that has more
CHUNK = 200
BANDS = (
    (18, "under 18"),
    (40, "18 to 39"),
    (65, "40 to 64"),
    (80, "65 to 79"),
    (999, "80 and over"),
)
STAGES = {"before": "flipped", "after_tgs": "flipped_corrected", "as_released": "flipped_decided"}
ALL, UNKNOWN = "(all)", "not recorded"
REVIEWS = ("answer.confirmed", "answer.overridden")
Z = 1.96


class Rate:
    """Answers about one patient are alike, which widens Wilson's interval by a design effect."""

    def __init__(self) -> None:
        self._hits, self._answers = Counter[Any](), Counter[Any]()

    def add(self, patient: Any, hit: bool) -> None:
        self._hits[patient] += hit
        self._answers[patient] += 1

    def fields(self) -> Fields:
        count, total = self._hits.total(), self._answers.total()
        share = count / total
        spread = sum((self._hits[own] - share * size) ** 2 for own, size in self._answers.items())
        size = (
            total / max(1, spread / (total * share * (1 - share)))
            if 0 < count < total
            else len(self._answers)
        )
        centre, scale = share + Z**2 / (2 * size), 1 + Z**2 / size
        half = Z * math.sqrt(share * (1 - share) / size + Z**2 / (4 * size**2))
        interval = [max(0.0, (centre - half) / scale), min(1.0, (centre + half) / scale)]
        return {"count": count, "of": total, "share": share, "interval": interval}


class Table:
    def __init__(self, *names: str) -> None:
        self._names = names
        self._rates = defaultdict[tuple[str, ...], defaultdict[str, Rate]](
            lambda: defaultdict(Rate)
        )

    def add(
        self, patient: Any, question: str, group: tuple[str, ...], hits: dict[str, bool]
    ) -> None:
        for own in (ALL, question):
            for measure, hit in hits.items():
                self._rates[own, *group][measure].add(patient, hit)

    def rows(self) -> list[Fields]:
        return [
            dict(zip(("question", *self._names), key, strict=True))
            | {measure: rate.fields() for measure, rate in rates.items()}
            for key, rates in sorted(self._rates.items())
        ]


def fairness_report(store: Store, actor: Actor, period: Period) -> Fields:
    """Flip rates, answer and review rates by sex and age band, routes, overrides and drift."""
    actor.require("auditor")
    flips = Table("probe")
    groups = Table("by", "group")
    routes = Table()
    overrides = Table("by", "group")
    with store.write() as tx:
        screened = _serials(tx, period, "note.screened")
        reviewed = _serials(tx, period, *REVIEWS)
        notes, seen = 0, set[tuple[str, str, str]]()
        for header, body, person in _opened(tx, screened):
            patient, notes = person.name, notes + 1
            positive = {
                label for label, side in zip(body["labels"], body["sides"], strict=True) if side > 0
            }
            for own in body["answers"]:
                if (once := (body["version"], own["question"], header["model"])) in seen:
                    continue  # the same note, sent again
                seen.add(once)
                for probe in own["probes"]:
                    hits = {stage: probe[name] for stage, name in STAGES.items()}
                    flips.add(patient, own["question"], (probe["name"],), hits)
                for group in _groups(person, body["date"] or header["time"]):
                    hits = {"yes": own["answer"] in positive, "review": own["answer"] == REVIEW}
                    groups.add(patient, own["question"], group, hits)
                routes.add(patient, own["question"], (), _routed(own))
        for header, body, person in _opened(tx, reviewed):
            if body["before"].get("validation") in (None, "computed"):
                continue  # it was not the model's answer
            for group in (
                ("all", "all"),
                *_groups(person, body["before"]["date"] or header["time"]),
            ):
                hits = {"overridden": header["kind"] == "answer.overridden"}
                overrides.add(person.name, header["question"], group, hits)
        write_record(tx, "audit.read", actor.name, {"fairness": period.model_dump(mode="json")})
        return {
            **period.model_dump(),
            "made_at": tx.now,
            "notes": {"screened": len(screened), "measured": notes},
            "flips": flips.rows(),
            "groups": groups.rows(),
            "routes": routes.rows(),
            "overrides": overrides.rows(),
            "drift": _drift(tx, period),
        }


def _serials(tx: Transaction, period: Period, *kinds: str) -> list[int]:
    during = conditions(tx, Filters(**period.model_dump()))
    query = select(audit_records.c.serial).where(audit_records.c.kind.in_(kinds), *during)
    return sorted(tx.execute(query).scalars())


def _opened(tx: Transaction, serials: list[int]) -> Iterator[tuple[Header, Fields, Person]]:
    """Erased patients are left out."""
    drawn = random.Random(0).sample(serials, min(len(serials), MAX_NOTES))
    for some in chunked(drawn, CHUNK):
        rows = [(checked_header(tx, row), row) for row in records_at(tx, some)]
        people = people_of(tx, tx.load_keys(UUID(header["key"]) for header, _ in rows))
        for header, row in rows:
            if person := people.get(UUID(header["key"])):
                yield header, open_body(tx, header, row.body), person
        tx.forget_keys()


def _groups(person: Person, moment: str) -> list[tuple[str, str]]:
    band = UNKNOWN
    if person.birth_date:
        years = age_on(dt.date.fromisoformat(moment[:10]), dt.date.fromisoformat(person.birth_date))
        band = next((name for below, name in BANDS if years < below), UNKNOWN)
    return [("sex", person.sex or UNKNOWN), ("age", band)]


def _routed(answer: Fields) -> dict[str, bool]:
    deciding = ("plain", answer["window"])
    route = next(r["route"] for r in answer["readings"] if (r["variant"], r["window"]) == deciding)
    return {name: route == name for name in ("reinforce", "oppose", "unchanged")} | {
        "steered": answer["corrected_answer"] != answer["original_answer"],
    }


def _drift(tx: Transaction, period: Period) -> Fields:
    during = conditions(tx, Filters(**period.model_dump(), kind="batch.created"))
    created = batches.c.id.in_(select(audit_records.c.batch_id).where(*during))
    compared, flagged = 0, []
    for rows in tx.stream(select(batches).where(created, batches.c.summary.is_not(None)), CHUNK):
        tx.load_keys(row.id for row in rows)
        for row in rows:
            if drift := tx.key(row.id).unseal(row.summary, "batch summary").get("drift"):
                compared += 1
                flagged += [
                    {"batch": row.id, "time": row.created_at} | d for d in drift["departures"]
                ]
        tx.forget_keys()
    return {"batches_compared": compared, "departures": flagged}
