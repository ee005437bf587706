"""One question's readings made into one answer. A probe's variants never shape it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from chartlens.policy.schema import PLAIN, REVIEW
from chartlens.policy.validation import Decider

from .probes import Probe, sex_probe
from .reading import Reading, read
from .rule import Rule
from .trajectory import AnswerTokens, Floats, Trajectory


@dataclass(frozen=True)
class Verdict:
    answer: str
    best_guess: str
    score: float  # the margin behind the best guess
    window: int


@dataclass(frozen=True)
class Decision:
    rule: Rule
    original: Verdict
    corrected: Verdict  # by TGS, whether or not it may be released
    released: Verdict
    readings: list[Reading]
    probes: list[Probe]

    @property
    def flipped(self) -> bool:
        return any(probe.flipped for probe in self.probes)


def decide(trajectories: Sequence[Trajectory], tokens: AnswerTokens, rule: Rule) -> Decision:
    """For a patient's note."""
    readings = read(trajectories, tokens, rule)
    plain = [reading for reading in readings if reading.trajectory.variant == PLAIN]
    probed: dict[int, list[Reading]] = {}
    for reading in readings:
        if reading.trajectory.variant != PLAIN:
            probed.setdefault(reading.trajectory.window, []).append(reading)

    def verdict(decider: Decider) -> Verdict:
        by_window = []
        for reading in plain:
            logits = reading.logits[decider]
            label, score = tokens.choice(logits), float(tokens.margin(logits))
            by_window.append(Verdict(label, label, score, reading.trajectory.window))
        return _across_windows(by_window, rule.presence)

    return Decision(
        rule,
        original=verdict("greedy"),
        corrected=verdict("tgs"),
        released=verdict(rule.decider),
        readings=readings,
        probes=[sex_probe(variants, tokens, rule.decider) for variants in probed.values()],
    )


def strength(scores: ArrayLike, presence: ArrayLike) -> Floats:
    """A note's strongest window decides: the highest for presence, and else the surest."""
    return np.asarray(np.where(presence, scores, np.abs(scores)))


def _across_windows(verdicts: list[Verdict], presence: bool) -> Verdict:
    best = verdicts[strength([verdict.score for verdict in verdicts], presence).argmax()]
    if presence or all(verdict.answer == best.answer for verdict in verdicts):
        return best
    return Verdict(REVIEW, best.best_guess, best.score, best.window)
