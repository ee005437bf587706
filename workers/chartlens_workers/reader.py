"""A policy's prompts for one note, and the trajectories that the model gives for them."""

import datetime as dt
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from chartlens.audit.screening import Provenance
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.errors import SetupError
from chartlens.policy.schema import Policy

from . import models
from .engine.errors import ModelError

Span = tuple[int, int]


@dataclass(frozen=True)
class NotePrompts:
    """Token ids are the note: they stay in memory."""

    windows: list[Span]
    answer_ids: list[int]
    ids: dict[str, dict[tuple[int, str], list[int]]]  # by question, then by window and variant


class Reader:
    def __init__(self, model: str, dtype: str) -> None:
        folder = models.locate(model)
        from .engine.loading import load_model  # only now, with the hub client offline

        try:
            loaded = load_model(folder, dtype)
        except ModelError as error:
            raise SetupError(str(error)) from None
        self.engine, self.chat = loaded.engine, loaded.chat
        self.provenance = Provenance(
            model_name=folder.resolve().name if folder.is_relative_to(model) else model,
            model_digest=loaded.digest,
            precision=loaded.precision,
            device=loaded.device,
            engine="plain" if self.engine.plain_reason else "tree",
            libraries={name: version(name) for name in ("torch", "transformers")},
        )

    def prompts(
        self,
        policy: Policy,
        text: str,
        date: dt.date | None,
        questions: Iterable[str] | None = None,
    ) -> NotePrompts:
        windows = self.chat.windows(text, policy.window.tokens, policy.window.overlap)
        names = list(policy.questions if questions is None else questions)
        turns = {
            (name, window, variant): policy.prompt.fill(
                note=text[start:end].strip(),
                date=str(date or policy.prompt.no_date),
                sex=sentence,
                phrase=policy.questions[name].phrase,
            )
            for name in names
            for window, (start, end) in enumerate(windows)
            for variant, sentence in policy.variants.items()
        }
        ids: dict[str, dict[tuple[int, str], list[int]]] = {name: {} for name in names}
        limit = self.engine.context_length
        for key, prompt in zip(turns, self.chat.encode(list(turns.values())), strict=True):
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
        return self.chat.answer_tokens(sample, spellings)

    def trace(
        self, policy: Policy, text: str, date: dt.date | None
    ) -> dict[tuple[str, int, str], dict[str, list[int]]]:
        """What anyone needs to check each reading with plain transformers."""
        prompts, sides = self.prompts(policy, text, date), AnswerTokens.of(policy.options).sides
        ids = np.array(prompts.answer_ids)
        answers = {"positive_ids": ids[sides > 0].tolist(), "negative_ids": ids[sides < 0].tolist()}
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
            model = self.provenance.model_digest, self.provenance.precision
            digest = hashlib.sha256(repr((model, prompts.answer_ids, shape)).encode())
            for ids in readings.values():
                digest.update(np.asarray(ids, dtype="<u4").tobytes())
            found[name] = digest.digest()
        return found

    def read(
        self, prompts: NotePrompts, known: Mapping[str, list[Trajectory]]
    ) -> dict[str, list[Trajectory]]:
        """One forward pass for each window, over the questions that are not known already."""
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
            seen = self.engine.read(list(wanted.values()), prompts.answer_ids)
            if not (np.isfinite(seen.logits).all() and np.isfinite(seen.other_logits).all()):
                raise ModelError("the model's logits overflowed; use bfloat16 or float32")
            for row, (name, variant) in enumerate(wanted):
                scores = {"other_logit": float(seen.other_logits[row])}
                top = int(seen.top_tokens[row])
                found[name].append(Trajectory(variant, window, seen.logits[row], top, scores))
        return found
