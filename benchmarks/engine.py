"""The prompt tree against plain transformers on this machine's best device: parity, then speed.

    PYTHONPATH=workers python -m benchmarks.engine [MODEL_FOLDER [DTYPE]]

Needs only torch, transformers and numpy. Without a folder it times random weights in the shape of
Llama 3.1 8B, which takes a GPU.
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers

from chartlens_workers.engine.engine import Engine
from chartlens_workers.engine.loading import LocalModel
from tests.models import ARCHITECTURES, plain_logits, tiny_model

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ANSWERS = [5, 17]


def prompts(trunk, questions):
    """One note's prompts: each question plain, and after each of the probe's two sentences."""
    random = np.random.default_rng(0)
    start, male, female, ask, *phrases = (
        random.integers(3, 200, size).tolist() for size in (trunk, 5, 5, 8, *[14] * questions)
    )
    return [start + sex + ask + phrase for sex in ([], male, female) for phrase in phrases]


def check_parity():
    for kind in ARCHITECTURES:
        engine, plain, batch = (
            Engine(tiny_model(kind).to(DEVICE)),
            tiny_model(kind),
            prompts(600, 4),
        )
        expected = [plain_logits(plain, prompt, ANSWERS) for prompt in batch]
        error = np.abs(engine.read(batch, ANSWERS).logits - expected).max()
        print(f"{kind:8} on {DEVICE}, float32: largest error {error:.1e}")
        assert engine.plain_reason is None and error < 1e-3


def llama_8b():
    config = transformers.LlamaConfig(
        vocab_size=128256, intermediate_size=14336, num_key_value_heads=8
    )
    with torch.device(DEVICE):
        return Engine(transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16))


def main():
    check_parity()
    folder, *precision = sys.argv[1:] or [None]
    engine = LocalModel(Path(folder), *precision).engine if folder else llama_8b()
    batch = prompts(700, 16)

    def report(path, **options):
        read = partial(engine.read, batch, ANSWERS, **options)
        seconds = min(timeit.repeat(read, number=1, repeat=1 if engine.plain_reason else 3))
        print(f"{path}: {seconds:.2f} s for a note's {len(batch)} prompts")

    assert engine.plain_reason is None
    report("prompt tree")
    report("with evidence", gazing={at: range(len(batch[at]))[-14:] for at in range(16)})
    engine.plain_reason = "timed for comparison"
    engine.model.set_attn_implementation("sdpa")
    report("one prompt at a time")


if __name__ == "__main__":
    main()
