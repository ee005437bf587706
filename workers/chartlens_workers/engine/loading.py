"""A local model folder onto this machine's best device."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from .chat import ChatEncoder
from .engine import Engine
from .errors import ModelError
from .files import folder_digest
from .float8 import Float8Linear, has_float8
from .int8 import has_int8, quantise
from .linear import has_bfloat16, replace_projections, tune_for_cpu
from .memory import reuse_freed_memory

DTYPES = {
    "float32": torch.float32,
    "bfloat16": torch.bfloat16,
    "float16": torch.float16,
    "int8": "auto",  # loaded as stored, then quantised
    "float8": torch.bfloat16,
}
OFFLINE = {"local_files_only": True, "trust_remote_code": False}


class LocalModel:
    """Reads only `folder`: safetensors, no remote code, no network. Weights load on first use."""

    def __init__(
        self, folder: Path, precision: str = "auto", warn: Callable[[str], object] = warnings.warn
    ) -> None:
        self._folder, self._warn = folder, warn
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.precision = native_precision(self.device) if precision == "auto" else precision
        if self.precision not in DTYPES:
            raise ModelError(f"unknown dtype {precision!r}; use auto, {', '.join(DTYPES)}")
        if self.precision == "int8" and not (self.device == "cpu" and has_int8()):
            raise ModelError("int8 runs only on a CPU with AVX-512 VNNI; use another dtype")
        if self.precision == "float8" and not has_float8():
            raise ModelError("float8 runs only on a GPU of compute capability 8.9 or later")
        if not any(folder.glob("*.safetensors")):
            raise ModelError(f"{folder} holds no .safetensors weights")
        transformers.logging.disable_progress_bar()
        self._digest = ThreadPoolExecutor(1).submit(folder_digest, folder)
        self.chat = ChatEncoder(self._load(transformers.AutoTokenizer))
        config = self._load(transformers.AutoConfig).get_text_config()
        self.context_length: int | None = getattr(config, "max_position_embeddings", None)

    @property
    def digest(self) -> str:
        return self._digest.result()

    @cached_property
    def engine(self) -> Engine:
        model, report = self._load(
            transformers.AutoModelForCausalLM,
            dtype=DTYPES[self.precision],
            use_safetensors=True,
            output_loading_info=True,
        )
        if missing := report["missing_keys"]:  # transformers would fill them with random numbers
            raise ModelError(f"{self._folder} lacks weights, such as {min(missing)}")
        if self.precision == "float8":
            replace_projections(model, Float8Linear)
        if self.device == "cpu":
            if self.precision == "int8":
                quantise(model)
            tune_for_cpu(model, self.precision)
            reuse_freed_memory()
        engine = Engine(model.to(self.device), self.precision)
        if reason := engine.plain_reason:
            self._warn(f"Prompts are read one by one, slowly and without evidence: {reason}.")
        return engine

    def _load(self, kind: Any, **options: Any) -> Any:
        try:
            return kind.from_pretrained(self._folder, **options, **OFFLINE)
        except Exception as error:  # each file format has its own error type
            raise ModelError(f"cannot load the model in {self._folder}: {error}") from error


def native_precision(device: str) -> str:
    """The fastest that the hardware computes in; emulated, a precision is slower than float32."""
    if device == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return "int8" if has_int8() else "bfloat16" if has_bfloat16() else "float32"


def gpu_report() -> str:
    if torch.cuda.is_available():
        free, total = torch.cuda.mem_get_info()
        return f"{torch.cuda.get_device_name()}, {free / 1e9:.0f} of {total / 1e9:.0f} GB free"
    if Path("/dev/nvidia0").exists():
        raise ModelError("there is a GPU, but torch cannot use it; install torch's CUDA build")
    return "none; the model runs on the CPU"
