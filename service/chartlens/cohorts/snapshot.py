"""A run's result, fixed when the run ends: each patient's verdict, the lists and the funnel."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import func, select, true

from chartlens.actors import SCHEDULER
from chartlens.messages import Fields
from chartlens.store import queue
from chartlens.store.database import Transaction
from chartlens.store.patients import person_ids
from chartlens.store.tables import batches, entries, run_patients, runs

from .charts import Charts, Tally
from .logic import Chart, ChartNote, Finding, Judge, Value, all_hold
from .plan import Plan, Run

LISTS = ("members", "undecided", "added", "removed")
FINISHED = ("done", "partial")  # with lists
ENDED = (*FINISHED, "failed")
VERDICTS: dict[Value, str] = {True: "in", False: "out", None: "undecided"}
WORDS: dict[Value, str] = {True: "yes", False: "no", None: "unknown"}
NOTE_COUNTS = ("withdrawn", "skipped", "failed", "pending", "expired", "screened")
MOST_CITED = 20
LACKING = {
    "failed": "could not be read or screened",
    "pending": "were not screened in time",
    "expired": "lack an answer, and their text has expired",
}


class Verdicts:
    def __init__(self, plan: Plan) -> None:
        self._steps = plan.cohort.steps
        self._judge, self._guess = (
            Judge(plan.policy, plan.date, guessing, plan.thresholds) for guessing in (False, True)
        )

    def findings(self, chart: Chart) -> list[Finding]:
        return [self._judge.finding(step, chart) for step in self._steps]

    def leaning(self, chart: Chart) -> Value:
        """The verdict if every best guess is right."""
        return all_hold(self._guess.finding(step, chart).value for step in self._steps)


def open_answers(findings: Sequence[Finding]) -> list[tuple[ChartNote, str]]:
    """Those that could change the verdict. There are none unless it is undecided."""
    if all_hold(finding.value for finding in findings) is not None:
        return []
    found = {(note.version, name): (note, name) for one in findings for note, name in one.open}
    return list(found.values())


def answer_fields(note: ChartNote, question: str) -> Fields:
    given = note.answers.get(question)
    return {
        "question": question,
        "note_id": note.note_id,
        "source": note.source,
        "date": note.date,
        "version": note.version,
        **(given._asdict() if given else {"answer": None, "lacking": note.lacking}),
    }


def cited_answers(verdict: Fields) -> list[Fields]:
    """Each answer behind a stored verdict, once."""
    cited = (one for own in verdict["criteria"] for one in own["answers"] if one["answer"])
    return list({(one["version"], one["question"]): one for one in cited}.values())


def take_snapshot(tx: Transaction, run: Run) -> tuple[Fields, dict[str, list[UUID]]]:
    """Stores each patient's verdict. Gives the summary and the lists."""
    plan = Plan.of(tx, run)
    previous = latest_run(tx, run.cohort)
    charts = Charts(tx, plan, run.filed_at)
    verdicts = Verdicts(plan)
    steps = plan.cohort.steps
    left: list[Fields] = [{"criterion": step.label, "in": 0, "undecided": 0} for step in steps]
    ranked: dict[Value, list[tuple[Any, ...]]] = {value: [] for value in VERDICTS}
    for chunk in charts.everyone():
        rows = []
        for chart in chunk:
            findings = verdicts.findings(chart)
            verdict: Value = True
            for counts, finding in zip(left, findings, strict=True):
                if (verdict := all_hold((verdict, finding.value))) is False:
                    break
                counts[VERDICTS[verdict]] += 1
            detail = _detail(chart, verdict, findings)
            rank = (False, 0, 0)
            if verdict is None:
                leaning = verdicts.leaning(chart)
                count = len(open_answers(findings))
                detail |= {"leaning": VERDICTS[leaning], "open_answers": count}
                rank = (not count, [True, None, False].index(leaning), count)
            ranked[verdict].append((rank, chart.name, chart.person))
            sealed = tx.key(chart.person).seal(detail, f"verdict in {run.id}", pad=256)
            rows.append({"run_id": run.id, "patient_id": chart.person, "sealed": sealed})
        tx.insert(run_patients, rows)

    members, out, undecided = ([one[-1] for one in sorted(own)] for own in ranked.values())
    before = lists_of(tx, previous)["members"] if previous else []
    merged = person_ids(tx, before)
    were = dict.fromkeys(merged[one] for one in before if one in merged)
    are = set(members)
    lists = {
        "members": members,
        "undecided": undecided,
        "added": [person for person in members if person not in were],
        "removed": [person for person in were if person not in are],
        "out": out,
    }
    tally = charts.tally
    considered = sum(map(len, ranked.values()))
    notes = {name: tally.notes[name] for name in NOTE_COUNTS}
    sent, nameless = _sent(tx, previous.filed_at if previous else None)
    own = (entries.c.batch_id == run.batch_id) & (entries.c.state == "answered")
    summary = {
        "version": plan.cohort.version,
        "policy": plan.policy.name,
        "policy_version": plan.policy.version,
        **plan.cohort.purpose_fields(),
        "previous": previous and previous.id,
        "definition_changed": bool(previous and previous.cohort_digest != run.cohort_digest),
        "counts": {name: len(people) for name, people in lists.items()},
        "funnel": {
            "notes": {"received": sum(notes.values()), **notes},
            "sent": sent,
            "screened_by_run": tx.execute(select(func.count()).where(own)).scalar(),
            "patients": {"considered": considered, **tally.patients},
            "facts": {c.fact: tally.facts[c.fact.casefold()] for c in plan.cohort.leaves if c.fact},
            "steps": left,
        },
        "validation": sorted(tally.validations),
        "warnings": _warnings(plan, tally, considered, nameless),
    }
    return summary, lists


def latest_run(tx: Transaction, cohort: str, states: Sequence[str] = FINISHED) -> Run | None:
    own = select(runs).where(runs.c.cohort == cohort, runs.c.state.in_(states))
    return tx.execute(own.order_by(runs.c.serial.desc()).limit(1)).first()


def lists_of(tx: Transaction, run: Run) -> dict[str, list[UUID]]:
    lists = tx.key(run.id).unseal(run.lists, "run lists")
    return {name: list(map(UUID, people)) for name, people in lists.items()}


def describe_run(tx: Transaction, run: Run) -> Fields:
    """Counts and versions; nothing about a patient."""
    names = ("id", "cohort", "date", "state", "slot", "started_at", "ended_at", "model", "batch_id")
    shown = {name: getattr(run, name) for name in (*names, "cohort_digest", "policy_digest")}
    return shown | (tx.key(run.id).unseal(run.summary, "run summary") if run.summary else {})


def _detail(chart: Chart, verdict: Value, findings: Sequence[Finding]) -> Fields:
    def of_leaf(leaf: Finding) -> Fields:
        newest = sorted(leaf.cited, key=lambda one: str(one[0].date or ""), reverse=True)
        return {
            "criterion": leaf.criterion.label,
            "value": WORDS[leaf.value],
            "why": leaf.why or "not documented",
            "answers": [answer_fields(*one) for one in newest[:MOST_CITED]],
        }

    return {
        "patient_id": chart.name,
        "verdict": VERDICTS[verdict],
        "notes": len(chart.notes),
        "steps": [WORDS[finding.value] for finding in findings],
        "criteria": [of_leaf(leaf) for finding in findings for leaf in finding.leaves()],
    }


def _sent(tx: Transaction, since: dt.datetime | None) -> tuple[Counter[str], int]:
    """Every row of the batches since then by its state, and the failed ones with no patient."""
    nameless = (entries.c.key_id == batches.c.id).label("nameless")
    query = (
        select(entries.c.state, nameless, func.count())
        .join(batches, batches.c.id == entries.c.batch_id)
        .where(batches.c.submitter != SCHEDULER.name)
        .where(batches.c.last_part_at > since if since else true())
        .group_by(entries.c.state, "nameless")
    )
    states, lost = Counter[str](), 0
    for state, unnamed, count in tx.execute(query):
        states["pending" if state in queue.PENDING else state] += count
        if unnamed and state == "failed":
            lost += count
    return states, lost


def _warnings(plan: Plan, tally: Tally, considered: int, nameless: int) -> list[str]:
    """Any of them makes the run partial."""
    found = [
        f"{tally.notes[name]:,} of the notes {what}; where that matters, the patient is undecided"
        for name, what in LACKING.items()
        if tally.notes[name]
    ]
    if nameless:
        found.append(f"{nameless:,} of the rows sent since the last run failed and name no patient")
    if not considered and (
        tally.notes["skipped"] or not (tally.notes["withdrawn"] or tally.patients["opted_out"])
    ):
        found.append("no patient has a note that the policy admits")
    for feed, expected in plan.cohort.feeds.items():
        days = tally.last_day.items()
        came = sum(n for source, n in days if feed == "*" or f"{source}/".startswith(f"{feed}/"))
        if came < expected:
            found.append(f"feed {feed} sent {came:,} notes in a day, and {expected:,} are expected")
    return found
