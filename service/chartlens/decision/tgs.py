"""Trajectory-Guided Steering: from a trajectory's margins to a route and a signal."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from chartlens.policy.settings import TgsSettings

from .trajectory import Floats

Route = Literal["reinforce", "oppose", "unchanged"]
Shape = Literal["conflict", "growing", "static"]

PAPER_LAYERS = 32
SHALLOW = 24  # a model with fewer layers than this scales the search range


@dataclass(frozen=True)
class Steering:
    layer: int
    shape: Shape
    route: Route
    signal: float


def binary_entropy(margins: Floats) -> Floats:
    """In nats, in a form that neither overflows nor gives NaN at large margins."""
    size = np.abs(margins)
    tail = np.exp(-size)
    return np.asarray(np.log1p(tail) + size * tail / (1 + tail))


def steering_layer(margins: Floats, settings: TgsSettings) -> int:
    """Shortly before the first large drop in entropy, where the model first commits."""
    layers = len(margins)
    scale = layers / PAPER_LAYERS if layers < SHALLOW else 1
    first = min(max(1, round(settings.first_layer * scale)), layers - 1)
    last = layers - max(1, round(settings.last_offset * scale))
    entropy = binary_entropy(margins)
    drops = -np.diff(entropy[first - 1 : last + 1])
    if not (drops > 0).any():
        return first
    commits = first + int((drops > settings.drop_share * drops.max()).argmax())
    return max(first, commits - settings.lead)


def steer(margins: Floats, settings: TgsSettings) -> Steering:
    layer = steering_layer(margins, settings)
    early, late = float(margins[layer]), float(margins[-1])
    if np.sign(early) != np.sign(late):
        return Steering(layer, "conflict", "unchanged", 0.0)
    if abs(late) - abs(early) > settings.tau:
        return Steering(layer, "growing", "reinforce", early)
    if early > 0:
        return Steering(layer, "static", "oppose", -early)
    return Steering(layer, "static", "unchanged", 0.0)
