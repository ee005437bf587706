"""How much a forward pass may hold, and the C allocator's settings for one on the CPU."""

import ctypes
import platform
from typing import Any

import torch

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from glibc's malloc.h
GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
KEPT_BYTES = 1 << 30
CPU_TOKENS, MOST_TOKENS = 6000, 16_384
WIDTHS = 32  # a token's activations at their largest, in hidden sizes


def pass_tokens(model: Any) -> int:
    """On a GPU, as many as fit into half of what the weights have left."""
    if model.device.type != "cuda":
        return CPU_TOKENS
    free, _ = torch.cuda.mem_get_info(model.device)
    each: int = WIDTHS * model.config.get_text_config().hidden_size * model.dtype.itemsize
    return min(MOST_TOKENS, free // 2 // each)


def is_out_of_memory(error: Exception) -> bool:
    """The CPU's allocator has no error type of its own."""
    typed = isinstance(error, torch.OutOfMemoryError | MemoryError)
    return typed or "can't allocate memory" in str(error)


def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which zeroes it again for the next one."""
    if GLIBC:
        GLIBC.malloc_trim(0)  # what loading has left
        GLIBC.mallopt(M_MMAP_MAX, 0)
        GLIBC.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
