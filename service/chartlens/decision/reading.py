"""One prompt's trajectory, routed and corrected. Steering is arithmetic: no second pass."""

from dataclasses import dataclass

import numpy as np

from chartlens.policy.validation import Decider

from .rule import Rule
from .tgs import Steering, steer
from .trajectory import AnswerTokens, Floats, Trajectory


@dataclass(frozen=True)
class Reading:
    trajectory: Trajectory
    steering: Steering
    logits: dict[Decider, Floats]  # the last layer's, as each decider leaves them


def read(trajectory: Trajectory, tokens: AnswerTokens, rule: Rule) -> Reading:
    margins = tokens.margin(trajectory.logits)
    steering = steer(margins - np.array(rule.centre or 0.0), rule.tgs)
    final = trajectory.logits[-1].astype(np.float64)
    return Reading(
        trajectory,
        steering,
        {
            "greedy": final,
            "tgs": tokens.shift(final, rule.tgs.alpha * steering.signal),
            "bias": tokens.shift(final, rule.bias / 2),
        },
    )
