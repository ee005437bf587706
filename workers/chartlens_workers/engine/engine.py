"""One forward pass over a prompt tree, checked at load against the model's plain pass."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch

from .attention import TREE_ATTENTION, Forest, Past, TreePlan
from .errors import CannotShareError, ModelError
from .gaze import Gaze
from .lens import Lens, Nudge, Projection
from .memory import is_out_of_memory, pass_tokens
from .rowwise import lean_feed_forward
from .tree import PromptTree, build_tree, plan_passes

T = TypeVar("T")
Prompts = Sequence[Sequence[int]]

PREAMBLES = 8  # how many policies' keys and values are kept
SHAREABLE_LAYERS = {"full_attention", "sliding_attention"}
# Root-mean-square error that the self-check allows, as a share of the logits' own size.
TOLERANCE = {"float32": 1e-3, "float16": 2e-2, "bfloat16": 8e-2, "int8": 8e-2, "float8": 0.25}


class Engine:
    """`plain_reason` says why prompts are read one by one; it is None on the fast path."""

    def __init__(self, model: Any, precision: str = "float32") -> None:
        self._tolerance = TOLERANCE[precision]
        self.model = model.eval()
        self.lens = Lens(model)
        self._config = model.config.get_text_config()
        if getattr(self._config, "attn_logit_softcapping", None):
            model.set_attn_implementation("eager")  # the default kernel ignores the cap
        self._own_attention = model.config._attn_implementation
        self._past = lru_cache(PREAMBLES)(self._keys_and_values)
        self.budget = pass_tokens(model)
        self.plain_reason = self._self_check()

    @torch.inference_mode()
    def read(
        self,
        prompts: Prompts,
        answer_ids: Sequence[int],
        nudges: Sequence[Nudge | None] = (),
        keep_states: bool = False,
        gazing: Mapping[int, range] | None = None,
        texts: Sequence[Hashable] = (),
        preamble: tuple[int, ...] = (),
    ) -> Projection:
        """Every layer's logits for `answer_ids` at the end of each prompt. `gazing` names, by
        prompt, the positions whose attention is wanted; the plain path gives none. `texts` say
        which prompts are about one note. A `preamble` that all begin with is computed once, and
        kept for later calls."""
        nudges = nudges or [None] * len(prompts)
        if not all(tuple(prompt[:-1][: len(preamble)]) == preamble for prompt in prompts):
            preamble = ()
        waiting = plan_passes(prompts, texts or [None] * len(prompts), self.budget)
        order, parts, attention = list[int](), [], dict[int, Any]()
        while waiting:
            trees = waiting.pop(0)
            rows = [at for tree in trees for at in tree]
            try:
                if self.plain_reason:
                    states, _ = self._plain([prompts[i] for i in rows], [nudges[i] for i in rows])
                else:
                    states, seen = self._shared(prompts, trees, nudges, gazing or {}, preamble)
                    attention |= seen
                parts.append(self.lens.project(states, answer_ids, keep_states))
                order += rows
            except (RuntimeError, MemoryError) as error:
                if len(rows) == 1 or not is_out_of_memory(error):
                    raise
                waiting[:0] = _halves(trees) if trees[1:] else [[half] for half in _halves(rows)]
        return replace(Projection.joined(parts, np.argsort(order)), attention=attention)

    @contextmanager
    def own_attention(self) -> Iterator[None]:
        """For passes that are not over a tree, such as generation."""
        current = self.model.config._attn_implementation
        self.model.set_attn_implementation(self._own_attention)
        try:
            yield
        finally:
            self.model.set_attn_implementation(current)

    def _shared(
        self,
        prompts: Prompts,
        groups: Sequence[Sequence[int]],
        nudges: Sequence[Nudge | None],
        gazing: Mapping[int, range],
        preamble: tuple[int, ...] = (),
    ) -> tuple[torch.Tensor, dict[int, Any]]:
        """One pass, with a tree for each group of prompt numbers."""
        trees = [build_tree([prompts[at] for at in group], any(nudges)) for group in groups]
        forest = self._forest(trees, self._past(preamble) if preamble else ())
        gazes = []
        for group, tree, plan in zip(groups, trees, forest.plans, strict=True):
            if wanted := {row: gazing[at] for row, at in enumerate(group) if at in gazing}:
                gazes.append((group, gaze := Gaze(tree, plan, wanted, self.lens.layers)))
                plan.observe = gaze.observe
        try:
            states = self._forward(trees, forest, [nudges[at] for own in groups for at in own])
        finally:
            for plan in forest.plans:
                plan.observe = None  # the two refer to each other, and hold large masks
        return states, {
            group[row]: seen for group, gaze in gazes for row, seen in gaze.by_prompt().items()
        }

    def _keys_and_values(self, preamble: tuple[int, ...]) -> Past:
        trees = [build_tree([preamble])]
        forest = self._forest(trees)
        forest.kept = []
        self._forward(trees, forest)
        return forest.kept

    def _forest(self, trees: Sequence[PromptTree], past: Past = ()) -> Forest:
        plans = [TreePlan(tree, self.model.device, self.model.dtype) for tree in trees]
        return Forest(plans, self.lens.layers, past)

    def _forward(
        self, trees: Sequence[PromptTree], forest: Forest, nudges: Sequence[Nudge | None] = ()
    ) -> torch.Tensor:
        tokens = np.concatenate([tree.tokens[forest.skipped :] for tree in trees])
        with (
            lean_feed_forward(self.lens.blocks, forest.leaves),
            self.lens.watch(forest.leaves, nudges) as states,
        ):
            self.model.get_decoder()(
                input_ids=torch.from_numpy(tokens).to(self.model.device)[None],
                position_ids=forest.positions[None],
                use_cache=False,
                forest=forest,
            )
        return torch.stack(states, dim=1)

    def _plain(
        self, prompts: Prompts, nudges: Sequence[Nudge | None] = ()
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each prompt by itself: its blocks' states, and the model's real logits."""
        stacks, logits = [], []
        last = torch.tensor([-1], device=self.model.device)
        for at, prompt in enumerate(prompts):
            ids = torch.tensor([prompt], device=last.device)
            with self.lens.watch(last, nudges[at : at + 1]) as states:
                logits.append(self.model(ids, use_cache=False, logits_to_keep=1).logits[:, -1])
            stacks.append(torch.stack(states, dim=1))
        return torch.cat(stacks), torch.cat(logits)

    @torch.inference_mode()
    def _self_check(self) -> str | None:
        ids = np.random.default_rng(0).integers(min(self._config.vocab_size, 5000), size=64)
        trunk, answer_ids = ids[:8].tolist(), ids[32:].tolist()
        # Equal endings after unequal branches: a wrong mask or position changes their logits.
        prompts = [[*trunk, *ids[a:b].tolist(), trunk[-1]] for a, b in [(8, 20), (8, 10), (20, 23)]]
        states, real = self._plain(prompts)
        expected = self.lens.project(states, answer_ids).logits
        if not self._agree(expected[:, -1], real[:, answer_ids].float().cpu().numpy()):
            raise ModelError("the logit lens does not reproduce this model's own logits")

        unshareable = set(getattr(self._config, "layer_types", None) or ()) - SHAREABLE_LAYERS
        if unshareable:
            return f"its {', '.join(sorted(unshareable))} layers cannot share a prefix"
        try:
            self.model.set_attn_implementation(TREE_ATTENTION)
            states, _ = self._shared(prompts, [[0, 1], [2]], [None] * 3, {}, tuple(trunk[:4]))
            if self._agree(self.lens.project(states, answer_ids).logits, expected):
                return None
            reason = "the prompt tree does not agree with a plain forward pass"
        except (CannotShareError, TypeError, ValueError) as error:
            reason = f"it cannot share a prefix: {error}"
        self.model.set_attn_implementation(self._own_attention)
        return reason

    def _agree(self, found: np.ndarray, expected: np.ndarray) -> bool:
        errors = np.linalg.norm((found - expected).reshape(len(found), -1), axis=1)
        sizes = np.linalg.norm(expected.reshape(len(found), -1), axis=1)
        return bool((errors <= self._tolerance * sizes).all())


def _halves(items: list[T]) -> list[list[T]]:
    return [items[: len(items) // 2], items[len(items) // 2 :]]
