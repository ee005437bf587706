"""Where a trajectory's points lie on the decision page's chart."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 760, 280, 44, 16, 24, 36


def chart(readings: Sequence[Mapping[str, Any]], deciding: Mapping[str, Any]) -> dict[str, Any]:
    """Of the margins as steering saw them: less the centre."""
    curves = {
        own["variant"]: [m - c for m, c in zip(own["margins"], own["centre"], strict=True)]
        for own in readings
    }
    values = [value for curve in curves.values() for value in curve]
    span = max(*values, 1) - min(*values, -1)
    layers = len(deciding["margins"])
    size = 10 ** math.floor(math.log10(span / 4))
    step: float = next(size * times for times in (1, 2, 5, 10) if span / (size * times) <= 6)
    low = math.floor(min(*values, -1) / step)
    high = math.ceil(max(*values, 1) / step)

    def x(layer: int) -> float:
        return round(LEFT + (WIDTH - LEFT - RIGHT) * layer / max(layers - 1, 1), 1)

    def y(value: float) -> float:
        return round(TOP + (HEIGHT - TOP - BOTTOM) * (high - value / step) / (high - low), 1)

    layer = deciding["steering_layer"]
    return {
        "box": {
            "width": WIDTH,
            "height": HEIGHT,
            "left": LEFT,
            "right": WIDTH - RIGHT,
            "top": TOP,
            "bottom": HEIGHT - BOTTOM,
        },
        "lines": {
            name: " ".join(f"{x(at)},{y(v)}" for at, v in enumerate(own))
            for name, own in curves.items()
        },
        "rows": [(f"{at * step:g}", y(at * step)) for at in range(low, high + 1)],
        "columns": [(at, x(at)) for at in range(0, layers, max(1, round(layers / 8)))],
        "steering": (layer, x(layer), y(curves[deciding["variant"]][layer])),
    }
