"""A policy's prompts for one note, and the trajectories that the model gives for them."""

import datetime as dt
import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from chartlens.audit.screening import Provenance
from chartlens.decision.altas import gate_readings
from chartlens.decision.evidence import cited
from chartlens.decision.readout import scored
from chartlens.decision.rule import Rule, rule_for
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.errors import SetupError
from chartlens.policy.schema import PLACEHOLDERS, Policy, Question

from . import models
from .engine.errors import ModelError
from .engine.tree import shared_length
from .prompting import Asked, Key, NotePrompts, Prompter, text_of

if TYPE_CHECKING:
    from .engine.lens import Nudge

K = TypeVar("K")


@dataclass(frozen=True)
class Setup:
    """What a policy comes to with this model, whatever the note."""

    policy: Policy
    answer_ids: list[int]
    preamble: tuple[int, ...]
    rules: dict[str, Rule]


@contextmanager
def model_faults() -> Iterator[None]:
    """The engine's errors as the product's, for a caller that cannot go on without the model."""
    try:
        yield
    except ModelError as error:
        raise SetupError(str(error)) from None


class Reader:
    """The weights load when `provenance` or a forward pass first needs them."""

    def __init__(
        self, model: str, dtype: str, warn: Callable[[str], object] = warnings.warn
    ) -> None:
        folder = models.locate(model)
        from .engine.loading import LocalModel  # only now, with the hub client offline

        with model_faults():
            self.model = LocalModel(folder, dtype, warn)
        self.name = folder.resolve().name if folder.is_relative_to(model) else model
        self.locator = str(folder.resolve()) if folder.is_relative_to(model) else model
        self._last_setup: Setup | None = None

    @cached_property
    def provenance(self) -> Provenance:
        with model_faults():
            engine, digest = self.model.engine, self.model.digest
        return Provenance(
            model_name=self.name,
            model_digest=digest,
            precision=self.model.precision,
            device=self.model.device,
            engine="plain" if engine.plain_reason else "tree",
            libraries={name: version(name) for name in ("torch", "transformers")},
        )

    def rule(self, policy: Policy, question: Question) -> Rule:
        with model_faults():
            return rule_for(policy, question, self.model.digest, self.model.precision)

    def prompts(
        self,
        policy: Policy,
        text: str,
        date: dt.date | None,
        questions: Mapping[str, Question] | None = None,
    ) -> NotePrompts:
        """`questions` take the place of the policy's."""
        setup = self.setup(policy)
        prompter = Prompter(self.model.chat, policy, text, date)
        rules = {q: self.rule(policy, own) for q, own in questions.items()} if questions else None
        asked = {
            name: replace(
                own, readout=(rules or setup.rules)[name].readout, preamble=setup.preamble
            )
            for name, own in prompter.ask(questions or policy.questions).items()
        }
        longest = max(len(ids) for own in asked.values() for ids in own.ids.values())
        if (limit := self.model.context_length) and longest > limit:
            raise ModelError(
                f"a prompt of {longest} tokens is longer than the model's context "
                f"of {limit}; lower the policy's window.tokens"
            )
        return NotePrompts(
            prompter.digest, prompter.windows, prompter.sentences, setup.answer_ids, asked
        )

    def setup(self, policy: Policy) -> Setup:
        """Raises ModelError if this model's tokenizer cannot tell the options apart."""
        setup = self._last_setup
        if setup is None or setup.policy is not policy:
            chat = self.model.chat
            samples = [policy.prompt.fill(**dict.fromkeys(PLACEHOLDERS, w)) for w in ("a", "1")]
            spellings = [spelling for option in policy.options for spelling in option.spellings]
            first, second = chat.encode(samples)
            # Its last tokens could merge with what follows.
            preamble = tuple(first[: shared_length(first, second)][:-2])
            rules = {name: self.rule(policy, own) for name, own in policy.questions.items()}
            setup = Setup(policy, chat.answer_tokens(samples[0], spellings), preamble, rules)
            self._last_setup = setup
        return setup

    def trace(
        self, policy: Policy, text: str, date: dt.date | None
    ) -> dict[tuple[str, int, str], dict[str, list[int]]]:
        """What anyone needs to check each reading with plain transformers."""
        prompts = self.prompts(policy, text, date)
        sides = AnswerTokens.of(policy.options).sides
        ids = np.array(prompts.answer_ids)
        answers = {
            "answer_ids": prompts.answer_ids,
            "positive_ids": ids[sides > 0].tolist(),
            "negative_ids": ids[sides < 0].tolist(),
        }
        return {
            (name, *key): {"input_ids": prompt, **answers}
            for name, asked in prompts.asked.items()
            for key, prompt in asked.ids.items()
        }

    def fingerprint(self, asked: Asked, answer_ids: Sequence[int]) -> bytes:
        """A hash of all that decides a question's trajectories. Key it before storing."""
        shape = [(*key, len(ids)) for key, ids in asked.ids.items()]
        model = self.model.digest, self.model.precision
        digest = hashlib.sha256(repr((model, answer_ids, shape)).encode())
        for ids in asked.ids.values():
            digest.update(np.asarray(ids, dtype="<u4").tobytes())
        for extra in filter(None, (asked.marks, asked.readout)):
            digest.update(repr(extra).encode())
        return digest.digest()

    def read(
        self,
        asked: Mapping[K, Asked],
        answer_ids: Sequence[int],
        nudges: "Mapping[K, Nudge] | None" = None,
        keep_states: bool = False,
    ) -> dict[K, list[Trajectory]]:
        """`asked` may be about several notes. `nudges` are by question; they and `keep_states`
        are for evaluation only."""
        wanted = [(name, key) for name, own in asked.items() for key in own.ids]
        pushed = [nudges.get(name) for name, _ in wanted] if nudges else []
        prompts = [(asked[name], key) for name, key in wanted]
        read = self._trajectories(prompts, answer_ids, pushed, keep_states)
        return {name: [next(read) for _ in own.ids] for name, own in asked.items()}

    def _trajectories(
        self,
        prompts: Sequence[tuple[Asked, Key]],
        answer_ids: Sequence[int],
        nudges: "Sequence[Nudge | None]",
        keep_states: bool,
    ) -> Iterator[Trajectory]:
        marks = {row: own.marks[key] for row, (own, key) in enumerate(prompts) if key in own.marks}
        seen = self.model.engine.read(
            [own.ids[key] for own, key in prompts],
            answer_ids,
            nudges,
            keep_states or any(own.readout for own, _ in prompts),
            {row: own.phrase for row, own in marks.items()},
            [(own.note, window, text_of(variant)) for own, (window, variant) in prompts],
            prompts[0][0].preamble,
        )
        if not all(np.isfinite(x).all() for x in (seen.logits, seen.leaders, seen.entropies)):
            raise ModelError("the model's logits overflowed; use bfloat16 or float32")
        scores = {"other_logit": seen.other_logits, **gate_readings(seen.leaders, seen.entropies)}
        evidence = {
            row: cited(attention, marks[row].sentences, marks[row].most)
            for row, attention in seen.attention.items()
        }
        for row, (own, (window, variant)) in enumerate(prompts):
            trajectory = Trajectory(
                variant,
                window,
                seen.logits[row],
                int(seen.top_tokens[row]),
                {score: float(values[row]) for score, values in scores.items()},
                None if seen.states is None else seen.states[row],
                evidence.get(row, ()),
            )
            yield scored(trajectory, own.readout, keep_states)
