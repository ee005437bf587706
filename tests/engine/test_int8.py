import numpy as np
import pytest
import torch

from chartlens_workers.engine.engine import Engine
from chartlens_workers.engine.int8 import Int8Linear, has_int8, quantise
from chartlens_workers.reader import Reader
from tests.batches import POLICY
from tests.models import ARCHITECTURES, tiny_model

pytestmark = pytest.mark.skipif(not has_int8(), reason="this CPU has no VNNI")


@torch.inference_mode()
def test_an_outlying_channel_or_token_does_not_drown_the_others():
    torch.manual_seed(0)
    linear, rows = torch.nn.Linear(192, 50), torch.randn(1, 9, 192)
    linear.weight[:, 7] = 0
    rows[..., 7], rows[:, 0], rows[:, 1] = 40, rows[:, 0] * 1000, 0
    errors = (Int8Linear(linear)(rows) - linear(rows)).norm(dim=-1) / linear(rows).norm(dim=-1)
    assert errors.max() < 0.05


@pytest.mark.parametrize("kind", [*ARCHITECTURES, "phi3", "mixtral"])
def test_each_architecture_shares_a_prefix_in_int8(kind):
    quantise(model := tiny_model(kind))
    assert any(isinstance(module, Int8Linear) for module in model.modules())
    assert Engine(model, "int8").plain_reason is None


def test_a_real_model_keeps_its_margins_and_the_prompt_tree(small_folder):
    margins = []
    for precision in ("float32", "int8"):
        reader = Reader(str(small_folder), precision)
        prompts = reader.prompts(POLICY, "Gout flared in May. No asthma.", None)
        read = reader.read(prompts.asked, prompts.answer_ids)["gout"]
        margins.append([np.diff(trajectory.logits[-1]) for trajectory in read])
    assert (reader.provenance.precision, reader.provenance.engine) == ("int8", "tree")
    np.testing.assert_allclose(*margins, atol=0.5)
