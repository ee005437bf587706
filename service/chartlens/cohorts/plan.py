"""What a run asks, and which stored answers already answer it."""

import datetime as dt
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Row, exists, false, or_, select

from chartlens.canonical import canonical, digest
from chartlens.policy.schema import Policy
from chartlens.store.database import Transaction
from chartlens.store.policies import stored_document, stored_policy
from chartlens.store.tables import answers, batches, note_versions

from .definition import Cohort
from .thresholds import LABELS, Threshold

Run = Row[Any]
Names = dict[str, str]  # from a stored question's name to the cohort's
NOT_DECIDING = {"name", "version", "description", "questions", "admit"}


@dataclass(frozen=True)
class Plan:
    cohort: Cohort
    policy: Policy  # with the cohort's questions alone
    date: dt.date
    model: str | None
    since_serial: int  # answers made during the run count, whichever worker made them
    current: dict[str, Names]  # by policy digest: questions asked and decided in the same way
    alike: dict[str, Names]  # those with the same phrase and options, for notes with no text left

    @classmethod
    def of(cls, tx: Transaction, run: Run) -> "Plan":
        policy = stored_policy(tx, run.policy_digest)
        current = {}
        alike = {}
        cohort = cohort_of(tx, run)
        ours = {_key_in(policy, name): name for name in policy.questions if name in cohort.asked}
        deciding = policy.model_dump(exclude=NOT_DECIDING)
        for key in tx.execute(select(batches.c.policy_digest).distinct()).scalars().all():
            other = stored_policy(tx, key)
            keys = {name: _key_in(other, name) for name in other.questions}
            alike[key] = {name: ours[own] for name, own in keys.items() if own in ours}
            if alike[key] and other.model_dump(exclude=NOT_DECIDING) == deciding:
                current[key] = {
                    theirs: name
                    for theirs, name in alike[key].items()
                    if other.questions[theirs] == policy.questions[name]
                }
        return cls(cohort, policy, run.date, run.model, run.since_serial, current, alike)

    @cached_property
    def thresholds(self) -> dict[str, Threshold]:
        return {q: own for q, own in self.cohort.thresholds.items() if q in self.cohort.asked}

    @cached_property
    def phrases(self) -> dict[str, str]:
        """Of all that the cohort asks, of the model or of code."""
        known = self.policy.questions | self.thresholds
        return {name: known[name].phrase for name in self.cohort.asked}

    def options(self, question: str) -> list[str]:
        return (
            list(LABELS) if question in self.thresholds else [o.label for o in self.policy.options]
        )

    def key(self, question: str) -> str:
        return _key(self.phrases[question], self.options(question))

    def is_current(self, answer: Row[Any]) -> bool:
        fresh = answer.model == self.model or answer.serial > self.since_serial
        return fresh and answer.policy_digest in self.current

    def admits(self, fields: dict[str, Any]) -> bool:
        return not self.policy.admit.refusal(fields["state"], fields["restricted"])

    def unanswered(self, tx: Transaction) -> ColumnElement[bool]:
        """Of `note_versions`: those that lack a current answer to some question."""
        answering = {
            frozenset(key for key, names in self.current.items() if name in names.values())
            for name in self.phrases.keys() - self.thresholds.keys()
        }
        own = (answers.c.version_id == note_versions.c.id) & (answers.c.model == (self.model or ""))
        return or_(
            false(),
            *(~exists().where(own, tx.among(answers.c.policy_digest, d)) for d in answering),
        )


def _key_in(policy: Policy, name: str) -> str:
    return _key(policy.questions[name].phrase, [option.label for option in policy.options])


def _key(phrase: str, options: list[str]) -> str:
    """Stays the same through new versions of a policy, for as long as the question does."""
    return digest(canonical([phrase, sorted(options)]))


def cohort_of(tx: Transaction, run: Run) -> Cohort:
    return Cohort.model_validate(json.loads(stored_document(tx, run.cohort_digest)))
