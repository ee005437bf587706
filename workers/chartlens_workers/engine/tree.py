"""Prompts merged into a token tree, so that a shared prefix is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class PromptTree:
    """Nodes in depth-first order: node j is on node i's path exactly when j <= i < ends[j]."""

    tokens: Ints
    positions: Ints
    ends: Ints
    leaves: Ints  # each prompt's last node, in the order that the prompts were given

    @property
    def trunk(self) -> int:
        """How many leading nodes form one unbranched path."""
        return int((self.positions == np.arange(len(self.positions))).sum())

    def path(self, prompt: int) -> Ints:
        """A prompt's nodes, by position."""
        leaf = self.leaves[prompt]
        return np.flatnonzero(self.ends[: leaf + 1] > leaf)


def build_tree(prompts: Sequence[Sequence[int]], own_leaves: bool = False) -> PromptTree:
    """In sorted order, a prompt shares its longest prefix with the prompt before it.
    With `own_leaves`, no prompt's last token is on another prompt's path."""
    tokens, positions = [], []
    ends = np.empty(sum(map(len, prompts)), dtype=np.int64)
    leaves = np.empty(len(prompts), dtype=np.int64)
    previous = path = np.empty(0, dtype=np.int64)
    size = 0
    for index in sorted(range(len(prompts)), key=lambda i: list(prompts[i])):
        prompt = np.asarray(prompts[index], dtype=np.int64)
        end = -1 if own_leaves else None
        shared = _shared_length(previous[:end], prompt[:end])
        added = len(prompt) - shared
        tokens.append(prompt[shared:])
        positions.append(np.arange(shared, len(prompt)))
        path = np.concatenate([path[:shared], np.arange(size, size + added)])
        size += added
        ends[path] = size
        leaves[index] = path[-1]
        previous = prompt
    return PromptTree(np.concatenate(tokens), np.concatenate(positions), ends[:size], leaves)


def split(prompts: Sequence[Sequence[int]], budget: int) -> list[list[int]]:
    """The prompts' numbers, in groups whose trees hold at most `budget` tokens; or twice the
    longest prompt, so that a long note is not computed again for every few questions."""
    budget = max(budget, 2 * max(map(len, prompts)))
    groups: list[list[int]] = []
    size, previous = budget + 1, np.empty(0, dtype=np.int64)
    for index in sorted(range(len(prompts)), key=lambda i: list(prompts[i])):
        prompt = np.asarray(prompts[index], dtype=np.int64)
        size += len(prompt) - _shared_length(previous, prompt)
        if size > budget:
            groups.append([])
            size = len(prompt)
        groups[-1].append(index)
        previous = prompt
    return groups


def _shared_length(first: Ints, second: Ints) -> int:
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    return int(differing[0]) if len(differing) else length
