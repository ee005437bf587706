"""Ways of saving work that must not change a reading."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from chartlens_workers.engine import rowwise
from chartlens_workers.engine.engine import Engine
from tests.engine.test_parity import ANSWERS, branching_prompts
from tests.hospital import ROOT
from tests.models import ARCHITECTURES, plain_logits, tiny_model

PREAMBLE = tuple(range(10, 30))
PROMPTS = [[*PREAMBLE, note, *prompt] for note in (3, 4) for prompt in branching_prompts()]
TEXTS = [prompt[len(PREAMBLE)] for prompt in PROMPTS]


def expected(kind):
    plain = tiny_model(kind)
    return [plain_logits(plain, prompt, ANSWERS) for prompt in PROMPTS]


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_notes_share_a_pass_and_a_preamble_that_is_computed_once(kind, monkeypatch):
    monkeypatch.setattr(rowwise, "CPU_VALUES", 3000)
    engine, sizes, gazing = Engine(tiny_model(kind)), [], {8: range(25, 28)}
    alone = engine.read(PROMPTS, ANSWERS, gazing=gazing).attention[8]
    engine.model.model.embed_tokens.register_forward_hook(
        lambda _, x, __: sizes.append(x[0].numel())
    )
    for _ in range(2):
        seen = engine.read(PROMPTS, ANSWERS, gazing=gazing, texts=TEXTS, preamble=PREAMBLE)
        np.testing.assert_allclose(seen.logits, expected(kind), atol=1e-3)
        np.testing.assert_allclose(seen.attention[8], alone, atol=1e-3)
    prefixes = {tuple(p[: end + 1]) for p in PROMPTS for end in range(len(PREAMBLE), len(p))}
    assert sizes == [len(PREAMBLE), len(prefixes), len(prefixes)]


def test_a_preamble_that_a_prompt_lacks_is_not_used():
    seen = Engine(tiny_model("llama")).read(PROMPTS, ANSWERS, preamble=(*PREAMBLE, 3))
    np.testing.assert_allclose(seen.logits, expected("llama"), atol=1e-3)


def test_a_pass_that_runs_out_of_memory_is_split():
    engine, room = Engine(tiny_model("llama")), 85

    def small_card(_module, ids):
        if ids[0].numel() > room:
            raise torch.OutOfMemoryError

    engine.model.model.embed_tokens.register_forward_pre_hook(small_card)
    seen = engine.read(PROMPTS, ANSWERS, texts=TEXTS)
    np.testing.assert_allclose(seen.logits, expected("llama"), atol=1e-3)
    room = 10
    with pytest.raises(torch.OutOfMemoryError):
        engine.read(PROMPTS, ANSWERS)


def test_a_pass_is_split_when_the_process_really_runs_out_of_memory():
    printed = subprocess.check_output([sys.executable, "-m", "tests.engine.capped"], cwd=ROOT)
    found = json.loads(printed)
    assert found["sizes"][:2] == [5600, 2800] and found["error"] < 1e-3
