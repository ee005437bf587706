"""A hidden layer's own answer: a linear score for each option. Only the scores are stored."""

import base64
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from chartlens.policy.validation import Readout

from .trajectory import Floats, Trajectory


def packed(layer: int, weights: Floats, intercepts: Floats) -> Readout:
    text = base64.b64encode(weights.astype("<f4").tobytes()).decode()
    return Readout(layer=layer, weights=text, intercepts=tuple(intercepts.tolist()))


def scores(trajectories: Sequence[Trajectory], readout: Readout) -> Floats:
    """Trajectory x option: from the states while they are at hand, and else as stored."""
    states = [t.states[readout.layer] for t in trajectories if t.states is not None]
    if len(states) < len(trajectories):
        return np.array([[t.scores[name] for name in _names(readout)] for t in trajectories])
    weights = np.frombuffer(base64.b64decode(readout.weights), "<f4").astype(np.float64)
    return np.asarray(states @ weights.reshape(len(readout.intercepts), -1).T + readout.intercepts)


def scored(trajectory: Trajectory, readout: Readout | None, keep_states: bool) -> Trajectory:
    """With the readout's scores among its own, and its states only on request."""
    found = {}
    if readout:
        found = dict(zip(_names(readout), scores([trajectory], readout)[0].tolist(), strict=True))
    states = trajectory.states if keep_states else None
    return replace(trajectory, scores=trajectory.scores | found, states=states)


def _names(readout: Readout) -> list[str]:
    return [f"readout_{option}" for option in range(len(readout.intercepts))]
