"""Limits on a number."""

from functools import cached_property
from typing import Self

from pydantic import model_validator

from chartlens.policy.settings import Section

COMPARISONS = {"min": "≥", "max": "≤", "above": ">", "below": "<"}


class Range(Section):
    min: float | None = None
    max: float | None = None
    above: float | None = None
    below: float | None = None

    def holds(self, value: float) -> bool:
        return not (
            (self.min is not None and value < self.min)
            or (self.max is not None and value > self.max)
            or (self.above is not None and value <= self.above)
            or (self.below is not None and value >= self.below)
        )

    @cached_property
    def limits(self) -> str:
        given = ((sign, getattr(self, name)) for name, sign in COMPARISONS.items())
        return " and ".join(f"{sign} {value:g}" for sign, value in given if value is not None)

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        lows = [value for value in (self.min, self.above) if value is not None]
        highs = [value for value in (self.max, self.below) if value is not None]
        if lows and highs and not self.holds((max(lows) + min(highs)) / 2):
            raise ValueError(f"no number is {self.limits}")
        return self
