"""Trajectory-Guided Steering: from a trajectory's margins to a route and a signal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from chartlens.policy.settings import TgsSettings

from .trajectory import AnswerTokens, Floats

Route = Literal["reinforce", "oppose", "unchanged"]
Shape = Literal["growing", "static", "conflict"]
Ints = NDArray[np.int64]

PAPER_LAYERS = 32
SHALLOW = 24  # a model with fewer layers than this scales the search range


@dataclass(frozen=True)
class Steering:
    """Each field has one value for each trajectory."""

    steering_layer: Ints
    early: Floats
    shape: NDArray[np.str_]
    route: NDArray[np.str_]
    signal: Floats

    def of(self, trajectory: int) -> dict[str, Any]:
        names = ("shape", "route", "steering_layer", "signal")
        return {name: getattr(self, name)[trajectory].item() for name in names}


def binary_entropy(margins: Floats) -> Floats:
    """In nats, in a form that neither overflows nor gives NaN at large margins."""
    size = np.abs(margins)
    tail = np.exp(-size)
    return np.asarray(np.log1p(tail) + size * tail / (1 + tail))


def steering_layer(margins: Floats, settings: TgsSettings) -> Ints:
    """Shortly before the first large drop in entropy, where the model first commits."""
    layers = margins.shape[-1]
    scale = layers / PAPER_LAYERS if layers < SHALLOW else 1
    first = min(max(1, round(settings.first_layer * scale)), layers - 1)
    last = max(first, layers - max(1, round(settings.last_offset * scale)))
    drops = -np.diff(binary_entropy(margins[..., first - 1 : last + 1]))
    largest = drops.max(axis=-1, keepdims=True)
    # With no positive drop nothing is large, and argmax gives the first layer.
    large = (drops > settings.drop_share * largest) & (drops > 0)
    return np.asarray(np.maximum(first, first + large.argmax(axis=-1) - settings.lead))


def steer(
    margins: Floats, settings: TgsSettings, leaders: Ints | None = None, at: int | None = None
) -> Steering:
    """The last axis is layers. `leaders` is for K > 2, and `at` fixes the steering layer."""
    layer = steering_layer(margins, settings) if at is None else np.full(margins.shape[:-1], at)

    def ends(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        return np.take_along_axis(values, layer[..., None], axis=-1)[..., 0], values[..., -1]

    early, late = ends(margins)
    conflict = np.not_equal(*ends(np.sign(margins) if leaders is None else leaders))
    growing = ~conflict & (abs(late) - abs(early) > settings.tau)
    opposed = ~conflict & ~growing & (early > 0)
    return Steering(
        layer,
        early,
        shape=np.where(conflict, "conflict", np.where(growing, "growing", "static")),
        route=np.where(growing, "reinforce", np.where(opposed, "oppose", "unchanged")),
        signal=np.where(growing, early, np.where(opposed, -early, 0.0)),
    )


def steered(
    logits: Floats,
    tokens: AnswerTokens,
    settings: TgsSettings,
    centre: Sequence[float] = (),
    at: int | None = None,
) -> tuple[Steering, Floats]:
    """From trajectory x layer x token logits: the steering, and the last layer's after it."""
    margins = tokens.margin(logits) - np.array(centre or 0.0)
    steering = steer(margins, settings, None if tokens.two_sided else tokens.leader(logits), at)
    return steering, tokens.shift(logits[:, -1], settings.alpha * steering.signal)
