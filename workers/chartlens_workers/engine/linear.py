"""The blocks' projections, and kernels for them on a CPU, where torch's are not the fastest."""

from collections.abc import Callable
from typing import Any

import torch

# Other layers, such as routers and state-space ones, read their own weights and stay as they are.
PROJECTIONS = {
    f"{name}_proj" for name in ("q", "k", "v", "qkv", "o", "gate", "up", "gate_up", "down")
}


class OneDnnLinear(torch.nn.Linear):
    """float32 on oneDNN: torch's default BLAS runs at half its speed on AMD processors."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return _project(input, self.weight, self.bias)


class WidenedLinear(torch.nn.Linear):
    """bfloat16 without its instructions. Hardware too sums in float32 and rounds once."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        bias = None if self.bias is None else self.bias.float()
        return _project(input.float(), self.weight.float(), bias).to(input.dtype)


def replace_projections(model: Any, made: Callable[[torch.nn.Linear], torch.nn.Module]) -> None:
    for parent in list(model.get_decoder().modules()):
        for name, child in parent.named_children():
            if name in PROJECTIONS and type(child) is torch.nn.Linear:
                setattr(parent, name, made(child))


def has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def tune_for_cpu(model: torch.nn.Module, precision: str) -> None:
    if not torch.backends.mkldnn.is_available():
        return
    faster: type[torch.nn.Linear]
    if precision in ("float32", "int8"):
        faster = OneDnnLinear
    elif precision == "bfloat16" and not has_bfloat16():
        faster = WidenedLinear
    else:
        return
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = faster


def _project(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    output: torch.Tensor = torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    return output
