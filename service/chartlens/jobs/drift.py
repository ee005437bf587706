"""A finished batch beside the validation of the model that screened it."""

import random
from collections import defaultdict
from typing import Any
from uuid import UUID

from sqlalchemy import select

from chartlens.audit.records import open_record
from chartlens.decision.rule import bound_validations
from chartlens.decision.trajectory import Trajectory
from chartlens.policy.schema import Policy
from chartlens.store.database import Transaction
from chartlens.store.policies import stored_policy
from chartlens.store.tables import audit_records, entries

MIN_NOTES = 30  # fewer show no drift, and their shares would give single patients away
MAX_NOTES = 200  # drawn at random from a larger batch


def batch_drift(tx: Transaction, batch_id: UUID, policy_digest: str) -> dict[str, Any]:
    """Also says how its answers were validated, in the words of the result rows."""
    policy = stored_policy(tx, policy_digest)
    answered = (entries.c.batch_id == batch_id) & (entries.c.state == "answered")
    query = select(entries.c.record_serial).where(answered).order_by(entries.c.position)
    serials = tx.execute(query).scalars().all()
    drawn = random.Random(0).sample(serials, min(len(serials), MAX_NOTES))
    by_model = defaultdict[tuple[str, str], list[Any]](list)
    for row in tx.execute(select(audit_records).where(tx.among(audit_records.c.serial, drawn))):
        header, body = open_record(tx, row)
        by_model[header["model"], header["precision"]].append(body["answers"])
    compared, found = set[str](), list[dict[str, Any]]()
    for model, notes in by_model.items():
        if len(notes) >= MIN_NOTES:
            found += _departures(policy, model, notes, compared)
    states = {a["validation"] for notes in by_model.values() for own in notes for a in own}
    drift = {"flagged": bool(found), "questions": len(compared), "departures": found}
    return {"validation": sorted(states), "drift": drift if compared else None}


def _departures(
    policy: Policy, model: tuple[str, str], notes: list[Any], compared: set[str]
) -> list[dict[str, Any]]:
    """A question is compared with the last validation that saw it, and then joins `compared`."""
    from chartlens.decision.drift import departures, profile  # SciPy takes a second to load
    from chartlens.decision.sheet import Example, Sheet

    found, waiting = [], dict(policy.questions)
    for validation in bound_validations(policy, *model):
        known = {
            q: waiting.pop(q) for q in list(waiting) if waiting[q].phrase in validation.profile
        }
        examples = [
            Example("", name, known[name], "", list(map(Trajectory.unpack, answer["readings"])))
            for answers in notes
            for answer in answers
            if (name := answer["question"]) in known
        ]
        if examples:
            as_measured = Sheet(examples, policy.model_copy(update={"tgs": validation.tgs}))
            names = {question.phrase: name for name, question in known.items()}
            moved = departures(profile(as_measured, validation.centre), validation.profile)
            found += [{"question": names[one.pop("phrase")], **one} for one in moved]
            compared.update(known)
    return found
