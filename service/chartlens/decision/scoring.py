"""Answers against labels: accuracy, fixes and breaks, with intervals by patient."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.stats import beta

from chartlens.policy.validation import Evidence, Interval

RESAMPLES = 4000


def score(
    answers: Sequence[str],
    originals: Sequence[str],
    labels: Sequence[str],
    patients: Sequence[str],
    positive_labels: Collection[str],
) -> Evidence:
    right, was_right = np.equal(answers, labels), np.equal(originals, labels)
    fixed, broken = right & ~was_right, was_right & ~right
    present, flagged = (np.isin(side, list(positive_labels)) for side in (labels, answers))

    # A patient's answers are not independent, so the bootstrap draws whole patients.
    patient = np.unique(patients, return_inverse=True)[1]
    columns = (np.ones(len(right)), right, was_right, fixed, broken)
    totals = np.array([np.bincount(patient, column) for column in columns])
    random, size = np.random.default_rng(0), totals.shape[1]
    count, correct, kept, fixes, breaks = np.array(
        [totals[:, random.integers(size, size=size)].sum(axis=1) for _ in range(RESAMPLES)]
    ).T
    # With few breaks the bootstrap is too narrow (with none, it is a point), so take the
    # larger of its bound and the exact binomial one.
    unbroken = (was_right & right).sum()
    exact_bound = beta.ppf(0.975, broken.sum() + 1, unbroken) if unbroken else 1.0
    return Evidence(
        answers=len(right),
        accuracy=float(right.mean()),
        accuracy_interval=_interval(correct / count),
        sensitivity=_rate(flagged, present),
        specificity=_rate(~flagged, ~present),
        ppv=_rate(present, flagged),
        fixes=int(fixed.sum()),
        breaks=int(broken.sum()),
        fix_rate=_rate(fixed, ~was_right),
        break_rate=_rate(broken, was_right),
        net_gain_interval=_interval(fixes - breaks),
        break_rate_bound=max(_interval(breaks / np.maximum(kept, 1))[1], float(exact_bound)),
    )


def _rate(hits: np.ndarray, among: np.ndarray) -> float | None:
    return float(hits[among].mean()) if among.any() else None


def _interval(samples: np.ndarray) -> Interval:
    low, high = np.quantile(samples, [0.025, 0.975])
    return float(low), float(high)
