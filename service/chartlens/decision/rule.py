"""Which decider may release an answer. The one place where a correction is let through."""

from dataclasses import dataclass
from typing import Literal

from chartlens.policy.schema import Policy, Question
from chartlens.policy.settings import TgsSettings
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


def rule_for(policy: Policy, question: Question, model_digest: str, precision: str) -> Rule:
    binding = (model_digest, policy.prompt_digest, precision)
    bound = [
        validation
        for validation in policy.validations
        if (validation.model_digest, validation.prompt_digest, validation.precision) == binding
    ]
    if not bound:
        reason = "the policy has no validation for this model, prompt and precision"
        withheld = None if policy.decider == "greedy" else reason
        return Rule("greedy", question.presence, policy.tgs, withheld=withheld)

    # The last one listed that measured this question, or else the last one listed.
    validation = max(reversed(bound), key=lambda found: question.phrase in found.questions)
    if policy.decider == "greedy":
        withheld = None
    elif policy.decider not in validation.evidence:
        withheld = "the validation did not measure it"
    elif policy.decider == "tgs" and validation.tgs != policy.tgs:
        withheld = "the validation measured other TGS settings"
    else:
        withheld = validation.evidence[policy.decider].objection(policy.release)
    decider = "greedy" if withheld else policy.decider
    return Rule(
        decider,
        question.presence,
        policy.tgs,
        centre=validation.centre if policy.tgs.centred else (),
        bias=validation.bias if decider == "bias" else 0.0,
        validation="measured" if question.phrase in validation.questions else "transferred",
        withheld=withheld,
    )
