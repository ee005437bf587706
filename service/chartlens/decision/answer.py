"""One question's readings made into one answer. A probe can send it to review, and no more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np

from chartlens.policy.schema import PLAIN, REVIEW
from chartlens.policy.settings import Tag
from chartlens.policy.validation import Decider

from .confidence import probabilities
from .probes import Probe, compared, probe
from .reading import Reading, read
from .rule import Rule
from .trajectory import AnswerTokens, Floats, Trajectory
from .verdict import Doubt, Verdict, across_windows


@dataclass(frozen=True)
class Decision:
    rule: Rule
    original: Verdict
    corrected: Verdict  # by TGS, whether or not it may be released
    released: Verdict
    readings: list[Reading]
    deciding: Reading  # the one behind the released answer
    probes: list[Probe]
    evidence: tuple[int, ...]  # sentences of the released window, by number

    @property
    def flipped(self) -> bool:
        return any(probe.flipped for probe in self.probes)


def decide(
    trajectories: Sequence[Trajectory], tokens: AnswerTokens, rule: Rule, tag: Tag = "clinical"
) -> Decision:
    """Each variant's trajectories come in the order of their windows. A patient's note is always
    clinical, whatever the policy says."""
    return _decided(read(trajectories, tokens, rule, tag), tokens, rule)


def decide_all(
    trajectories: Mapping[str, Sequence[Trajectory]],
    tokens: AnswerTokens,
    rules: Mapping[str, Rule],
) -> dict[str, Decision]:
    """A note's questions. Those under one rule are routed in one step."""
    found = {}
    for rule, same in groupby(rules, rules.__getitem__):
        names = list(same)
        readings = iter(read([t for name in names for t in trajectories[name]], tokens, rule))
        for name in names:
            found[name] = _decided(list(islice(readings, len(trajectories[name]))), tokens, rule)
    return found


def _decided(readings: list[Reading], tokens: AnswerTokens, rule: Rule) -> Decision:
    variants: dict[str, list[Reading]] = {}
    for reading in readings:
        variants.setdefault(reading.trajectory.variant, []).append(reading)
    stages: set[Decider] = {"greedy", "tgs", rule.decider}
    verdicts = {
        variant: {
            stage: across_windows(np.array([r.logits[stage] for r in own]), tokens, rule.presence)
            for stage in stages
        }
        for variant, own in variants.items()
    }
    probes = [
        probe(name, {variant: verdicts[variant] for variant in sides}, rule.decider, rule.noise)
        for name, sides in compared(variants).items()
    ]
    plain = verdicts[PLAIN]
    deciding = variants[PLAIN][plain[rule.decider].window]
    logits = deciding.logits[rule.decider]
    released = _reviewed(plain[rule.decider], logits, tokens, rule, probes)
    found = tokens.sides[logits.argmax()] > 0 or not tokens.two_sided
    evidence = deciding.trajectory.evidence if found or released.review_reason else ()
    return Decision(
        rule, plain["greedy"], plain["tgs"], released, readings, deciding, probes, evidence
    )


def _reviewed(
    verdict: Verdict, logits: Floats, tokens: AnswerTokens, rule: Rule, probes: Sequence[Probe]
) -> Verdict:
    options = tokens.by_option(logits)
    reason = verdict.review_reason
    doubt: Doubt | None
    if rule.confidence:
        chance = probabilities(options, rule.confidence)[tokens.options.index(verdict.best_guess)]
        verdict = replace(verdict, probability=float(chance))
        doubt = "probability" if chance < rule.review_below else None
    else:
        doubt = "margin" if np.diff(np.sort(options))[-1] < rule.review_below else None
    if any(p.flipped_decided and not p.near_tie and p.name in rule.binding for p in probes):
        doubt = doubt or "probe"
    reason = reason or doubt
    return replace(verdict, answer=REVIEW, review_reason=reason) if reason else verdict
