"""Attention over a prompt tree: each token sees its own path and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from .errors import CannotShareError
from .tree import PromptTree

TREE_ATTENTION = "chartlens_tree"
BLOCK_ROWS = 512  # bounds the size of a mask, however large the tree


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
    if "tree_plan" not in options:
        raise CannotShareError("its layers do not pass arguments on to attention")
    if options.get("softcap") is not None or options.get("s_aux") is not None:
        raise CannotShareError("its attention has a soft cap or sinks")
    if "sliding_window" not in options and getattr(module.config, "sliding_window", None):
        raise CannotShareError("its layers do not state their sliding window")
    groups = query.shape[1] // key.shape[1]
    key, value = key.repeat_interleave(groups, dim=1), value.repeat_interleave(groups, dim=1)
    plan, window = options["tree_plan"], options.get("sliding_window")
    if plan.observe:
        plan.observe(query[0], key[0], scaling or query.shape[-1] ** -0.5, window)
    outputs = [
        scaled_dot_product_attention(
            query[:, :, block.rows],
            key[:, :, block.keys],
            value[:, :, block.keys],
            attn_mask=block.mask,
            is_causal=block.mask is None,
            scale=scaling,
        ).transpose(1, 2)
        for block in plan.blocks(window)
    ]
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(TREE_ATTENTION, tree_attention)
