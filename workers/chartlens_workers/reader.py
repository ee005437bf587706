"""A policy's prompts for one note, and the trajectories that the model gives for them."""

import datetime as dt
import hashlib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from chartlens.audit.screening import Provenance
from chartlens.decision.altas import gate_readings
from chartlens.decision.evidence import cited
from chartlens.decision.readout import scored
from chartlens.decision.rule import Rule, rule_for
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.errors import SetupError
from chartlens.policy.schema import Policy, Question

from . import models
from .engine.errors import ModelError
from .engine.tree import split
from .prompting import Asked, Key, NotePrompts, Prompter, text_of

if TYPE_CHECKING:
    from .engine.lens import Nudge

PASS_TOKENS = 6000  # bounds a forward pass's memory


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

    @cached_property
    def provenance(self) -> Provenance:
        with model_faults():
            engine = self.model.engine
        return Provenance(
            model_name=self.name,
            model_digest=self.model.digest,
            precision=self.model.precision,
            device=self.model.device,
            engine="plain" if engine.plain_reason else "tree",
            libraries={name: version(name) for name in ("torch", "transformers")},
        )

    def rule(self, policy: Policy, question: Question) -> Rule:
        return rule_for(policy, question, self.model.digest, self.model.precision)

    def prompts(
        self,
        policy: Policy,
        text: str,
        date: dt.date | None,
        questions: Mapping[str, Question] | None = None,
    ) -> NotePrompts:
        """`questions` take the place of the policy's."""
        questions = questions or policy.questions
        prompter = Prompter(self.model.chat, policy, text, date)
        asked = {
            name: replace(own, readout=self.rule(policy, questions[name]).readout)
            for name, own in prompter.ask(questions).items()
        }
        longest = max(len(ids) for own in asked.values() for ids in own.ids.values())
        if (limit := self.model.context_length) and longest > limit:
            raise ModelError(
                f"a prompt of {longest} tokens is longer than the model's context "
                f"of {limit}; lower the policy's window.tokens"
            )
        return NotePrompts(prompter.windows, prompter.sentences, self.answer_ids(policy), asked)

    def answer_ids(self, policy: Policy) -> list[int]:
        """Raises ModelError if this model's tokenizer cannot tell the options apart."""
        sample = policy.prompt.fill(note="note", date="date", sex="", phrase="phrase")
        spellings = [spelling for option in policy.options for spelling in option.spellings]
        return self.model.chat.answer_tokens(sample, spellings)

    def trace(
        self, policy: Policy, text: str, date: dt.date | None
    ) -> dict[tuple[str, int, str], dict[str, list[int]]]:
        """What anyone needs to check each reading with plain transformers."""
        prompts, sides = self.prompts(policy, text, date), AnswerTokens.of(policy.options).sides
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
        asked: Mapping[str, Asked],
        answer_ids: Sequence[int],
        nudges: "Mapping[str, Nudge] | None" = None,
        keep_states: bool = False,
    ) -> dict[str, list[Trajectory]]:
        """One forward pass for each text of each window, or more past the token budget.
        `nudges` are by question. They and `keep_states` are for evaluation only."""
        passes: dict[Key, list[tuple[str, Key]]] = {}
        for name, own in asked.items():
            for window, variant in own.ids:
                passes.setdefault((window, text_of(variant)), []).append((name, (window, variant)))
        found: dict[tuple[str, Key], Trajectory] = {}
        for wanted in (
            [same_text[at] for at in group]
            for same_text in passes.values()
            for group in split([asked[name].ids[key] for name, key in same_text], PASS_TOKENS)
        ):
            pushed = [nudges.get(name) for name, _ in wanted] if nudges else []
            prompts = [(asked[name], key) for name, key in wanted]
            read = self._pass(prompts, answer_ids, pushed, keep_states)
            found.update(zip(wanted, read, strict=True))
        return {name: [found[name, key] for key in own.ids] for name, own in asked.items()}

    def _pass(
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
