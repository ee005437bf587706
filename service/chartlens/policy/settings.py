"""The numbers that a policy can set for steering, windows, probes, release and review."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Tag = Literal["clinical", "general"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TgsSettings(Section):
    alpha: float = Field(default=0.5, ge=0)
    tau: float = Field(default=0.5, ge=0)
    centred: bool = True
    first_layer: int = Field(default=10, ge=1)
    last_offset: int = Field(default=4, ge=1)
    drop_share: float = Field(default=0.5, gt=0, lt=1)
    lead: int = Field(default=2, ge=0)


class AltasSettings(Section):
    min_r2: float = Field(default=0.5, ge=0, le=1)
    min_entropy: float = Field(default=0.5, ge=0)
    tag: Tag | None = None  # for items that are not a patient's note
    candidates: int = Field(default=200, ge=2, le=10_000)
    contrast: float = Field(default=0.3, ge=0)
    extrapolation: float = Field(default=0.3, ge=0)
    anchor_layer: int = Field(default=7, ge=1)
    fit_from: int = Field(default=14, ge=1)
    full_entropy: float = Field(default=1.0, gt=0)


class WindowSettings(Section):
    tokens: int = Field(default=4096, ge=16)
    overlap: int = Field(default=256, ge=1)

    @model_validator(mode="after")
    def _advances(self) -> Self:
        if 2 * self.overlap > self.tokens:
            raise ValueError("overlap may be at most half of tokens")
        return self


class ReleaseLimits(Section):
    max_break_rate: float = Field(default=0.05, gt=0, le=1)
    min_sensitivity: float = Field(default=0.8, gt=0, le=1)


class ReviewSettings(Section):
    max_error: float = Field(default=0.015, gt=0, le=1)  # among the answers not sent to review
    margin: float = Field(default=1.0, ge=0)  # the band, where no validation gives probabilities


class ProbeSettings(Section):
    share: float = Field(default=0.05, ge=0, le=1)
    seed: int = 0


class Admission(Section):
    superseded: bool = False
    restricted: bool = False

    def refusal(self, state: str, restricted: bool) -> str | None:
        """Why a note of this kind is not screened, if there is a reason."""
        if state == "superseded" and not self.superseded:
            return "superseded"
        return "restricted" if restricted and not self.restricted else None
