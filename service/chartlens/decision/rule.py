"""Which decider may release an answer. The one place where a correction is let through."""

from dataclasses import dataclass, replace
from typing import Literal

from chartlens.policy.schema import Policy, Question
from chartlens.policy.settings import AltasSettings, TgsSettings
from chartlens.policy.validation import Decider

RULE_VERSION = 1  # raised whenever the same trajectories and rule would give another decision


@dataclass(frozen=True)
class Rule:
    decider: Decider
    presence: bool
    tgs: TgsSettings
    centre: tuple[float, ...] = ()  # empty: the lens is not centred
    bias: float = 0.0
    validation: Literal["measured", "transferred", "none"] = "none"
    withheld: str | None = None  # why the policy's decider gave way to greedy
    altas: AltasSettings | None = None  # set where the policy names ALTAS, released or not
    r2: float | None = None


def rule_for(policy: Policy, question: Question, model_digest: str, precision: str) -> Rule:
    altas = policy.altas if policy.decider == "altas" else None
    greedy = Rule("greedy", policy.is_presence(question), policy.tgs, altas=altas)
    binding = (model_digest, policy.prompt_digest, precision)
    bound = [
        validation
        for validation in policy.validations
        if (validation.model_digest, validation.prompt_digest, validation.precision) == binding
    ]
    if not bound:
        reason = "the policy has no validation for this model, prompt and precision"
        return replace(greedy, withheld=None if policy.decider == "greedy" else reason)

    # The last one listed that measured this question, or else the last one listed.
    validation = max(reversed(bound), key=lambda found: question.phrase in found.questions)
    if policy.decider == "greedy":
        withheld = None
    elif policy.decider not in validation.evidence:
        withheld = "the validation did not measure it"
    elif policy.decider == "tgs" and validation.tgs != policy.tgs:
        withheld = "the validation measured other TGS settings"
    elif altas and validation.altas != altas:
        withheld = "the validation measured other ALTAS settings"
    else:
        withheld = validation.evidence[policy.decider].objection(policy.release)
    decider = "greedy" if withheld else policy.decider
    return replace(
        greedy,
        decider=decider,
        r2=validation.r2,
        centre=validation.centre if policy.tgs.centred else (),
        bias=validation.bias if decider == "bias" else 0.0,
        validation="measured" if question.phrase in validation.questions else "transferred",
        withheld=withheld,
    )
