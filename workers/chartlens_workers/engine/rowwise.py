"""The blocks' feed-forward parts treat each token by itself, so they can take fewer at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

Forward = Callable[[torch.Tensor], torch.Tensor]
CPU_VALUES = 2**20  # of a chunk's input: as fast as more, and it bounds the widest activations


@contextmanager
def lean_feed_forward(blocks: Sequence[Any], leaves: torch.Tensor) -> Iterator[None]:
    """The last block computes only the `leaves`. On a CPU, the others work in chunks."""
    ways: list[Any] = [_in_chunks if leaves.is_cpu else None] * (len(blocks) - 1)
    changed = [
        (block.mlp, way)
        for block, way in zip(blocks, [*ways, partial(_only_at, leaves)], strict=True)
        if way and hasattr(block, "mlp")
    ]
    for mlp, way in changed:
        mlp.forward = partial(way, mlp.forward)
    try:
        yield
    finally:
        for mlp, _ in changed:
            del mlp.forward


def _in_chunks(forward: Forward, hidden: torch.Tensor) -> torch.Tensor:
    if (count := -(-hidden.numel() // CPU_VALUES)) == 1:
        return forward(hidden)
    return torch.cat([forward(chunk) for chunk in hidden.tensor_split(count, dim=1)], dim=1)


def _only_at(rows: torch.Tensor, forward: Forward, hidden: torch.Tensor) -> torch.Tensor:
    output = torch.zeros_like(hidden)
    output[:, rows] = forward(hidden[:, rows])
    return output
