"""Fit the lens's centre and the bias, and measure each decider on what it was not fitted to."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut

from chartlens.errors import InputError
from chartlens.policy.schema import PLAIN, Policy
from chartlens.policy.validation import Decider, Evidence, Validation

from .altas import model_linearity
from .reading import correct
from .rule import Rule
from .scoring import MIN_PATIENTS
from .sheet import Sheet, inconsistency
from .trajectory import Floats

Indices = NDArray[np.int64]
Splits = Iterable[tuple[Indices, Indices]]

FOLDS = 5


def fit_centre(sheet: Sheet, examples: Indices | None = None) -> tuple[float, ...]:
    """Each layer's mean margin; it uses no labels. The last layer stays the model's own."""
    if not sheet.tokens.two_sided:
        return ()
    rows = (sheet.variants == PLAIN) & (examples is None or np.isin(sheet.owner, examples))
    return (*sheet.tokens.margin(sheet.logits[rows]).mean(axis=0)[:-1].tolist(), 0.0)


def fit_bias(sheet: Sheet, examples: Indices | slice = slice(None)) -> float:
    """The shift that puts a margin of zero where a logistic fit puts even odds."""
    present = np.isin(sheet.labels[examples], sheet.policy.positive_labels)
    if present.all() or not present.any():
        return 0.0
    scores = sheet.tokens.margin(sheet.final[sheet.deciding(sheet.final)[examples]])
    model = LogisticRegression(C=100).fit(scores[:, None], present)
    slope, intercept = float(model.coef_[0, 0]), float(model.intercept_[0])
    return intercept / slope if slope > 0 else 0.0


def fit_linearity(sheet: Sheet) -> float | None:
    return model_linearity(sheet.scores("r2")[sheet.variants == PLAIN])


def check_labels(patients: Sequence[str], labels: Sequence[str], policy: Policy) -> None:
    """Call before the model runs, so that too few labels cost no time."""
    if len(set(patients)) < MIN_PATIENTS:
        raise InputError(
            f"a validation's intervals need labels for {MIN_PATIENTS} patients or more"
        )
    positive = policy.positive_labels
    kinds = {label in positive for label in labels} if positive else set(labels)
    if len(kinds) < 2 and not policy.max_tokens:
        raise InputError("calibration needs both positive and negative labels, or two classes")


def by_patient(sheet: Sheet) -> Splits:
    folds = GroupKFold(FOLDS, shuffle=True, random_state=0)
    return list(folds.split(sheet.labels, groups=sheet.patients))


def cross_fitted(sheet: Sheet, splits: Splits) -> dict[Decider, Floats]:
    """Each decider's final logits, with what it needs fitted on the other folds."""
    policy, r2 = sheet.policy, fit_linearity(sheet)
    finals: dict[Decider, Floats] = {}
    for train, test in splits:
        centre = fit_centre(sheet, train) if policy.tgs.centred else ()
        bias = fit_bias(sheet, train)
        rule = Rule("greedy", True, policy.tgs, centre, bias, altas=policy.altas, r2=r2)
        rows = np.flatnonzero(np.isin(sheet.owner, test))
        chosen, tags = [sheet.trajectories[row] for row in rows], sheet.tags[sheet.owner[rows]]
        for decider, logits in correct(chosen, sheet.tokens, rule, tags).logits.items():
            finals.setdefault(decider, sheet.final.copy())[rows] = logits
    return finals


def calibrate(sheet: Sheet, **origin: str) -> Validation:
    gold = sheet.gold(sheet.answers(sheet.final))

    def held_out(splits: Splits) -> dict[Decider, Evidence]:
        return {d: gold.score(sheet.answers(z)) for d, z in cross_fitted(sheet, splits).items()}

    names = [example.name for example in sheet.examples]
    by_question = LeaveOneGroupOut().split(names, groups=names)
    return validation(
        sheet.policy,
        patients=len(set(sheet.patients)),
        questions=sorted({example.question.phrase for example in sheet.examples}),
        r2=fit_linearity(sheet),
        centre=fit_centre(sheet),
        bias=fit_bias(sheet),
        flip_rate=inconsistency(sheet.probed(sheet.final)),
        evidence=held_out(by_patient(sheet)),
        unseen_questions=held_out(by_question) if len(set(names)) > 1 else {},
        **origin,
    )


def validation(policy: Policy, **found: Any) -> Validation:
    """`found` names the model, precision and data, and holds what was measured."""
    bound = {"prompt_digest": policy.prompt_digest, "tgs": policy.tgs, "altas": policy.altas}
    return Validation.model_validate(bound | found)
