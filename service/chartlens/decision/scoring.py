"""Answers against labels and against a baseline's answers, with intervals by patient."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import beta, binom

from chartlens.policy.validation import Evidence

from .trajectory import Floats

Words = NDArray[np.str_]
Mask = NDArray[np.bool_]

RESAMPLES = 4000
MIN_PATIENTS = 10  # for an interval
GAINS = ("net_gain", "accuracy_gain")  # the measures that are not shares


@dataclass(frozen=True)
class Gold:
    """Each array has one value for each answer."""

    labels: Words
    baseline: Words  # fixes and breaks are against these
    patients: NDArray[np.int64]
    classes: Sequence[Sequence[str]] = ()  # what counts as positive; several are averaged
    weights: Floats | None = None  # of a weighted sample; they shape rates, and not counts

    def among(self, chosen: Mask) -> Self:
        arrays: dict[str, Any] = {
            name: x[chosen] for name, x in vars(self).items() if isinstance(x, np.ndarray)
        }
        return replace(self, **arrays)

    def gains(self, answers: Words) -> NDArray[np.int64]:
        """1 for a fix, -1 for a break."""
        return np.asarray(1 * (answers == self.labels) - (self.baseline == self.labels))

    def tally(self, answers: Words) -> dict[str, Any]:
        """The measures without their intervals."""
        totals = self._outcomes(answers).sum(axis=0)
        rates = {name: None if np.isnan(x) else float(x) for name, x in _measures(totals).items()}
        gains = self.gains(answers)
        count = len(gains)
        fixes = int((gains > 0).sum())
        breaks = int((gains < 0).sum())
        return (
            {"answers": count, "fixes": fixes, "breaks": breaks}
            | rates
            | {"net_gain": fixes - breaks}
        )

    def score(self, answers: Words) -> Evidence:
        tally = self.tally(answers)
        intervals = self._intervals(answers)
        fixes, breaks = tally["fixes"], tally["breaks"]
        # With few breaks the bootstrap is too narrow, so take the larger of its bound and
        # the exact binomial one.
        unbroken = (self.baseline == self.labels).sum() - breaks
        exact_bound = float(beta.ppf(0.975, breaks + 1, unbroken)) if unbroken else 1.0
        return Evidence(
            **tally,
            break_rate_bound=max(intervals.get("break_rate", (0, 0))[1], exact_bound),
            mcnemar_p=min(1.0, 2 * float(binom.cdf(min(fixes, breaks), fixes + breaks, 0.5))),
            intervals=intervals,
        )

    def _outcomes(self, answers: Words) -> Floats:
        gains = self.gains(answers)
        columns = [np.ones(len(answers)), answers == self.labels, gains > 0, gains < 0]
        for positive in self.classes:
            present = np.isin(self.labels, positive)
            flagged = np.isin(answers, positive)
            columns += [present & flagged, present, flagged]
        weights = 1.0 if self.weights is None else self.weights
        return np.asarray(np.array(columns, dtype=np.float64) * weights).T

    def _intervals(self, answers: Words) -> dict[str, tuple[float, float]]:
        """A patient's answers are not independent, so the bootstrap draws whole patients."""
        patients, owner = np.unique(self.patients, return_inverse=True)
        if len(patients) < MIN_PATIENTS:
            return {}
        outcomes = self._outcomes(answers)
        totals = np.zeros((len(patients), outcomes.shape[1]))
        np.add.at(totals, owner, outcomes)
        # Patients with equal totals are interchangeable: only how many of each are drawn matters.
        kinds, counts = np.unique(totals, axis=0, return_counts=True)
        drawn = np.random.default_rng(0).multinomial(len(totals), counts / len(totals), RESAMPLES)
        intervals = {}
        by_patient = _measures(totals)
        for name, samples in _measures(drawn @ kinds).items():
            if counted := int(np.isfinite(by_patient[name]).sum()):
                low, high = np.nanquantile(samples, [0.025, 0.975]).tolist()
                # All right or all wrong resamples to a point; the exact binomial bound does not.
                if name not in GAINS and low == high and low in (0, 1):
                    exact = 0.025 ** (1 / counted)
                    low, high = (exact, 1.0) if low else (0.0, 1 - exact)
                intervals[name] = low, high
        return intervals


def _measures(totals: Floats) -> dict[str, Floats]:
    """From summed outcomes along the last axis. NaN where nothing is counted."""
    count, right, fixes, breaks = np.moveaxis(totals[..., :4], -1, 0)
    hits, present, flagged = (totals[..., first::3] for first in (4, 5, 6))
    absent, was_right = count[..., None] - present, right - fixes + breaks

    def over_classes(rates: Floats) -> Floats:
        return np.asarray(np.nansum(rates, axis=-1) / np.isfinite(rates).sum(axis=-1))

    with np.errstate(invalid="ignore"):
        return {
            "accuracy": right / count,
            "sensitivity": over_classes(hits / present),
            "specificity": over_classes((absent - flagged + hits) / absent),
            "ppv": over_classes(hits / flagged),
            "f1": over_classes(2 * hits / (present + flagged)),
            "fix_rate": fixes / (count - was_right),
            "break_rate": breaks / was_right,
            "net_gain": fixes - breaks,
            "accuracy_gain": (fixes - breaks) / count,
        }
