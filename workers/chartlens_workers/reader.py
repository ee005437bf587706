"""A policy's prompts for one note, and the trajectories that the model gives for them."""

import datetime as dt
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np

from chartlens.audit.screening import Provenance
from chartlens.decision.altas import gate_readings
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.errors import SetupError
from chartlens.policy.schema import Policy

from . import models
from .engine.errors import ModelError

if TYPE_CHECKING:
    from .engine.lens import Nudge

Span = tuple[int, int]


@dataclass(frozen=True)
class NotePrompts:
    """Token ids are the note: they stay in memory."""

    windows: list[Span]
    answer_ids: list[int]
    ids: dict[str, dict[tuple[int, str], list[int]]]  # by question, then by window and variant


@contextmanager
def model_faults() -> Iterator[None]:
    """The engine's errors as the product's, for a caller that cannot go on without the model."""
    try:
        yield
    except ModelError as error:
        raise SetupError(str(error)) from None


class Reader:
    """The weights load when `provenance` or a forward pass first needs them."""

    def __init__(self, model: str, dtype: str) -> None:
        folder = models.locate(model)
        from .engine.loading import LocalModel  # only now, with the hub client offline

        with model_faults():
            self.model = LocalModel(folder, dtype)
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

    def prompts(
        self,
        policy: Policy,
        text: str,
        date: dt.date | None,
        phrases: Mapping[str, str] | None = None,
    ) -> NotePrompts:
        """`phrases` takes the place of the policy's questions."""
        windows = self.model.chat.windows(text, policy.window.tokens, policy.window.overlap)
        phrases = phrases or {name: question.phrase for name, question in policy.questions.items()}
        turns = {
            (name, window, variant): policy.prompt.fill(
                note=text[start:end].strip(),
                date=str(date or policy.prompt.no_date),
                sex=sentence,
                phrase=phrase,
            )
            for name, phrase in phrases.items()
            for window, (start, end) in enumerate(windows)
            for variant, sentence in policy.variants.items()
        }
        ids: dict[str, dict[tuple[int, str], list[int]]] = {name: {} for name in phrases}
        limit = self.model.context_length
        for key, prompt in zip(turns, self.model.chat.encode(list(turns.values())), strict=True):
            if limit and len(prompt) > limit:
                raise ModelError(
                    f"a prompt of {len(prompt)} tokens is longer than the model's context "
                    f"of {limit}; lower the policy's window.tokens"
                )
            ids[key[0]][key[1:]] = prompt
        return NotePrompts(windows, self.answer_ids(policy), ids)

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
            for name, readings in prompts.ids.items()
            for key, prompt in readings.items()
        }

    def fingerprints(self, prompts: NotePrompts) -> dict[str, bytes]:
        """For each question, a hash of all that decides its trajectories. Key it before storing."""
        found = {}
        for name, readings in prompts.ids.items():
            shape = [(*key, len(ids)) for key, ids in readings.items()]
            model = self.model.digest, self.model.precision
            digest = hashlib.sha256(repr((model, prompts.answer_ids, shape)).encode())
            for ids in readings.values():
                digest.update(np.asarray(ids, dtype="<u4").tobytes())
            found[name] = digest.digest()
        return found

    def read(
        self,
        prompts: NotePrompts,
        known: Mapping[str, list[Trajectory]],
        nudges: "Mapping[str, Nudge] | None" = None,
        keep_states: bool = False,
    ) -> dict[str, list[Trajectory]]:
        """One forward pass for each window, over the questions that are not known already.
        `nudges` are by question. They and `keep_states` are for evaluation only."""
        found = {name: list(known.get(name, [])) for name in prompts.ids}
        for window in range(len(prompts.windows)):
            wanted = {
                (name, variant): ids
                for name, readings in prompts.ids.items()
                for (at, variant), ids in readings.items()
                if at == window and name not in known
            }
            if not wanted:
                break
            pushed = [nudges.get(name) for name, _ in wanted] if nudges else []
            seen = self.model.engine.read(
                [*wanted.values()], prompts.answer_ids, pushed, keep_states
            )
            if not all(np.isfinite(x).all() for x in (seen.logits, seen.leaders, seen.entropies)):
                raise ModelError("the model's logits overflowed; use bfloat16 or float32")
            scores = {
                "other_logit": seen.other_logits,
                **gate_readings(seen.leaders, seen.entropies),
            }
            for row, (name, variant) in enumerate(wanted):
                found[name].append(
                    Trajectory(
                        variant,
                        window,
                        seen.logits[row],
                        int(seen.top_tokens[row]),
                        {score: float(values[row]) for score, values in scores.items()},
                        None if seen.states is None else seen.states[row],
                    )
                )
        return found
