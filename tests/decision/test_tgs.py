import numpy as np
import pytest
import torch

from chartlens.decision.reading import read
from chartlens.decision.rule import Rule
from chartlens.decision.tgs import binary_entropy, steer, steering_layer
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.policy.settings import TgsSettings
from chartlens_workers.engine.engine import Engine
from tests.models import plain_logits, tiny_model

SETTINGS = TgsSettings()


def steps(layers=32, **from_layer):
    margins = np.zeros(layers)
    for name, value in from_layer.items():
        margins[int(name[1:]) :] = value
    return margins


def test_entropy_is_exact_and_finite():
    found = binary_entropy(np.array([0, np.log(3), -np.log(3), 800.0]))
    quarter = -(0.25 * np.log(0.25) + 0.75 * np.log(0.75))
    np.testing.assert_allclose(found, [np.log(2), quarter, quarter, 0])


@pytest.mark.parametrize(
    ("margins", "layer"),
    [
        (steps(l20=5), 18),
        (steps(l11=5), 10),
        (steps(l28=5), 26),
        (steps(l29=5), 10),  # past L - 4
        (steps(l15=0.5, l20=5), 18),  # the first drop is under half of the largest
        (steps(l15=1.7, l20=9), 13),
        (steps(), 10),
        (steps(16, l9=5), 7),  # a shallow model searches layers 5 to 14
        (steps(16, l15=5), 5),
    ],
)
def test_the_steering_layer_comes_two_before_the_first_large_drop(margins, layer):
    assert steering_layer(margins, SETTINGS) == layer


@pytest.mark.parametrize(
    ("early", "late", "route", "signal"),
    [
        (2, -3, "unchanged", 0),
        (-2, 3, "unchanged", 0),
        (2, 2.6, "reinforce", 2),
        (-2, -2.6, "reinforce", -2),
        (2, 2.5, "oppose", -2),
        (2, 1, "oppose", -2),
        (-2, -2.5, "unchanged", 0),
    ],
)
def test_each_shape_has_its_route_and_signal(early, late, route, signal):
    steering = steer(steps(l0=early, l31=late), SETTINGS)
    assert (steering.route, steering.signal) == (route, signal)


def test_centring_takes_away_what_every_note_shares():
    tokens = AnswerTokens(("yes", "no"), np.array([1, -1]))
    logits = np.stack([steps(l0=8.5, l31=3), steps()], axis=1).astype(np.float32)
    trajectory = Trajectory("plain", 0, logits, 0, {})
    (published,) = read([trajectory], tokens, Rule("tgs", True, SETTINGS))
    (centred,) = read([trajectory], tokens, Rule("tgs", True, SETTINGS, centre=(*[8.0] * 31, 0.0)))
    assert (*published.routes, tokens.choice(published.logits["tgs"])) == ("oppose", "no")
    assert (*centred.routes, tokens.choice(centred.logits["tgs"])) == ("reinforce", "yes")


def corrected(tokens, early, late, **settings):
    logits = np.array([early] * 31 + [late], dtype=np.float32)
    rule = Rule("tgs", False, TgsSettings(**settings))
    (reading,) = read([Trajectory("plain", 0, logits, 0, {})], tokens, rule)
    return reading.steering["route"], reading.logits["tgs"].tolist()


def test_a_side_with_several_tokens_is_their_log_sum_exp_and_moves_as_one():
    tokens = AnswerTokens(("yes", "yes", "no", "no"), np.array([1, 1, -1, -1]))
    assert tokens.margin(np.log([3.0, 5, 1, 1])) == pytest.approx(np.log(4))
    route, logits = corrected(tokens, [1, 1, 0, 0], [1, 1, 0, 0], alpha=1)
    assert (route, logits) == ("oppose", pytest.approx([0, 0, 1, 1]))


@pytest.mark.parametrize(
    ("early", "late", "route", "after"),
    [
        ([0, 2, 1], [1, 5, 0], "reinforce", [0, 6, 0]),  # the runner-up is the final layer's
        ([0, 3, 1], [0, 3, 2], "oppose", [0, 1, 4]),
        ([3, 0, 1], [0, 3, 2], "unchanged", [0, 3, 2]),
    ],
)
def test_more_than_two_classes_steer_the_leader_against_the_runner_up(early, late, route, after):
    tokens = AnswerTokens(("none", "current", "past"), np.zeros(3, dtype=int))
    assert corrected(tokens, early, late, alpha=1) == (route, after)


def test_one_pass_steering_equals_a_second_pass_with_biased_logits():
    ids, labels = [5, 17, 90], ("yes", "no", "questionable")
    tokens, settings = AnswerTokens(labels, np.array([1, -1, 0])), TgsSettings(alpha=2)
    prompts = np.random.default_rng(2).integers(3, 200, (60, 12)).tolist()
    model = tiny_model("llama", layers=12)
    one_pass = Engine(tiny_model("llama", layers=12)).read(prompts, ids).logits
    changed = set()
    for prompt, logits in zip(prompts, one_pass, strict=True):
        first = plain_logits(model, prompt, ids).astype(float)
        bias = settings.alpha * float(steer(first[:, 0] - first[:, 1], settings).signal)
        second = model.generate(
            torch.tensor([prompt]),
            max_new_tokens=1,
            do_sample=False,
            sequence_bias=[[[ids[0]], bias], [[ids[1]], -bias]],
            prefix_allowed_tokens_fn=lambda *_: ids,
        )
        (reading,) = read(
            [Trajectory("plain", 0, logits, 0, {})], tokens, Rule("tgs", True, settings)
        )
        corrected = tokens.choice(reading.logits["tgs"])
        assert corrected == labels[ids.index(second[0, -1])]
        if corrected != tokens.choice(reading.logits["greedy"]):
            changed.update(reading.routes)
    assert changed == {"reinforce", "oppose"}
