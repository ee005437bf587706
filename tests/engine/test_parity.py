import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy
from transformers import AutoModelForCausalLM

from chartlens_workers.engine import attention
from chartlens_workers.engine.engine import Engine
from chartlens_workers.engine.lens import Nudge
from chartlens_workers.engine.linear import WidenedLinear
from chartlens_workers.engine.loading import LocalModel
from chartlens_workers.engine.tree import build_tree
from tests.models import ARCHITECTURES, plain_logits, tiny_model

ANSWERS = [5, 17, 90]


def branching_prompts(trunk=30):
    """Branches of branches, one prompt twice, and one that is another's beginning."""
    random = np.random.default_rng(1)
    start, a, b, c = (random.integers(3, 200, size).tolist() for size in (trunk, 20, 7, 4))
    return [start + a + b, start + c, start + a + c, start + a, start + c, start + b + a, a]


def assert_parity(engine, plain, prompts, answers=ANSWERS):
    expected = np.array([plain_logits(plain, prompt, answers) for prompt in prompts])
    np.testing.assert_allclose(engine.read(prompts, answers).logits, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.parametrize("trunk", [5, 30, attention.BLOCK_ROWS + 40])
def test_the_tree_gives_plain_transformers_logits_at_every_layer(kind, trunk):
    engine = Engine(tiny_model(kind))
    assert engine.plain_reason is None
    assert_parity(engine, tiny_model(kind), branching_prompts(trunk))
    assert_parity(engine, tiny_model(kind), branching_prompts(trunk)[:-1])


def test_a_real_model_agrees_at_every_layer(small_folder):
    loaded = LocalModel(small_folder, "float32")
    assert loaded.engine.plain_reason is None
    turns = [
        ("Answer Yes or No.", f"Has gout. Denies asthma.\n{sex}Does the patient have {what}?", "")
        for sex in ("", "The patient is male. ")
        for what in ("gout", "asthma")
    ]
    plain = AutoModelForCausalLM.from_pretrained(small_folder, dtype=torch.float32)
    answers = loaded.chat.answer_tokens(turns[0], ["Yes", "No"])
    assert_parity(loaded.engine, plain, loaded.chat.encode(turns), answers)


def test_one_pass_computes_each_shared_token_once():
    engine, passes = Engine(tiny_model("llama")), []
    engine.model.model.embed_tokens.register_forward_hook(lambda _, ids, __: passes.append(ids[0]))
    prompts = branching_prompts()
    engine.read(prompts, ANSWERS)
    prefixes = {tuple(prompt[: end + 1]) for prompt in prompts for end in range(len(prompt))}
    assert [ids.numel() for ids in passes] == [len(prefixes)] == [len(build_tree(prompts).tokens)]


def test_the_top_token_is_the_models_own_choice():
    model, prompts = tiny_model("llama"), branching_prompts()
    expected = [int(model(torch.tensor([prompt])).logits[0, -1].argmax()) for prompt in prompts]
    assert Engine(model).read(prompts, ANSWERS).top_tokens.tolist() == expected


def test_the_gates_inputs_come_from_the_same_pass():
    plain, prompts = tiny_model("llama"), branching_prompts()
    seen = Engine(tiny_model("llama")).read(prompts, ANSWERS)
    for row, prompt in enumerate(prompts):
        logits = plain_logits(plain, prompt, slice(None))
        np.testing.assert_allclose(
            seen.leaders[row], logits[:, np.argsort(-logits[-1])[:50]], atol=1e-3
        )
        assert seen.entropies[row] == pytest.approx(entropy(softmax(logits[-1])), abs=1e-3)
    assert seen.states is None


def test_a_nudge_reaches_its_own_prompts_last_token_and_no_other():
    prompts, nudge = branching_prompts(), Nudge(2, np.linspace(-3, 3, 32, dtype=np.float32))
    nudges = [None, nudge, None, nudge, None, None, None]  # a twin, and another prompt's start
    seen = Engine(tiny_model("llama")).read(prompts, ANSWERS, nudges)

    def push(_block, _inputs, hidden):
        hidden[0, -1] += torch.from_numpy(nudge.vector)

    plain, pushed = tiny_model("llama"), tiny_model("llama")
    pushed.model.layers[2].register_forward_hook(push)
    for logits, prompt, nudged in zip(seen.logits, prompts, nudges, strict=True):
        expected = plain_logits(pushed if nudged else plain, prompt, ANSWERS)
        np.testing.assert_allclose(logits[-1], expected[-1], atol=1e-3)
    assert abs(seen.logits[1, -1] - seen.logits[4, -1]).max() > 0.1


def test_widened_bfloat16_rounds_as_bfloat16_does():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(64, 32).bfloat16(), torch.randn(5, 64).bfloat16()
    with torch.inference_mode():
        torch.testing.assert_close(WidenedLinear.forward(layer, inputs), layer(inputs))


def test_an_architecture_that_cannot_share_takes_the_plain_path_and_says_why():
    def build():
        return tiny_model("gemma2", head_dim=8, attn_logit_softcapping=1.0)

    engine, plain, prompts = Engine(build()), build(), branching_prompts()
    assert "soft cap" in engine.plain_reason
    plain.set_attn_implementation("eager")
    expected = [plain_logits(plain, prompt, ANSWERS)[-1] for prompt in prompts]
    np.testing.assert_allclose(engine.read(prompts, ANSWERS).logits[:, -1], expected, atol=1e-3)


def test_the_self_check_catches_a_fast_path_that_disagrees():
    def ignore_positions(_module, arguments, options):
        return arguments, options | {"position_ids": None}

    model = tiny_model("llama")
    model.model.register_forward_pre_hook(ignore_positions, with_kwargs=True)
    engine = Engine(model)
    assert "does not agree" in engine.plain_reason
    assert_parity(engine, tiny_model("llama"), branching_prompts())


@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_attention_is_what_transformers_reports(kind):
    prompts, plain = branching_prompts(), tiny_model(kind)
    plain.set_attn_implementation("eager")
    gazing = {at: range(len(prompts[at]))[-3:] for at in (0, 2)}
    seen = Engine(tiny_model(kind)).read(prompts, ANSWERS, gazing=gazing)
    for at in gazing:
        with torch.inference_mode():
            layers = plain(torch.tensor([prompts[at]]), output_attentions=True).attentions[2:5]
        expected = torch.cat(layers)[:, :, -3:].sum(dim=(0, 1, 2))
        np.testing.assert_allclose(seen.attention[at], expected, atol=1e-3)
