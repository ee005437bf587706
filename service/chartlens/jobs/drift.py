"""A finished batch beside the validation of the model that screened it."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from sqlalchemy import select

from chartlens.audit.records import open_record, records_at
from chartlens.decision.rule import bound_validations, rule_for
from chartlens.decision.trajectory import Trajectory
from chartlens.policy.schema import Policy
from chartlens.policy.validation import Validation
from chartlens.store.database import Transaction
from chartlens.store.policies import stored_policy
from chartlens.store.tables import answers, entries

MIN_NOTES = 30  # fewer show no drift, and their shares would give single patients away
MAX_NOTES = 200  # drawn at random from a larger batch


def batch_drift(tx: Transaction, batch_id: UUID, policy_digest: str) -> dict[str, Any]:
    """Also says how its answers were validated, in the words of the result rows."""
    answered = (entries.c.batch_id == batch_id) & (entries.c.state == "answered")
    query = select(entries.c.record_serial).where(answered).order_by(entries.c.position)
    serials = tx.execute(query).scalars().all()
    if not serials:
        return {}
    policy = stored_policy(tx, policy_digest)
    drawn = random.Random(0).sample(serials, min(len(serials), MAX_NOTES))
    by_model = defaultdict[tuple[str, str], list[Any]](list)
    for row in records_at(tx, drawn):
        header, body = open_record(tx, row)
        by_model[header["model"], header["precision"]].append(body["answers"])
    compared, found = set[str](), list[dict[str, Any]]()
    for model, notes in by_model.items():
        if len(notes) >= MIN_NOTES:
            for validation, questions in _seen_by(policy, model):
                found += _departures(policy, validation, questions, notes)
                compared.update(questions)
    used = select(answers.c.model).join(entries, entries.c.record_serial == answers.c.serial)
    states = {
        rule_for(policy, question, *model.split("/")).validation
        for model in tx.execute(used.where(answered).distinct()).scalars()
        for question in policy.questions.values()
    }
    drift = {"flagged": bool(found), "questions": len(compared), "departures": found}
    return {"validation": sorted(states), "drift": drift if compared else None}


def _seen_by(policy: Policy, model: tuple[str, str]) -> Iterator[tuple[Validation, list[str]]]:
    """Each phrase's first question, with the last validation that saw that phrase."""
    waiting = {own.phrase: name for name, own in reversed(policy.questions.items())}
    for validation in bound_validations(policy, *model):
        if known := [waiting.pop(phrase) for phrase in validation.profile if phrase in waiting]:
            yield validation, known


def _departures(
    policy: Policy, validation: Validation, questions: list[str], notes: list[Any]
) -> list[dict[str, Any]]:
    from chartlens.decision.drift import departures, profile  # SciPy takes a second to load
    from chartlens.decision.sheet import Example, Sheet

    examples = [
        Example("", name, policy.questions[name], "", list(map(Trajectory.unpack, own["readings"])))
        for note in notes
        for own in note
        if (name := own["question"]) in questions
    ]
    as_measured = Sheet(examples, policy.model_copy(update={"tgs": validation.tgs}))
    names = {policy.questions[name].phrase: name for name in questions}
    moved = departures(profile(as_measured, validation.centre), validation.profile)
    return [{"question": names[one.pop("phrase")], **one} for one in moved]
