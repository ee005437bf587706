"""A local model folder onto this machine's best device, and the digest that names it."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from .chat import ChatEncoder
from .engine import Engine
from .errors import ModelError
from .linear import has_bfloat16, tune_for_cpu

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# The files that decide an answer. Sampling settings do not: nothing is sampled.
MODEL_FILES = (
    "*.safetensors",
    "model.safetensors.index.json",
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)


@dataclass(frozen=True)
class LoadedModel:
    engine: Engine
    chat: ChatEncoder
    digest: str
    precision: str
    device: str


def load_model(folder: Path, precision: str = "auto") -> LoadedModel:
    """Reads only `folder`: safetensors, no remote code, no network."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if precision == "auto":
        precision = native_precision(device)
    if precision not in DTYPES:
        raise ModelError(f"unknown dtype {precision!r}; use auto, {', '.join(DTYPES)}")
    if not any(folder.glob("*.safetensors")):
        raise ModelError(f"{folder} holds no .safetensors weights")
    transformers.logging.disable_progress_bar()
    offline = {"local_files_only": True, "trust_remote_code": False}
    with ThreadPoolExecutor(1) as background:
        digest = background.submit(folder_digest, folder)
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **offline)
            loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=DTYPES[precision],
                use_safetensors=True,
                output_loading_info=True,
                **offline,
            )
        except Exception as error:  # each file format has its own error type
            raise ModelError(f"cannot load the model in {folder}: {error}") from error
        model, report = loaded
        if report["missing_keys"]:  # transformers would fill them with random numbers
            raise ModelError(f"{folder} lacks weights, such as {min(report['missing_keys'])}")
        if device == "cpu":
            tune_for_cpu(model, precision)
        engine = Engine(model.to(device))
        return LoadedModel(engine, ChatEncoder(tokenizer), digest.result(), precision, device)


def native_precision(device: str) -> str:
    """bfloat16 where the hardware computes in it; emulated, it is slower than float32."""
    if device == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return "bfloat16" if has_bfloat16() else "float32"


def folder_digest(folder: Path) -> str:
    """SHA-256 of the lines that `sha256sum` prints for the model's files, in name order."""
    listing = hashlib.sha256()
    for path in sorted({path for pattern in MODEL_FILES for path in folder.glob(pattern)}):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        listing.update(f"{digest}  {path.name}\n".encode())
    return listing.hexdigest()
