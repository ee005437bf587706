"""Whether an answer moves with something that should not move it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from chartlens.policy.schema import AS_WRITTEN, PLAIN, REWRITTEN
from chartlens.policy.validation import Decider

from .verdict import Verdict

SEX_SENTENCE = "sex_sentence"  # the paper's probe; the others are named after their attribute


@dataclass(frozen=True)
class Probe:
    name: str
    answers: dict[str, str]  # the original answer under each variant
    corrected_answers: dict[str, str]  # after TGS
    decided_answers: dict[str, str]  # under the decider that released the answer
    flipped: bool
    flipped_corrected: bool
    flipped_decided: bool
    margin_gap: float
    near_tie: bool  # it flipped, but by no more than numerical noise


def compared(variants: Collection[str]) -> dict[str, list[str]]:
    """For each probe that was read, the variants that it sets side by side."""
    written = AS_WRITTEN if AS_WRITTEN in variants else PLAIN  # where nothing was neutralised
    inserted = [v for v in variants if v not in {PLAIN, AS_WRITTEN, *REWRITTEN.values()}]
    rewriting = {str(name): [written, own] for name, own in REWRITTEN.items() if own in variants}
    return ({SEX_SENTENCE: inserted} if inserted else {}) | rewriting


def probe(
    name: str, verdicts: Mapping[str, Mapping[Decider, Verdict]], decider: Decider, noise: float
) -> Probe:
    """`verdicts` are by variant."""
    stages: tuple[Decider, ...] = ("greedy", "tgs", decider)
    original, corrected, decided = (
        {variant: own[stage].best_guess for variant, own in verdicts.items()} for stage in stages
    )
    flipped, after_tgs, after_decider = (
        len(set(answers.values())) > 1 for answers in (original, corrected, decided)
    )
    margins = [own["greedy"].score for own in verdicts.values()]
    gap = max(margins) - min(margins)
    near_tie = gap < noise and (flipped or after_decider)
    return Probe(
        name, original, corrected, decided, flipped, after_tgs, after_decider, gap, near_tie
    )
