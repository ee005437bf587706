"""Measure each decider on what it was not fitted to, and make a validation of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from chartlens.errors import InputError
from chartlens.policy.schema import Policy
from chartlens.policy.validation import Decider, Evidence, Nested, Validation

from .answer import Decision
from .confidence import fit_confidence
from .drift import profile
from .fitting import fit_centre, fit_linearity, fitted
from .reading import correct
from .rule import rule_for
from .scoring import MIN_PATIENTS
from .sheet import Sheet
from .trajectory import Floats

Indices = NDArray[np.int64]
Splits = Iterable[tuple[Indices, Indices]]

FOLDS = 5


def check_labels(patients: Sequence[str], labels: Sequence[str], policy: Policy) -> None:
    """Call before the model runs, so that too few labels cost no time."""
    if len(set(patients)) < MIN_PATIENTS:
        raise InputError(f"a validation needs {MIN_PATIENTS} patients or more")
    positive = policy.positive_labels
    kinds = {label in positive for label in labels} if positive else set(labels)
    if len(kinds) < 2 and any(labels):
        raise InputError("calibration needs both positive and negative labels, or two classes")


def by_patient(sheet: Sheet) -> Splits:
    return _folds(sheet.patients)


def by_question(sheet: Sheet) -> Splits:
    """Each answer is tested on a fit that saw neither its question nor its patient."""
    if len(set(sheet.phrases)) < 2:
        return []
    patient_folds = list(by_patient(sheet))
    splits = [
        (np.intersect1d(other_questions, others), np.intersect1d(questions, patients))
        for other_questions, questions in _folds(sheet.phrases)
        for others, patients in patient_folds
    ]
    return [(train, test) for train, test in splits if len(train) and len(test)]


def cross_fitted(sheet: Sheet, splits: Splits) -> dict[Decider, Floats]:
    """Each decider's final logits, with what it needs fitted on the other folds."""
    finals: dict[Decider, Floats] = {}
    r2 = fit_linearity(sheet)
    for train, test in splits:
        rule = fitted(sheet.among(train), r2)
        rows = np.flatnonzero(np.isin(sheet.owner, test))
        chosen = [sheet.trajectories[row] for row in rows]
        tags = sheet.tags[sheet.owner[rows]]
        for decider, logits in correct(chosen, sheet.tokens, rule, tags).logits.items():
            finals.setdefault(decider, sheet.final.copy())[rows] = logits
    return finals


def calibrate(sheet: Sheet, **origin: str) -> Validation:
    """Without labels: the centre and the profile alone, which release no correction."""
    centre = fit_centre(sheet)
    found: dict[str, Any] = {"centre": centre, "profile": profile(sheet, centre)}
    if any(sheet.labels):
        found |= _measured(sheet, unseen=True) | {"nested": _nested(sheet, origin)}
    return _of_sheet(sheet, found | origin)


def validation(policy: Policy, **found: Any) -> Validation:
    """`found` names the model, precision and data, and holds what was measured."""
    bound = {"prompt_digest": policy.prompt_digest, "tgs": policy.tgs, "altas": policy.altas}
    return Validation.model_validate(bound | found)


def _of_sheet(sheet: Sheet, found: dict[str, Any]) -> Validation:
    about = {"patients": len(set(sheet.patients)), "questions": sorted(set(sheet.phrases))}
    return validation(sheet.policy, r2=fit_linearity(sheet), **about, **found)


def _measured(sheet: Sheet, unseen: bool) -> dict[str, Any]:
    gold = sheet.gold(sheet.answers(sheet.final))
    rule = fitted(sheet)
    labels = np.searchsorted(sheet.tokens.options, sheet.labels)

    def scored(finals: dict[Decider, Floats]) -> dict[Decider, Evidence]:
        return {decider: gold.score(sheet.answers(final)) for decider, final in finals.items()}

    finals = cross_fitted(sheet, by_patient(sheet))
    evidence = scored(finals)
    others = scored(cross_fitted(sheet, by_question(sheet) if unseen else []))
    # A readout's weights are a blend of patients' states: kept only if it could ever be released.
    gains = any(own["readout"].gains for own in (evidence, others) if "readout" in own)
    return {
        "centre": fit_centre(sheet),
        "bias": rule.bias,
        "readout": rule.readout if gains else None,
        "evidence": evidence,
        "unseen_questions": others,
        "confidence": {
            decider: fit_confidence(
                sheet.tokens.by_option(final[sheet.deciding(final)]), labels, sheet.weights
            )
            for decider, final in finals.items()
        },
    }


def _nested(sheet: Sheet, origin: dict[str, str]) -> Nested:
    """Choosing the best of several deciders flatters it. Here the choice is held out too."""
    decisions: dict[int, Decision] = {}
    for train, test in by_patient(sheet):
        inner = sheet.among(train)
        outer = sheet.among(test)
        made = _of_sheet(
            inner, _measured(inner, bool({*outer.phrases} - {*inner.phrases})) | origin
        )
        policy = sheet.policy.model_copy(update={"validations": (made,)})
        rules = [
            rule_for(policy, example.question, made.model_digest, made.precision)
            for example in outer.examples
        ]
        decisions.update(zip(test.tolist(), outer.decisions(rules), strict=True))
    ordered = [decisions[at] for at in sorted(decisions)]
    gold = sheet.gold(sheet.answers(sheet.final))
    return Nested(
        released=gold.score(sheet.best_guesses(ordered)),
        review=sheet.review(ordered),
        deciders=Counter(decision.rule.decider for decision in ordered),
    )


def _folds(groups: NDArray[Any]) -> list[tuple[Indices, Indices]]:
    folds = GroupKFold(min(FOLDS, len(set(groups))), shuffle=True, random_state=0)
    return list(folds.split(groups, groups=groups))
