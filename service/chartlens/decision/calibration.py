"""Fit the lens's centre and the bias, and measure each decider on what it was not fitted to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut

from chartlens.errors import InputError
from chartlens.policy.schema import PLAIN, Policy
from chartlens.policy.validation import Decider, Evidence, Validation

from .answer import decide
from .rule import Rule
from .scoring import score
from .trajectory import AnswerTokens, Trajectory

FOLDS = 5


@dataclass(frozen=True)
class Example:
    patient: str
    question: str
    label: str
    trajectories: list[Trajectory]


def fit_centre(examples: Iterable[Example], tokens: AnswerTokens) -> tuple[float, ...]:
    """Each layer's mean margin; it uses no labels. The last layer stays the model's own."""
    plain = [t for example in examples for t in example.trajectories if t.variant == PLAIN]
    margins = [tokens.margin(trajectory.logits) for trajectory in plain]
    return (*np.mean(margins, axis=0)[:-1].tolist(), 0.0)


def fit_bias(scores: np.ndarray, present: np.ndarray) -> float:
    """The shift that puts a margin of zero where a logistic fit puts even odds."""
    if present.all() or not present.any():
        return 0.0
    model = LogisticRegression(C=100).fit(scores[:, None], present)
    slope, intercept = float(model.coef_[0, 0]), float(model.intercept_[0])
    return intercept / slope if slope > 0 else 0.0


def check_labels(patients: Sequence[str], labels: Sequence[str], policy: Policy) -> None:
    """Call before the model runs, so that too few labels cost no time."""
    if len(set(patients)) < FOLDS:
        raise InputError(f"cross-validation needs labels for at least {FOLDS} patients")
    if len({label in policy.positive_labels for label in labels}) < 2:
        raise InputError("calibration needs both positive and negative labels")


def calibrate(
    examples: Sequence[Example],
    policy: Policy,
    *,
    model_name: str,
    model_digest: str,
    precision: str,
    data: str,
) -> Validation:
    patients = [example.patient for example in examples]
    questions = [example.question for example in examples]
    labels = [example.label for example in examples]
    tokens = AnswerTokens.of(policy.options)
    positive = policy.positive_labels
    present = np.isin(labels, positive)
    rules = [Rule("greedy", policy.questions[name].presence, policy.tgs) for name in questions]
    greedy = [decide(e.trajectories, tokens, rule) for e, rule in zip(examples, rules, strict=True)]
    originals = [decision.original.best_guess for decision in greedy]
    scores = np.array([decision.original.score for decision in greedy])

    def held_out(splits: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[Decider, Evidence]:
        answers: dict[Decider, list[str]] = {d: list(originals) for d in get_args(Decider)}
        for train, test in splits:
            bias = fit_bias(scores[train], present[train])
            centre = fit_centre((examples[i] for i in train), tokens) if policy.tgs.centred else ()
            for i in test:
                rule = replace(rules[i], decider="bias", bias=bias, centre=centre)
                decision = decide(examples[i].trajectories, tokens, rule)
                answers["bias"][i] = decision.released.best_guess
                answers["tgs"][i] = decision.corrected.best_guess
        return {d: score(a, originals, labels, patients, positive) for d, a in answers.items()}

    by_patient = GroupKFold(FOLDS, shuffle=True, random_state=0).split(scores, groups=patients)
    by_question = LeaveOneGroupOut().split(scores, groups=questions)
    return Validation(
        model_name=model_name,
        model_digest=model_digest,
        prompt_digest=policy.prompt_digest,
        precision=precision,
        data=data,
        patients=len(set(patients)),
        questions=tuple(sorted({policy.questions[name].phrase for name in questions})),
        tgs=policy.tgs,
        centre=fit_centre(examples, tokens),
        bias=fit_bias(scores, present),
        flip_rate=float(np.mean([decision.flipped for decision in greedy])),
        evidence=held_out(by_patient),
        unseen_questions=held_out(by_question) if len(set(questions)) > 1 else {},
    )
