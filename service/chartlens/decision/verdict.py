"""One answer from the windows of a note."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from chartlens.policy.schema import REVIEW

from .trajectory import AnswerTokens, Floats

Doubt = Literal["windows", "probability", "margin", "probe"]
TIER = 1e6  # more than any margin


@dataclass(frozen=True)
class Verdict:
    answer: str
    best_guess: str
    score: float  # the margin behind the best guess
    window: int
    probability: float | None = None  # that the best guess is right; it takes a validation
    review_reason: Doubt | None = None


def strength(logits: Floats, tokens: AnswerTokens, presence: ArrayLike) -> Floats:
    """A note's strongest window decides: the highest for presence, and else the surest.
    A window that takes a side outranks one that does not, such as "not documented"."""
    margins = tokens.margin(logits)
    sides = tokens.sides[logits.argmax(axis=-1)]
    tiers = abs(sides) + ((sides > 0) & np.asarray(presence))
    return np.asarray(np.where(presence, margins, abs(margins)) + TIER * tiers)


def across_windows(logits: Floats, tokens: AnswerTokens, presence: bool) -> Verdict:
    """`logits` is window x answer token."""
    window = int(strength(logits, tokens, presence).argmax())
    label = tokens.choice(logits[window])
    score = float(tokens.margin(logits[window]))
    chosen = logits.argmax(axis=-1).tolist()
    stated = {tokens.labels[at] for at in chosen if tokens.sides[at] or not tokens.two_sided}
    if presence or len(stated) < 2:
        return Verdict(label, label, score, window)
    return Verdict(REVIEW, label, score, window, review_reason="windows")
