"""One forward pass over a prompt tree, checked at load against the model's plain pass."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .attention import TREE_ATTENTION, TreePlan
from .errors import CannotShareError, ModelError
from .gaze import Gaze
from .lens import Lens, Nudge, Projection
from .tree import build_tree

Prompts = Sequence[Sequence[int]]

SHAREABLE_LAYERS = {"full_attention", "sliding_attention"}
# Root-mean-square error that the self-check allows, as a share of the logits' own size.
TOLERANCE = {"float32": 1e-3, "float16": 2e-2, "bfloat16": 8e-2, "int8": 8e-2}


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
        self.plain_reason = self._self_check()

    @torch.inference_mode()
    def read(
        self,
        prompts: Prompts,
        answer_ids: Sequence[int],
        nudges: Sequence[Nudge | None] = (),
        keep_states: bool = False,
        gazing: Mapping[int, range] | None = None,
    ) -> Projection:
        """Every layer's logits for `answer_ids` at the end of each prompt. `gazing` names, by
        prompt, the positions whose attention is wanted; the plain path gives none."""
        if self.plain_reason:
            states, attention = self._plain(prompts, nudges)[0], dict[int, Any]()
        else:
            states, attention = self._shared(prompts, nudges, gazing)
        seen = replace(self.lens.project(states, answer_ids), attention=attention)
        return replace(seen, states=states.float().cpu().numpy()) if keep_states else seen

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
        nudges: Sequence[Nudge | None] = (),
        gazing: Mapping[int, range] | None = None,
    ) -> tuple[torch.Tensor, dict[int, Any]]:
        tree = build_tree(prompts, own_leaves=any(nudges))
        device = self.model.device
        plan = TreePlan(tree, device, self.model.dtype)
        gaze = Gaze(tree, plan, gazing, self.lens.layers) if gazing else None
        plan.observe = gaze.observe if gaze else None
        with self.lens.watch(torch.from_numpy(tree.leaves).to(device), nudges) as states:
            self.model.get_decoder()(
                input_ids=torch.from_numpy(tree.tokens).to(device)[None],
                position_ids=plan.positions[None],
                use_cache=False,
                tree_plan=plan,
            )
        plan.observe = None  # the two refer to each other, and hold large masks
        return torch.stack(states, dim=1), gaze.by_prompt() if gaze else {}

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
            shared = self.lens.project(self._shared(prompts)[0], answer_ids)
            if self._agree(shared.logits, expected):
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
