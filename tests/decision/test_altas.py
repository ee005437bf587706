import numpy as np
import pytest
from scipy.stats import linregress

from chartlens.decision import altas, domain
from chartlens.policy.settings import AltasSettings

SETTINGS = AltasSettings()


def trajectories(layers):
    return np.random.default_rng(0).normal(size=(1, layers, 4)).cumsum(axis=1)


@pytest.mark.parametrize(
    ("layers", "anchor", "first"), [(28, 7, 14), (32, 7, 14), (64, 14, 28), (12, 3, 6)]
)
@pytest.mark.parametrize(("nats", "strength"), [(0, 0), (0.4, 0.4), (3, 1), (None, 1)])
def test_the_corrector_follows_its_equation(layers, anchor, first, nats, strength):
    z = trajectories(layers)
    line = np.polyfit(range(first, layers + 1), z[0, first - 1 :], 1)
    final, beyond = z[0, -1], np.polyval(line, layers + 1)
    expected = final + strength * (0.3 * (final - z[0, anchor - 1]) + 0.3 * (beyond - final))
    found = altas.corrected(z, None if nats is None else [nats], SETTINGS)
    np.testing.assert_allclose(found[0], expected)


def test_linearity_is_the_mean_fit_from_half_depth_and_over_the_top_layers():
    z = trajectories(30)
    found = altas.gate_readings(z, np.zeros(1))
    for name, first in (("r2", 15), ("r2_top", 21)):
        fits = [linregress(range(first, 31), token).rvalue ** 2 for token in z[0, first - 1 :].T]
        assert found[name] == pytest.approx(np.mean(fits))


@pytest.mark.parametrize(
    ("r2", "tag", "nats", "verdict"),
    [
        (0.5, "general", 0.51, "open"),
        (0.9, "clinical", 3, "clinical"),
        (None, "general", 3, "uncalibrated"),
        (0.49, "general", 3, "low_linearity"),
        (0.9, "general", 0.5, "low_entropy"),
    ],
)
def test_the_gate_opens_only_when_all_three_tests_pass(r2, tag, nats, verdict):
    assert altas.gate(SETTINGS, r2, [tag], [nats]).tolist() == [verdict]


def test_a_models_linearity_takes_200_prompts():
    assert [altas.model_linearity(np.ones(size)) for size in (199, 200)] == [None, 1]


def test_a_stated_tag_comes_before_the_keywords_and_clinical_prevails():
    question = "Which dose treats pancreatitis?"
    assert [domain.tag(text, None) for text in (question, "Why is the sea blue?")] == [
        "clinical",
        "general",
    ]
    assert domain.tag(question, None, "general") == "general"
    assert domain.tag("Why?", "general", "clinical") == "clinical"
