"""Trajectories, routed and corrected. Every correction is arithmetic: no second pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chartlens.policy.settings import Tag
from chartlens.policy.validation import Decider

from . import altas, readout
from .rule import Rule
from .tgs import Steering, steered
from .trajectory import AnswerTokens, Floats, Trajectory


@dataclass(frozen=True)
class Corrections:
    """Several trajectories at once: each array has a row for each."""

    steering: Steering
    logits: dict[Decider, Floats]  # the last layer's, as each decider leaves them
    gate: NDArray[np.str_] | None = None


@dataclass(frozen=True)
class Reading:
    trajectory: Trajectory
    steering: dict[str, Any]
    logits: dict[Decider, Floats]
    gate: dict[str, Any] | None

    @property
    def routes(self) -> list[str]:
        return [router["route"] for router in (self.steering, self.gate) if router]


def correct(
    trajectories: Sequence[Trajectory], tokens: AnswerTokens, rule: Rule, tags: ArrayLike
) -> Corrections:
    logits = np.array([trajectory.logits for trajectory in trajectories], dtype=np.float64)
    final = logits[:, -1]
    steering, after_tgs = steered(logits, tokens, rule.tgs, rule.centre)
    finals: dict[Decider, Floats] = {
        "greedy": final,
        "tgs": after_tgs,
        "bias": tokens.shift(final, rule.bias / 2),
    }
    if rule.readout:
        finals["readout"] = tokens.spread(readout.scores(trajectories, rule.readout))
    if rule.altas is None:
        return Corrections(steering, finals)
    entropies = [trajectory.scores["entropy"] for trajectory in trajectories]
    gate = altas.gate(rule.altas, rule.r2, tags, entropies)
    scores = altas.corrected(logits, entropies, rule.altas)
    finals["altas"] = np.where((gate == altas.OPEN)[:, None], scores, final)
    return Corrections(steering, finals, gate)


def read(
    trajectories: Sequence[Trajectory], tokens: AnswerTokens, rule: Rule, tag: Tag = "clinical"
) -> list[Reading]:
    made = correct(trajectories, tokens, rule, tag)
    return [
        Reading(
            trajectory,
            made.steering.of(at),
            {decider: finals[at] for decider, finals in made.logits.items()},
            None if made.gate is None else altas.record(made.gate[at], tag, rule.r2),
        )
        for at, trajectory in enumerate(trajectories)
    ]
