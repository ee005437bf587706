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
from chartlens_workers.engine.float8 import Float8Linear, has_float8
from chartlens_workers.engine.linear import replace_projections
from chartlens_workers.engine.loading import LocalModel
from chartlens_workers.engine.tree import build_tree
from tests.models import ARCHITECTURES, plain_logits, tiny_model

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ANSWERS, PREAMBLE = [5, 17], tuple(range(100, 184))


def prompts(trunk, questions, note=0):
    """One note's prompts, in the default policy's shape: each question in three variants."""
    random = np.random.default_rng(note)
    start, male, female, ask, *phrases = (
        random.integers(3, 200, size).tolist() for size in (trunk, 5, 5, 8, *[12] * questions)
    )
    sexes = ([], male, female)
    return [[*PREAMBLE, *start, *sex, *ask, *phrase] for sex in sexes for phrase in phrases]


def check_parity():
    for kind in ARCHITECTURES:
        engine = Engine(tiny_model(kind).to(DEVICE))
        plain = tiny_model(kind)
        batch = prompts(600, 4)
        expected = [plain_logits(plain, prompt, ANSWERS) for prompt in batch]
        error = np.abs(engine.read(batch, ANSWERS, preamble=PREAMBLE).logits - expected).max()
        print(f"{kind:8} on {DEVICE}, float32: largest error {error:.1e}")
        assert engine.plain_reason is None and error < 1e-3


def llama_8b():
    config = transformers.LlamaConfig(
        vocab_size=128256, intermediate_size=14336, num_key_value_heads=8
    )
    with torch.device(DEVICE):
        return Engine(transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16))


def time_notes(engine, precision, count):
    """Standard notes, with evidence. Gives their last layer's logits."""
    assert engine.plain_reason is None
    notes = [prompts(1500, 16, note) for note in range(count)]
    batch = [p for note in notes for p in note]
    texts = [at for at in range(count) for _ in notes[0]]
    gazing = {at: range(len(batch[at]))[-12:] for at in range(len(batch)) if at % 48 < 16}
    read = partial(engine.read, batch, ANSWERS, gazing=gazing, texts=texts, preamble=PREAMBLE)
    logits, seconds = read().logits[:, -1], min(timeit.repeat(read, number=1, repeat=2))
    tokens = sum(len(build_tree(note).tokens) - len(PREAMBLE) for note in notes)
    print(f"{precision}: {tokens / seconds:,.0f} tokens/s, {3600 * count / seconds:,.0f} notes/h")
    return logits


def main():
    check_parity()
    count = 28 if DEVICE == "cuda" else 1
    if sys.argv[1:]:
        model = LocalModel(Path(sys.argv[1]), *sys.argv[2:])
        time_notes(model.engine, model.precision, count)
        return
    expected = time_notes(engine := llama_8b(), "bfloat16", count)
    if has_float8():
        replace_projections(engine.model, Float8Linear)
        engine.model.set_attn_implementation("sdpa")
        found = time_notes(Engine(engine.model, "float8"), "float8", count)
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        print(f"float8's logits are {error:.1%} off")


if __name__ == "__main__":
    main()
