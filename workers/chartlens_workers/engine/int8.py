"""Projections in 8-bit integers on a CPU, about four times as fast as float32.

A few channels of a language model's activations dwarf the rest, and would take all 8 bits.
Inputs and weights are therefore both turned by the same Hadamard blocks, which spreads those
channels and leaves the product unchanged. That needs no sample data.
"""

import math
from functools import cache, lru_cache
from typing import Any

import torch

from .linear import replace_projections

BLOCK = 64  # larger blocks cost more and hardly lower the error
ZERO = 128  # oneDNN's fast kernels take unsigned inputs


class Int8Linear(torch.nn.Module):
    """One scale for each output channel and one for each token, so tokens stay independent."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        weight, scales = _scaled(linear.weight.detach().float())
        self._weight = torch.ops.onednn.qlinear_prepack(weight.round_().to(torch.int8), None)
        self._scales = scales.flatten()
        self._zeros = torch.zeros(len(scales), dtype=torch.int64)
        self.bias = linear.bias

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        rows, scales = _unsigned(input)
        output = self.product(rows).mul_(scales)
        return output if self.bias is None else output.add_(self.bias)

    def product(self, rows: torch.Tensor) -> torch.Tensor:
        weight = self._weight, self._scales, self._zeros
        output: torch.Tensor = torch.ops.onednn.qlinear_pointwise(
            rows,
            *(1.0, ZERO, *weight, None, 1.0, 0, torch.float32, "none", [], ""),
        )
        return output


def has_int8() -> bool:
    """Without VNNI, oneDNN sums 8-bit products in 16 bits, where they can saturate."""
    return torch.cpu._is_vnni_supported()


def quantise(model: Any) -> None:
    """The blocks' projections become int8. All else, the head included, becomes float32."""
    replace_projections(model, Int8Linear)
    model.float()


@lru_cache(maxsize=1)  # by identity: queries, keys and values have one input, as do gate and up
def _unsigned(input: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    rows, scales = _scaled(input)
    return rows.add_(ZERO + 0.5).to(torch.uint8), scales


def _scaled(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The turned rows, each stretched to a largest size of 127, and what undoes the stretch."""
    size = math.gcd(rows.shape[-1], BLOCK)
    turned = (rows.reshape(-1, size) @ _hadamard(size)).view(rows.shape)
    largest = torch.maximum(turned.amax(-1, keepdim=True), -turned.amin(-1, keepdim=True))
    scales = largest.clamp_(min=1e-20) / 127
    return turned.mul_(1 / scales), scales


@cache
def _hadamard(size: int) -> torch.Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
