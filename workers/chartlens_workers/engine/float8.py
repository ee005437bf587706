"""Projections in 8-bit floats, for a GPU that multiplies them. All else stays in bfloat16."""

import torch

FORMAT = torch.float8_e4m3fn


class Float8Linear(torch.nn.Module):
    """One scale for each output channel and one for each token, so tokens stay independent."""

    weight: torch.Tensor
    scales: torch.Tensor

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        weight, scales = _scaled(linear.weight.detach())
        self.register_buffer("weight", weight)
        self.register_buffer("scales", scales.view(1, -1))
        self.bias = linear.bias

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        rows, scales = _scaled(input.flatten(0, -2))
        output = torch._scaled_mm(rows, self.weight.T, scales, self.scales, out_dtype=input.dtype)
        output = output.view(*input.shape[:-1], -1)
        return output if self.bias is None else output + self.bias


def has_float8() -> bool:
    return torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 9)


def _scaled(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    largest = torch.finfo(FORMAT).max
    scales = rows.abs().amax(-1, keepdim=True).float().clamp(min=1e-20) / largest
    return (rows / scales).clamp(-largest, largest).to(FORMAT), scales
