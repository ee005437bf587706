"""One question's readings made into one answer. A probe's variants never shape it."""

from collections.abc import Sequence
from dataclasses import dataclass

from chartlens.policy.schema import PLAIN, REVIEW
from chartlens.policy.validation import Decider

from .probes import Probe, sex_probe
from .reading import Reading, read
from .rule import Rule
from .trajectory import AnswerTokens, Trajectory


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
    readings = [read(trajectory, tokens, rule) for trajectory in trajectories]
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


def _across_windows(verdicts: list[Verdict], presence: bool) -> Verdict:
    if presence:
        return max(verdicts, key=lambda verdict: verdict.score)
    surest = max(verdicts, key=lambda verdict: abs(verdict.score))
    if all(verdict.answer == surest.answer for verdict in verdicts):
        return surest
    return Verdict(REVIEW, surest.best_guess, surest.score, surest.window)
