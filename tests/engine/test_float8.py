"""On the CPU's emulation; the GPU's kernel is checked by `benchmarks.engine`."""

import numpy as np

from chartlens_workers.engine.engine import Engine
from chartlens_workers.engine.float8 import Float8Linear
from chartlens_workers.engine.linear import replace_projections
from tests.engine.test_parity import branching_prompts
from tests.models import tiny_model


def test_float8_shares_a_prefix_and_stays_near_the_full_precision():
    replace_projections(model := tiny_model("llama").bfloat16(), Float8Linear)
    engines = Engine(model, "float8"), Engine(tiny_model("llama"))
    found, expected = (own.read(branching_prompts(), range(50)).logits[:, 0] for own in engines)
    assert engines[0].plain_reason is None
    assert 0.02 < np.linalg.norm(found - expected) / np.linalg.norm(expected) < 0.2
