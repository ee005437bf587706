"""Prompts merged into a token tree, so that a shared prefix is computed once."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
    """With `own_leaves`, no prompt's last token is on another prompt's path."""
    tokens, positions = [], []
    ends = np.empty(sum(map(len, prompts)), dtype=np.int64)
    leaves = np.empty(len(prompts), dtype=np.int64)
    path = np.empty(0, dtype=np.int64)
    size = 0
    for index, prompt, shared in _in_order(prompts, -1 if own_leaves else None):
        added = len(prompt) - shared
        tokens.append(prompt[shared:])
        positions.append(np.arange(shared, len(prompt)))
        path = np.concatenate([path[:shared], np.arange(size, size + added)])
        size += added
        ends[path] = size
        leaves[index] = path[-1]
    return PromptTree(np.concatenate(tokens), np.concatenate(positions), ends[:size], leaves)


def plan_passes(
    prompts: Sequence[Sequence[int]], texts: Sequence[Hashable], budget: int
) -> list[list[list[int]]]:
    """Pass x tree x prompt number. Only prompts about one text share a tree, so a note's trees
    are the same whatever is read beside it."""
    by_text: dict[Hashable, list[int]] = {}
    for index, text in enumerate(texts):
        by_text.setdefault(text, []).append(index)
    passes: list[list[list[int]]] = []
    room = 0
    for own in by_text.values():
        for tree, size in _split([prompts[index] for index in own], budget):
            if size > room:
                passes.append([])
                room = budget
            passes[-1].append([own[at] for at in tree])
            room -= size
    return passes


def shared_length(first: ArrayLike, second: ArrayLike) -> int:
    first = np.asarray(first)
    second = np.asarray(second)
    length = min(len(first), len(second))
    differing = np.flatnonzero(first[:length] != second[:length])
    return int(differing[0]) if len(differing) else length


def _split(prompts: Sequence[Sequence[int]], budget: int) -> Iterator[tuple[list[int], int]]:
    """Trees of at most `budget` tokens, with their sizes; or of twice the longest prompt, so that
    a long note is not computed again for every few questions."""
    budget = max(budget, 2 * max(map(len, prompts)))
    tree, size = list[int](), 0
    for index, prompt, shared in _in_order(prompts):
        if size + len(prompt) - shared > budget:
            yield tree, size
            tree, size = [], shared
        tree.append(index)
        size += len(prompt) - shared
    yield tree, size


def _in_order(
    prompts: Sequence[Sequence[int]], end: int | None = None
) -> Iterator[tuple[int, Ints, int]]:
    """Sorted, a prompt shares its longest prefix with the prompt before it. Gives that length."""
    arrays = [np.asarray(prompt, dtype=np.int64) for prompt in prompts]
    previous = np.empty(0, dtype=np.int64)
    for index in sorted(range(len(arrays)), key=lambda i: arrays[i].astype(">u4").tobytes()):
        yield index, arrays[index], shared_length(previous[:end], arrays[index][:end])
        previous = arrays[index]
