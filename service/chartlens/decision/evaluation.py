"""A policy as it stands, against labels."""

from collections.abc import Sequence

from chartlens.policy.schema import Policy
from chartlens.policy.validation import Evidence

from .answer import decide
from .calibration import Example
from .rule import rule_for
from .scoring import score
from .trajectory import AnswerTokens


def evaluate(
    examples: Sequence[Example], policy: Policy, model_digest: str, precision: str
) -> dict[str, Evidence]:
    """The original, the TGS-corrected and the released answers; `review` counts by its guess."""
    tokens = AnswerTokens.of(policy.options)
    rules = {n: rule_for(policy, q, model_digest, precision) for n, q in policy.questions.items()}
    decisions = [decide(e.trajectories, tokens, rules[e.question]) for e in examples]
    answers = {
        stage: [getattr(decision, stage).best_guess for decision in decisions]
        for stage in ("original", "corrected", "released")
    }
    labels, patients = [e.label for e in examples], [e.patient for e in examples]
    return {
        stage: score(given, answers["original"], labels, patients, policy.positive_labels)
        for stage, given in answers.items()
    }
