"""From a decider's logits to the chance that its answer is right, and where review starts."""

import numpy as np
from numpy.typing import NDArray

from chartlens.policy.validation import Confidence

from .trajectory import Floats

PRIOR = 0.05  # a weak pull towards zero, so that labels without an error give no certainty


def probabilities(options: Floats, confidence: Confidence) -> Floats:
    """Along the last axis, which holds each option's logit."""
    return np.exp(_logarithms(options, np.array([confidence.slope, *confidence.offsets])))


def fit_confidence(options: Floats, labels: NDArray[np.int64], weights: Floats) -> Confidence:
    """Platt's scaling, for any number of options. The logits must be held-out ones."""
    from scipy.optimize import minimize

    rows = np.arange(len(labels))
    size = max(float(options.std(axis=1).mean()), 1e-9)

    def loss(fit: Floats) -> float:
        return float(PRIOR * fit @ fit - weights @ _logarithms(options / size, fit)[rows, labels])

    fit = minimize(loss, np.zeros(options.shape[1] + 1)).x
    doubts = -np.expm1(_logarithms(options / size, fit)[rows, options.argmax(axis=1)])
    shares = np.arange(0.005, 1, 0.01)
    return Confidence(
        slope=fit[0] / size,
        offsets=fit[1:].tolist(),
        doubts=np.quantile(doubts, shares, weights=weights, method="inverted_cdf").tolist(),
    )


def least_probability(confidence: Confidence, max_error: float) -> float:
    """The lowest that can be released while the released answers' expected error stays within
    `max_error`. An answer that is more likely wrong than right is never released."""
    doubts = np.array(confidence.doubts)
    kept = int((doubts.cumsum() / np.arange(1, len(doubts) + 1) <= max_error).sum())
    if kept == len(doubts):
        return 0.5
    return max(0.5, 1 - max(max_error, float(doubts[kept - 1]) if kept else 0))


def _logarithms(options: Floats, fit: Floats) -> Floats:
    scaled = fit[0] * options + fit[1:]
    return np.asarray(scaled - np.logaddexp.reduce(scaled, axis=-1, keepdims=True))
