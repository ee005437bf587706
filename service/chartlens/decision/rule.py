"""Which decider may release an answer. The one place where a correction is let through."""

from dataclasses import dataclass, replace
from typing import Literal

from chartlens.policy.schema import Policy, Question
from chartlens.policy.settings import AltasSettings, TgsSettings
from chartlens.policy.validation import Confidence, Decider, Readout, Validation

from .confidence import least_probability
from .probes import SEX_SENTENCE

RULE_VERSION = 1  # raised whenever the same trajectories and rule would give another decision
CANDIDATES: tuple[Decider, ...] = ("bias", "tgs", "readout")  # for `auto`; the simplest wins a tie
NOISE, EIGHT_BIT_NOISE = 0.1, 0.5  # how far rounding alone moves a margin


@dataclass(frozen=True)
class Rule:
    decider: Decider
    presence: bool
    tgs: TgsSettings
    centre: tuple[float, ...] = ()  # empty: the lens is not centred
    bias: float = 0.0
    readout: Readout | None = None
    validation: Literal["measured", "transferred", "unvalidated"] = "unvalidated"
    withheld: str | None = None  # why the policy's decider gave way to greedy
    altas: AltasSettings | None = None  # set where the policy names ALTAS, released or not
    r2: float | None = None
    confidence: Confidence | None = None
    review_below: float = 0.0  # a probability; without `confidence`, a lead over the runner-up
    binding: tuple[str, ...] = ()  # the probes whose flip sends an answer to review
    noise: float = NOISE


def bound_validations(policy: Policy, model_digest: str, precision: str) -> list[Validation]:
    """Those made for exactly this model, prompt and precision, the last listed first."""
    binding = (model_digest, policy.prompt_digest, precision)
    return [
        validation
        for validation in reversed(policy.validations)
        if (validation.model_digest, validation.prompt_digest, validation.precision) == binding
    ]


def rule_for(policy: Policy, question: Question, model_digest: str, precision: str) -> Rule:
    sentence = (SEX_SENTENCE,) if "sex" in policy.neutralised(question) else ()
    rule = Rule(
        "greedy",
        policy.is_presence(question),
        policy.tgs,
        altas=policy.altas if policy.decider == "altas" else None,
        review_below=policy.review.margin,
        binding=(*policy.probed(question), *sentence),
        noise=EIGHT_BIT_NOISE if precision in ("int8", "float8") else NOISE,
    )
    validation = max(
        bound_validations(policy, model_digest, precision),
        key=lambda found: (bool(found.evidence), question.phrase in found.questions),
        default=None,
    )
    if validation:
        centre = validation.centre if policy.tgs.centred else ()
        rule = replace(rule, r2=validation.r2, centre=centre)
    if not (validation and validation.evidence):
        reason = "the policy has no validation on labels for this model, prompt and precision"
        return replace(rule, withheld=None if policy.decider == "greedy" else reason)

    measured = question.phrase in validation.questions
    decider, withheld = _chosen(policy, validation, measured)
    if confidence := validation.confidence.get(decider):
        least = least_probability(confidence, policy.review.max_error)
        rule = replace(rule, confidence=confidence, review_below=least)
    return replace(
        rule,
        decider=decider,
        bias=validation.bias if decider == "bias" else 0.0,
        readout=validation.readout if decider == "readout" else None,
        validation="measured" if measured else "transferred",
        withheld=withheld,
    )


def _chosen(policy: Policy, validation: Validation, measured: bool) -> tuple[Decider, str | None]:
    """A question that was not measured goes by what the deciders did on questions left out."""
    if policy.decider == "greedy":
        return "greedy", None
    evidence = validation.evidence if measured else validation.unseen_questions
    candidates = CANDIDATES if policy.decider == "auto" else (policy.decider,)

    def objection(decider: Decider) -> str | None:
        if decider == "tgs" and validation.tgs != policy.tgs:
            return "the validation measured other TGS settings"
        if decider == "altas" and validation.altas != policy.altas:
            return "the validation measured other ALTAS settings"
        return evidence[decider].objection(policy.release)

    known = [decider for decider in candidates if decider in evidence]
    if not known:
        return "greedy", f"the validation measured none{'' if measured else ' on other questions'}"
    best = max(known, key=lambda decider: (not objection(decider), evidence[decider].accuracy))
    reason = objection(best)
    return ("greedy", f"{best} is withheld, as {reason}") if reason else (best, None)
