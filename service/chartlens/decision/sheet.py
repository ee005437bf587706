"""Labelled trajectories side by side, so that any correction is measured without the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from chartlens.policy.schema import PLAIN, REVIEW, Policy, Question
from chartlens.policy.settings import Tag
from chartlens.policy.validation import Review

from .answer import Decision, decide
from .rule import Rule
from .scoring import Gold, Words
from .trajectory import AnswerTokens, Floats, Trajectory
from .verdict import strength

NON_ANSWER = ""


@dataclass(frozen=True)
class Example:
    patient: str
    name: str  # the question's, in reports
    question: Question
    label: str
    trajectories: list[Trajectory]
    tag: Tag = "clinical"
    weight: float = 1.0  # how many answers it stands for


class Sheet:
    """A row is one trajectory. A correction is given as `final`: row x answer token logits."""

    def __init__(self, examples: Sequence[Example], policy: Policy) -> None:
        self.examples, self.policy = examples, policy
        self.tokens = AnswerTokens.of(policy.options)
        self.trajectories = [t for example in examples for t in example.trajectories]
        self.logits = np.array([t.logits for t in self.trajectories], dtype=np.float64)
        self.final: Floats = self.logits[:, -1]
        self.owner = np.repeat(np.arange(len(examples)), [len(e.trajectories) for e in examples])
        self.variants = np.array([t.variant for t in self.trajectories])
        self.tags = np.array([example.tag for example in examples])
        self.labels = np.array([example.label for example in examples])
        self.patients = np.unique([e.patient for e in examples], return_inverse=True)[1]
        self._presence = np.array([policy.is_presence(e.question) for e in examples])[self.owner]
        self.phrases = np.array([example.question.phrase for example in examples])
        self.weights = np.array([example.weight for example in examples])
        self.weights /= self.weights.mean()
        lacking = {o.label: o.counts_as for o in policy.options if o.label not in self.labels}
        self._counted_as = {label: lacking.get(label) or label for label in self.tokens.labels}
        self._words = np.array([self._counted_as[label] for label in self.tokens.labels])
        # A neutral option, such as Questionable, that no label takes can only be wrong.
        sideless = not self.tokens.two_sided
        self._labelled = (self.tokens.sides != 0) | np.isin(self._words, self.labels) | sideless

    def among(self, examples: NDArray[np.int64]) -> "Sheet":
        return Sheet([self.examples[at] for at in examples], self.policy)

    def scores(self, name: str) -> Floats:
        return np.array([trajectory.scores[name] for trajectory in self.trajectories])

    def deciding(self, final: Floats, variant: str = PLAIN) -> NDArray[np.int64]:
        """For each example, the row of the window that gives its best guess."""
        rows = np.flatnonzero(self.variants == variant)
        strengths = strength(final[rows], self.tokens, self._presence[rows])
        rows = rows[np.lexsort((-strengths, self.owner[rows]))]
        return rows[np.unique(self.owner[rows], return_index=True)[1]]

    def answers(self, final: Floats, variant: str = PLAIN) -> Words:
        """Held to the policy's options, as the service answers."""
        return np.asarray(self._words[final[self.deciding(final, variant)].argmax(axis=1)])

    def hold(self, final: Floats) -> Floats:
        """Leaves only the labels' options."""
        return np.where(self._labelled, final, -np.inf)

    def held(self, final: Floats, variant: str = PLAIN) -> Words:
        return self.answers(self.hold(final), variant)

    def unconstrained(self, final: Floats, variant: str = PLAIN) -> Words:
        """As plain decoding answers: where another token leads, there is no answer."""
        rows = self.deciding(final, variant)
        answered = final[rows].max(axis=1) >= self.scores("other_logit")[rows]
        return np.where(answered, self.answers(final, variant), NON_ANSWER)

    def probed(self, final: Floats) -> Words:
        """Probe sentence x example: the answers."""
        answers = [self.answers(final, variant) for variant in self.policy.sex_probe]
        return np.array(answers).reshape(-1, len(self.examples))

    def decisions(self, rules: Sequence[Rule]) -> list[Decision]:
        """As the service decides, under each example's rule."""
        pairs = zip(self.examples, rules, strict=True)
        return [decide(own.trajectories, self.tokens, rule, own.tag) for own, rule in pairs]

    def best_guesses(self, decisions: Sequence[Decision]) -> Words:
        return np.array([self._counted_as[made.released.best_guess] for made in decisions])

    def review(self, decisions: Sequence[Decision]) -> Review:
        answers = self.best_guesses(decisions)
        kept = np.array([made.released.answer != REVIEW for made in decisions])
        rest = self.gold(answers).among(kept).score(answers[kept]) if kept.any() else None
        return Review(
            share=np.average(~kept, weights=self.weights),
            accuracy_of_rest=rest and rest.accuracy,
            interval=rest and rest.intervals.get("accuracy"),
        )

    def gold(self, baseline: Words) -> Gold:
        positive = self.policy.positive_labels
        classes = [positive] if positive else [[label] for label in np.unique(self.labels)]
        return Gold(self.labels, baseline, self.patients, classes, self.weights)


def inconsistency(probed: Words) -> float | None:
    """The share of examples whose answer moves with the probe's sentence."""
    return float((probed != probed[0]).any(axis=0).mean()) if probed.size else None
