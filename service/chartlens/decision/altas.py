"""ALTAS: the gate's readings, the router, and the DoLa + DeLTa corrector."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chartlens.policy.settings import AltasSettings, Tag

from .trajectory import Floats

Route = Literal["greedy", "correct"]

OPEN = "open"
MIN_PROMPTS = 200  # with 15, chance decides which side of the cut-off a model's R² falls
PAPER_LAYERS = (28, 32)  # the depths for which the settings' layer numbers stand as they are


def linearity(leaders: NDArray[np.floating], share: float) -> NDArray[np.float64]:
    """The leading tokens' mean R² against depth, from layer `(1 - share) * N` to layer N."""
    layers = leaders.shape[-2]
    first = min(max(round((1 - share) * layers), 1), layers - 1)  # counted from 1
    late = leaders[..., first - 1 :, :].astype(np.float64)
    late -= late.mean(axis=-2, keepdims=True)
    depth = np.arange(late.shape[-2]) - (late.shape[-2] - 1) / 2
    spread = (depth @ depth) * (late**2).sum(axis=-2)
    return np.asarray(((depth @ late) ** 2 / np.where(spread, spread, 1)).mean(axis=-1))


def gate_readings(
    leaders: NDArray[np.floating], entropies: NDArray[np.floating]
) -> dict[str, NDArray[np.floating]]:
    return {"entropy": entropies, "r2": linearity(leaders, 0.5), "r2_top": linearity(leaders, 0.3)}


def model_linearity(readings: Floats) -> float | None:
    return float(readings.mean()) if len(readings) >= MIN_PROMPTS else None


def gate(
    settings: AltasSettings, r2: float | None, tags: ArrayLike, entropies: ArrayLike
) -> NDArray[np.str_]:
    """For each item, `OPEN` or the first reason why it goes to greedy. `r2` is the model's."""
    tests = {
        "clinical": np.equal(tags, "clinical"),
        "uncalibrated": r2 is None,
        "low_linearity": (r2 or 0) < settings.min_r2,
        "low_entropy": np.less_equal(entropies, settings.min_entropy),
    }
    return np.select(list(tests.values()), list(tests), OPEN)


def record(verdict: str, tag: Tag, r2: float | None) -> dict[str, Any]:
    """What is kept of one of the gate's verdicts, beside the item's own gate readings."""
    route: Route = "correct" if verdict == OPEN else "greedy"
    return {"route": route, "gate": str(verdict), "tag": tag, "model_r2": r2}


def corrected(
    logits: NDArray[np.floating], entropies: ArrayLike | None, settings: AltasSettings
) -> Floats:
    """Scores from item x layer x token logits. Without `entropies`, the strength g is 1."""
    z = logits.astype(np.float64)
    layers = z.shape[1]
    scale = layers / np.clip(layers, *PAPER_LAYERS)
    anchor, first = (
        int(np.clip(round(layer * scale), 1, layers - 1)) - 1
        for layer in (settings.anchor_layer, settings.fit_from)
    )
    depth = np.arange(layers - first) - (layers - first - 1) / 2
    slope = depth @ z[:, first:] / (depth @ depth)
    extrapolated = z[:, first:].mean(axis=1) + slope * (depth[-1] + 1)
    final = z[:, -1]
    push = settings.contrast * (final - z[:, anchor])
    push += settings.extrapolation * (extrapolated - final)
    if entropies is not None:
        push *= np.minimum(1, np.divide(entropies, settings.full_entropy))[:, None]
    return np.asarray(final + push)
