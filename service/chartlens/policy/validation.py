"""The evidence without which no correction changes a released answer. Holds no patient data."""

from typing import Literal

from .settings import AltasSettings, ReleaseLimits, Section, TgsSettings

Decider = Literal["greedy", "bias", "tgs", "altas"]
Interval = tuple[float, float]


class Evidence(Section):
    """Results against labels; fixes and breaks are against greedy. Intervals are 95%."""

    answers: int
    accuracy: float
    sensitivity: float | None
    specificity: float | None
    ppv: float | None
    f1: float | None
    fixes: int
    breaks: int
    net_gain: int
    accuracy_gain: float
    fix_rate: float | None
    break_rate: float | None
    break_rate_bound: float
    mcnemar_p: float
    intervals: dict[str, Interval]  # by measure; none with too few patients

    def objection(self, limits: ReleaseLimits) -> str | None:
        """Why this correction may not be released, if there is a reason."""
        if self.intervals.get("net_gain", (0, 0))[0] <= 0:
            return "its net gain is not clearly above zero"
        if self.break_rate_bound >= limits.max_break_rate:
            return f"its break rate may be as high as {self.break_rate_bound:.1%}"
        if self.sensitivity is not None and self.sensitivity < limits.min_sensitivity:
            return f"its sensitivity is under {limits.min_sensitivity:.0%}"
        return None


class Validation(Section):
    format: Literal[1] = 1
    model_name: str
    model_digest: str
    prompt_digest: str
    precision: str
    data: str  # where the labels came from
    patients: int
    questions: tuple[str, ...]  # the phrases that were measured
    tgs: TgsSettings
    altas: AltasSettings
    r2: float | None  # the model's late-layer linearity; unknown from too few prompts
    centre: tuple[float, ...] = ()
    bias: float = 0.0
    flip_rate: float | None = None  # of original answers, under the sex probe
    evidence: dict[Decider, Evidence]  # cross-validated by patient
    unseen_questions: dict[Decider, Evidence] = {}  # with each question left out in turn
