"""Where in its prompt a run of tokens looks, from the queries and keys of the same pass."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from .attention import Block, TreePlan
from .tree import PromptTree

DEPTHS = (1 / 3, 5 / 6)  # earlier layers attend by position, and later ones hardly by content
ROWS = 128


class Gaze:
    """Attention summed over those layers, every head, and each prompt's chosen positions."""

    def __init__(
        self, tree: PromptTree, plan: TreePlan, positions: Mapping[int, range], layers: int
    ) -> None:
        self._plan, device = plan, plan.positions.device
        self._paths = {prompt: tree.path(prompt) for prompt in positions}
        nodes = [self._paths[prompt][own] for prompt, own in positions.items()]
        owners = np.repeat(np.arange(len(nodes)), [len(own) for own in nodes])
        self._rows = torch.from_numpy(np.concatenate(nodes)).to(device).split(ROWS)
        self._owners = torch.from_numpy(owners).to(device).split(ROWS)
        self._sums = torch.zeros(len(nodes), len(tree.tokens), device=device)
        self._blocks: dict[int | None, list[Block]] = {}
        self._wanted = iter(DEPTHS[0] <= layer / layers < DEPTHS[1] for layer in range(layers))

    def observe(
        self, query: torch.Tensor, key: torch.Tensor, scaling: float, window: int | None
    ) -> None:
        """Called by each layer in turn, with head x node x width."""
        if not next(self._wanted):
            return
        if window not in self._blocks:
            self._blocks[window] = [self._plan.masked(rows, window) for rows in self._rows]
        for block, owners in zip(self._blocks[window], self._owners, strict=True):
            scores = (query[:, block.rows] * scaling @ key[:, block.keys].mT).float()
            assert block.mask is not None
            weights = (scores + block.mask).softmax(dim=-1).sum(dim=0)
            self._sums[:, block.keys] = self._sums[:, block.keys].index_add(0, owners, weights)

    def by_prompt(self) -> dict[int, NDArray[np.float32]]:
        """One number for each of a prompt's tokens."""
        sums = self._sums.cpu().numpy()
        return {prompt: sums[at, path] for at, (prompt, path) in enumerate(self._paths.items())}
