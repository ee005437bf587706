"""The evidence without which no correction changes a released answer. Holds no patient data."""

from typing import Literal

from pydantic import Field

from .settings import AltasSettings, ReleaseLimits, Section, TgsSettings

Decider = Literal["greedy", "bias", "tgs", "altas", "readout"]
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

    @property
    def gains(self) -> bool:
        return self.intervals.get("net_gain", (0, 0))[0] > 0

    def objection(self, limits: ReleaseLimits) -> str | None:
        """Why this correction may not be released, if there is a reason."""
        if not self.gains:
            return "its net gain is not clearly above zero"
        if self.break_rate_bound >= limits.max_break_rate:
            return f"its break rate may be as high as {self.break_rate_bound:.1%}"
        if self.sensitivity is not None and self.sensitivity < limits.min_sensitivity:
            return f"its sensitivity is under {limits.min_sensitivity:.0%}"
        return None


class Readout(Section):
    """A linear score for each option, in alphabetical order, from one block's output."""

    layer: int = Field(ge=0)
    weights: str  # option x width, as little-endian float32 in base64
    intercepts: tuple[float, ...]


class Confidence(Section):
    """The options' probabilities are softmax(slope x logits + offsets), in alphabetical order."""

    slope: float
    offsets: tuple[float, ...]
    doubts: tuple[float, ...]  # percentiles of the held-out answers' chance of being wrong


class Review(Section):
    share: float  # of the answers, sent to review
    accuracy_of_rest: float | None
    interval: Interval | None


class Nested(Section):
    """All that `calibrate` and the release rule do, repeated in each fold and scored outside it."""

    released: Evidence
    review: Review
    deciders: dict[Decider, int]  # how many of the answers each gave


class Share(Section):
    share: float
    of: float  # answers; for a weighted sample, their effective number


Profile = dict[str, dict[str, Share]]  # by question, then by what is counted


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
    readout: Readout | None = None
    confidence: dict[Decider, Confidence] = {}
    evidence: dict[Decider, Evidence] = {}  # cross-validated by patient; none without labels
    unseen_questions: dict[Decider, Evidence] = {}  # the same, with whole questions left out too
    nested: Nested | None = None
    profile: Profile = {}  # by phrase: what a batch is compared with
