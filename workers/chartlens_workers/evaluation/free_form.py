"""The report on a policy whose answers are written out, and its validation."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from chartlens.decision import altas
from chartlens.decision.calibration import validation
from chartlens.decision.scoring import Gold
from chartlens.policy.schema import Policy
from chartlens.policy.validation import Validation
from chartlens_workers.writer import Protocol, only_prompt

from . import altas_study
from .altas_study import Trials
from .grading import COSINE, Grader, right
from .items import Case
from .session import Session

COSINES = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)


class Replies:
    """Every protocol's reply to every case, graded."""

    def __init__(self, session: Session, policy: Policy, cases: Sequence[Case]) -> None:
        self._policy, self._model = policy, session.reader.model
        self._items = [case.item for case in cases]
        self._question = cases[0].asks[0].question
        self._rule = session.reader.rule(policy, self._question)
        grader = Grader()  # first, so that a missing embedder costs no time
        prompts = [only_prompt(session.prompts(policy, case)) for case in cases]
        written = {
            protocol: session.replies(prompts, policy.max_tokens or 0, protocol, policy.altas)
            for protocol in get_args(Protocol)
        }
        self._greedy = written["greedy"]
        self._closeness = {
            name: grader.closeness(
                self._items, [self._model.chat.decode(r.tokens) for r in replies]
            )
            for name, replies in written.items()
        }

    def report(self) -> dict[str, Any]:
        policy, (trials, gold) = self._policy, self._graded(COSINE)
        rule = self._rule
        corrected = trials.routed(altas.gate(policy.altas, rule.r2, trials.tags, trials.entropy))
        stages = {
            "baseline": trials.greedy,
            "original": trials.greedy,
            "corrected": corrected,
            "released": corrected if rule.decider == "altas" else trials.greedy,
        }
        methods = altas_study.protocols(trials, gold, policy.altas)
        return {stage: gold.score(answers).model_dump() for stage, answers in stages.items()} | {
            "methods": {
                name: gold.score(answers).model_dump() for name, answers in methods.items()
            },
            "cut_short": sum(len(reply.tokens) == policy.max_tokens for reply in self._greedy),
            "altas": altas_study.study(trials, gold, policy.altas, self._items),
            "cosine_sweep": [self._at_cosine(cosine) for cosine in COSINES],
        }

    def validation(self, **origin: str) -> Validation:
        """Nothing is fitted to the labels, so every item is held out."""
        trials, gold = self._graded(COSINE)
        routed = trials.routed(trials.gate(self._policy.altas))
        return validation(
            self._policy,
            patients=len(set(gold.patients)),
            questions=[self._question.phrase],
            r2=altas.model_linearity(trials.r2),
            evidence={"greedy": gold.score(trials.greedy), "altas": gold.score(routed)},
            **origin,
        )

    def _graded(self, cosine: float) -> tuple[Trials, Gold]:
        marks = {
            n: np.where(right(c, cosine), "right", "wrong") for n, c in self._closeness.items()
        }
        readings = {
            name: np.array([reply.scores[name] for reply in self._greedy])
            for name in self._greedy[0].scores
        }
        tags = np.array([item.tag_under(self._policy) for item in self._items])
        groups = np.unique([item.group for item in self._items], return_inverse=True)[1]
        trials = Trials(tags=tags, **marks, **readings)
        return trials, Gold(np.full(len(tags), "right"), trials.greedy, groups)

    def _at_cosine(self, cosine: float) -> dict[str, float]:
        trials, gold = self._graded(cosine)
        answers = {"greedy": trials.greedy} | altas_study.protocols(
            trials, gold, self._policy.altas
        )
        return {"cosine": cosine} | {n: gold.tally(a)["accuracy"] for n, a in answers.items()}
