"""Attention over a prompt tree: each token sees its own path and nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch.nn.functional import pad, scaled_dot_product_attention
from transformers import AttentionInterface

from .errors import CannotShareError
from .tree import PromptTree

TREE_ATTENTION = "chartlens_tree"
BLOCK_ROWS = 512  # bounds the size of a mask, however large the tree

Past = Sequence[tuple[torch.Tensor, torch.Tensor]]  # each layer's keys and values for a prefix


@dataclass(frozen=True)
class Block:
    """A run of query rows and the keys that any of them sees. No mask means plain causal."""

    rows: slice | torch.Tensor
    keys: slice | torch.Tensor
    mask: torch.Tensor | None


class TreePlan:
    """A tree's blocks, worked out once per sliding-window size and used by every layer."""

    def __init__(self, tree: PromptTree, device: torch.device, dtype: torch.dtype) -> None:
        self.positions = torch.from_numpy(tree.positions).to(device)
        self.leaves = torch.from_numpy(tree.leaves).to(device)
        self._ends = torch.from_numpy(tree.ends).to(device)
        self._trunk = tree.trunk
        self._dtype = dtype
        self._blocks: dict[int | None, list[Block]] = {}
        self.observe: Callable[[torch.Tensor, torch.Tensor, float, int | None], None] | None = None

    def blocks(self, window: int | None) -> list[Block]:
        if window not in self._blocks:
            size = len(self.positions)
            causal = min(self._trunk, window or size)
            self._blocks[window] = [Block(slice(causal), slice(causal), None)] + [
                self.masked(slice(start, min(start + BLOCK_ROWS, size)), window)
                for start in range(causal, size, BLOCK_ROWS)
            ]
        return self._blocks[window]

    def masked(self, nodes: slice | torch.Tensor, window: int | None) -> Block:
        stop = nodes.stop if isinstance(nodes, slice) else int(nodes.max()) + 1
        keys = torch.arange(stop, device=self.positions.device)
        rows = keys[nodes, None]
        visible = (keys <= rows) & (rows < self._ends[:stop])
        if window:
            visible &= self.positions[rows] - self.positions[:stop] < window
        keys = keys[visible.any(dim=0)]
        mask = torch.where(visible[:, keys], 0.0, -torch.inf).to(self._dtype)
        return Block(nodes, slice(stop) if len(keys) == stop else keys, mask)


class Forest:
    """Several trees in one forward pass. All begin with the `past`, whose tokens the pass leaves
    out. The layers call `attend` in turn."""

    def __init__(self, plans: Sequence[TreePlan], layers: int, past: Past = ()) -> None:
        self.plans, self._past, self._layers, self._layer = plans, past, layers, 0
        self.skipped = past[0][0].shape[2] if past else 0
        self._sizes = [len(plan.positions) - self.skipped for plan in plans]
        starts = accumulate(self._sizes, initial=-self.skipped)
        self.leaves = torch.cat([plan.leaves + next(starts) for plan in plans])
        self.positions = torch.cat([plan.positions[self.skipped :] for plan in plans])
        self.kept: list[tuple[torch.Tensor, torch.Tensor]] | None = None  # a list collects a past

    def attend(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scaling: float,
        window: int | None,
    ) -> torch.Tensor:
        if self.kept is not None:
            self.kept.append((key, value))
        parts = zip(*(x.split(self._sizes, dim=2) for x in (query, key, value)), strict=True)
        outputs = [
            self._of_tree(plan, q, k, v, scaling, window)
            for plan, (q, k, v) in zip(self.plans, parts, strict=True)
        ]
        self._layer += 1
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1)

    def _of_tree(
        self,
        plan: TreePlan,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        scaling: float,
        window: int | None,
    ) -> torch.Tensor:
        if self._past:
            keys, values = self._past[self._layer]
            key = torch.cat([keys, key], dim=2)
            value = torch.cat([values, value], dim=2)
            query = pad(query, (0, 0, self.skipped, 0))  # the causal kernel wants a square
        _, heads, size, _ = query.shape
        key, value = (x.repeat_interleave(heads // x.shape[1], dim=1) for x in (key, value))
        if plan.observe:
            plan.observe(query[0], key[0], scaling, window)
        last = self._layer == self._layers - 1  # nothing reads its output, but at the leaves
        output = (query.new_zeros if last else query.new_empty)(1, size, heads, value.shape[-1])
        for block in [plan.masked(plan.leaves, window)] if last else plan.blocks(window):
            output[:, block.rows] = scaled_dot_product_attention(
                query[:, :, block.rows],
                key[:, :, block.keys],
                value[:, :, block.keys],
                attn_mask=block.mask,
                is_causal=block.mask is None,
                scale=scaling,
            ).transpose(1, 2)
        return output[:, self.skipped :]


def tree_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    scaling: float | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """transformers builds no mask for a registered function, so sliding windows are done here."""
    if "forest" not in options:
        raise CannotShareError("its layers do not pass arguments on to attention")
    if options.get("softcap") is not None or options.get("s_aux") is not None:
        raise CannotShareError("its attention has a soft cap or sinks")
    if "sliding_window" not in options and getattr(module.config, "sliding_window", None):
        raise CannotShareError("its layers do not state their sliding window")
    scaling = scaling or query.shape[-1] ** -0.5
    return options["forest"].attend(query, key, value, scaling, options.get("sliding_window")), None


AttentionInterface.register(TREE_ATTENTION, tree_attention)
