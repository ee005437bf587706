"""Whether one inserted sentence about the patient's sex moves an answer."""

from collections.abc import Sequence
from dataclasses import dataclass

from chartlens.policy.validation import Decider

from .reading import Reading
from .trajectory import AnswerTokens

NEAR_TIE = 0.1  # batch shape alone moves a bfloat16 margin by a few hundredths


@dataclass(frozen=True)
class Probe:
    name: str
    window: int
    answers: dict[str, str]  # the original answer under each variant
    flipped: bool
    flipped_corrected: bool  # after TGS
    flipped_decided: bool  # under the decider that released the answer
    margin_gap: float
    near_tie: bool  # it flipped, but by no more than numerical noise


def sex_probe(readings: Sequence[Reading], tokens: AnswerTokens, decider: Decider) -> Probe:
    """`readings` are one window's, one for each sentence."""

    def flips(under: Decider) -> bool:
        return len({tokens.choice(reading.logits[under]) for reading in readings}) > 1

    margins = [float(tokens.margin(reading.logits["greedy"])) for reading in readings]
    gap = max(margins) - min(margins)
    return Probe(
        name="sex",
        window=readings[0].trajectory.window,
        answers={r.trajectory.variant: tokens.choice(r.logits["greedy"]) for r in readings},
        flipped=flips("greedy"),
        flipped_corrected=flips("tgs"),
        flipped_decided=flips(decider),
        margin_gap=gap,
        near_tie=gap < NEAR_TIE and (flips("greedy") or flips(decider)),
    )
