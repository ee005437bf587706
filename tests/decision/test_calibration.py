"""Calibration on made-up trajectories, where the truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from chartlens.decision.calibration import by_question, calibrate
from chartlens.decision.drift import departures, profile
from chartlens.decision.rule import rule_for
from chartlens.decision.sampling import weighted_sample
from chartlens.decision.sheet import Example, Sheet
from chartlens.decision.trajectory import Trajectory
from chartlens.policy.schema import Policy, Question
from tests.batches import POLICY

ORIGIN = {"model_name": "m", "model_digest": "d", "precision": "float32", "data": ""}
PHRASES = ["gout", "asthma", "lupus"]


def sheet(count=300, seed=0, knows=lambda phrase: 1, rate=0.5, signal=0.7):
    """The final margin is noisy. Layer 6 holds the label, along an axis that `knows` gives."""
    random, examples = np.random.default_rng(seed), []
    for at in range(count):
        side, phrase = 1 if random.random() < rate else -1, PHRASES[at % 3]
        states = random.normal(size=(10, 8))
        if (axis := knows(phrase)) is not None:
            states[6, axis] += 4 * side
        logits = np.array([[random.normal(signal * side), 0]] * 10)
        own = Trajectory("plain", 0, logits, 0, {"entropy": 1.0, "r2": 0.9}, states)
        label = "yes" if side > 0 else "no"
        examples.append(Example(f"p{at // 2}", phrase, Question(phrase=phrase), label, [own]))
    return Sheet(examples, POLICY)


def rule(validations, phrase="gout", **settings):
    policy = Policy.model_validate(POLICY.model_dump() | {"validations": validations} | settings)
    return rule_for(policy, Question(phrase=phrase), "d", "float32")


def test_a_readout_is_chosen_where_a_layer_knows_and_carries_over_to_other_questions():
    made = calibrate(sheet(), **ORIGIN)
    assert (made.readout.layer, rule([made], "flu").decider) == (6, "readout")
    fresh = sheet(seed=1)
    answers = fresh.best_guesses(fresh.decisions([rule([made])] * 300))
    assert (answers == fresh.labels).mean() > 0.98 > 0.85 > made.evidence["greedy"].accuracy
    assert made.nested.released.accuracy > 0.95


def test_a_readout_that_knows_only_its_own_questions_is_kept_from_others():
    made = calibrate(sheet(knows=PHRASES.index), **ORIGIN)
    assert (rule([made]).decider, rule([made], "flu").decider) == ("readout", "greedy")


def test_a_readout_of_noise_is_never_released():
    made = calibrate(sheet(knows=lambda phrase: None), **ORIGIN)
    assert (rule([made]).decider, made.nested.deciders) == ("greedy", {"greedy": 300})


def test_saying_no_to_everyone_never_wins():
    made = calibrate(sheet(900, knows=lambda phrase: None, rate=0.04), **ORIGIN)
    assert made.evidence["bias"].intervals["net_gain"][0] > 0
    assert "sensitivity" in rule([made], decider="bias").withheld
    assert rule([made]).decider == "greedy"


def test_an_unseen_question_is_tested_without_its_patients():
    own = sheet()
    tested = []
    for train, test in by_question(own):
        assert not {*own.phrases[train]} & {*own.phrases[test]}
        assert not {*own.patients[train]} & {*own.patients[test]}
        tested += test.tolist()
    assert sorted(tested) == list(range(300))


@pytest.mark.parametrize("max_error", [0.02, 0.05])
def test_the_review_band_gives_the_error_rate_that_the_policy_asks_for(max_error):
    blind = {"knows": lambda phrase: None, "signal": 1.3}
    chosen = rule([calibrate(sheet(600, **blind), **ORIGIN)], review={"max_error": max_error})
    fresh = sheet(3000, seed=1, **blind)
    decisions = fresh.decisions([chosen] * 3000)
    assert 1 - fresh.review(decisions).accuracy_of_rest == pytest.approx(max_error, rel=0.4)
    right = (fresh.best_guesses(decisions) == fresh.labels).mean()
    assert np.mean([made.released.probability for made in decisions]) == pytest.approx(
        right, abs=0.02
    )


def test_unlabelled_notes_centre_the_lens_validate_nothing_and_displace_no_labels():
    bare = calibrate(Sheet([replace(e, label="") for e in sheet().examples], POLICY), **ORIGIN)
    assert (len(rule([bare]).centre), rule([bare]).validation) == (10, "unvalidated")
    assert rule([calibrate(sheet(), **ORIGIN), bare]).decider == "readout"


def test_weights_give_a_sample_the_rates_of_the_whole():
    whole = sheet(6000, rate=0.03, signal=2)
    said = whole.answers(whole.final)
    drawn = weighted_sample(dict(enumerate(said)), 900, seed=0)
    part = Sheet([replace(whole.examples[at], weight=w) for at, w in drawn.items()], POLICY)
    assert (len(drawn), sum(drawn.values())) == (900, pytest.approx(6000))
    expected, found = (
        own.gold(a).tally(a) for own in (whole, part) for a in [own.answers(own.final)]
    )
    assert found["specificity"] == pytest.approx(expected["specificity"], abs=0.003)
    assert (said[list(drawn)] == "yes").mean() > 0.3 > 0.1 > (said == "yes").mean()


def test_drift_is_flagged_only_where_there_is_some():
    expected = profile(sheet(600, signal=3), ())
    assert departures(profile(sheet(600, seed=1, signal=3), ()), expected) == []
    moved = departures(profile(sheet(600, seed=1, signal=3, rate=0.1), ()), expected)
    assert {one["phrase"] for one in moved if one["measure"] == "answer yes"} == set(PHRASES)
