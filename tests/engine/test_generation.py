import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy

from chartlens.decision import altas
from chartlens.policy.settings import AltasSettings
from chartlens_workers.engine.engine import Engine
from chartlens_workers.engine.generation import Corrector, generate
from tests.models import ARCHITECTURES, plain_logits, tiny_model

PROMPTS = [np.random.default_rng(size).integers(3, 200, size).tolist() for size in (5, 19, 11, 30)]
ENDS = list(range(20, 30))  # so that the prompts of a batch stop at different steps


def ending_model(kind):
    model = tiny_model(kind, layers=12)
    model.generation_config.eos_token_id = ENDS
    return model


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_a_batch_without_a_corrector_is_transformers_greedy_token_for_token(kind):
    engine, plain = Engine(ending_model(kind)), ending_model(kind)
    written = generate(engine, PROMPTS, 20).tokens
    for prompt, tokens in zip(PROMPTS, written, strict=True):
        whole = plain.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)
        assert tokens == [token for token in whole[0, len(prompt) :].tolist() if token not in ENDS]
    assert len(set(map(len, written))) > 1
    assert engine.read(PROMPTS, [5]).logits.shape == (4, 12, 1)  # the tree works afterwards


def test_cached_corrected_decoding_equals_a_whole_pass_for_each_token():
    settings, plain = AltasSettings(contrast=2), ending_model("llama")
    engine = Engine(ending_model("llama"))
    corrector = Corrector(40, lambda logits, nats: altas.corrected(logits, nats, settings))
    written = generate(engine, PROMPTS, 8, corrector).tokens
    for prompt, tokens in zip(PROMPTS, written, strict=True):
        for step, token in enumerate(tokens):
            logits = plain_logits(plain, prompt + tokens[:step], slice(None))
            top = np.argsort(-logits[-1])[:40]
            scores = corrector.score(logits[None, :, top], [entropy(softmax(logits[-1]))])
            assert token == top[scores.argmax()]
    assert written != generate(engine, PROMPTS, 8).tokens
