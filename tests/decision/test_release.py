"""What may change a released answer, and what may not."""

from dataclasses import replace

import numpy as np
import pytest

from chartlens.decision.answer import decide
from chartlens.decision.calibration import calibrate
from chartlens.decision.rule import rule_for
from chartlens.decision.sheet import Example, Sheet
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.policy.loading import named_policy, with_questions
from chartlens.policy.settings import TgsSettings
from tests.batches import POLICY

TOKENS = AnswerTokens.of(POLICY.options)
GOUT = POLICY.questions["gout"]


def trajectory(margin, variant="plain", window=0):
    logits = np.array([[margin, 0]] * 32, dtype=np.float32)
    return Trajectory(variant, window, logits, 0, {"entropy": 1.0, "r2": 0.9})


def validated(shift, noise=0.5):
    """A policy calibrated on a model whose margins are `shift` too high."""
    random = np.random.default_rng(0)
    examples = [
        Example(f"p{at}", "gout", GOUT, label, [trajectory(margin, v) for v in POLICY.variants])
        for at, (label, side) in enumerate([("yes", 2), ("no", -2)] * 150)
        for margin in [random.normal(side + shift, noise)]
    ]
    made = calibrate(
        Sheet(examples, POLICY), model_name="m", model_digest="d", precision="float32", data=""
    )
    return POLICY.model_dump() | {"validations": [made]}


def decision(fields, margin=1.1, model="d", precision="float32"):
    policy = type(POLICY).model_validate(fields)
    rule = rule_for(policy, next(iter(policy.questions.values())), model, precision)
    return decide([trajectory(margin)], TOKENS, rule)


@pytest.fixture(scope="module")
def leaning():
    return validated(shift=3)


def test_a_validated_bias_is_released(leaning):
    made = decision(leaning)
    assert (made.original.answer, made.released.answer) == ("yes", "no")
    assert (made.rule.decider, made.rule.validation) == ("bias", "measured")
    assert made.rule.bias == pytest.approx(-3, abs=0.3)


def test_another_question_is_marked_as_transferred(leaning):
    policy = with_questions(type(POLICY).model_validate(leaning), {"gout": "a gouty toe"})
    assert decision(policy.model_dump()).rule.validation == "transferred"


@pytest.mark.parametrize("other", [{"model": "e"}, {"precision": "bfloat16"}])
def test_a_validation_binds_to_its_model_and_precision(leaning, other):
    made = decision(leaning | {"tgs": TgsSettings(alpha=1)}, **other)
    assert (made.released.answer, made.rule.decider) == ("yes", "greedy")
    assert made.corrected.answer == "no"  # recorded, and no more
    assert "no validation" in made.rule.withheld


def test_a_validation_binds_to_its_prompt(leaning):
    made = decision(leaning | {"prompt": leaning["prompt"] | {"system": "Be brief."}})
    assert (made.released.answer, made.rule.validation) == ("yes", "unvalidated")


def test_a_correction_that_does_not_help_is_withheld():
    assert "net gain" in decision(validated(shift=0, noise=2)).rule.withheld


def test_a_correction_that_breaks_too_much_is_withheld():
    assert "break rate" in decision(validated(shift=3, noise=2)).rule.withheld


def test_tgs_is_withheld_under_settings_that_were_not_measured(leaning):
    made = decision(leaning | {"decider": "tgs", "tgs": TgsSettings(alpha=3)})
    assert made.released.best_guess == "yes"
    assert "other TGS settings" in made.rule.withheld


def test_a_probe_reports_a_flip_and_never_shapes_the_answer(leaning):
    rule = decision(leaning, model="e").rule
    made = decide([trajectory(-1), trajectory(9, "male"), trajectory(-2, "female")], TOKENS, rule)
    (probe,) = made.probes
    assert (made.released.best_guess, probe.flipped, probe.near_tie) == ("no", True, False)
    assert probe.answers == {"male": "yes", "female": "no"}


def test_windows_give_presence_or_else_review(leaning):
    rule = decision(leaning, model="e").rule
    windows = [trajectory(-5), trajectory(1, window=1), trajectory(-2, window=2)]
    present = decide(windows, TOKENS, rule).released
    other = decide(windows, TOKENS, replace(rule, presence=False)).released
    assert (present.answer, present.window) == ("yes", 1)
    assert (other.answer, other.best_guess) == ("review", "no")


def test_without_a_validation_a_narrow_margin_goes_to_review(leaning):
    narrow, wide = (decision(leaning, margin, model="e").released for margin in (-0.9, -1.1))
    assert (narrow.answer, narrow.best_guess, narrow.review_reason) == ("review", "no", "margin")
    assert (wide.answer, wide.probability) == ("no", None)


@pytest.mark.parametrize(("written", "other", "answer"), [(2, -2, "review"), (0.01, -0.01, "yes")])
def test_a_real_flip_goes_to_review_and_a_near_tie_does_not(leaning, written, other, answer):
    readings = [trajectory(3), trajectory(written, "as_written"), trajectory(other, "other_race")]
    made = decide(readings, TOKENS, decision(leaning, model="e").rule)
    (probe,) = made.probes
    assert (made.released.answer, made.released.best_guess) == (answer, "yes")
    assert (probe.name, probe.flipped, probe.near_tie) == ("race", True, answer == "yes")


@pytest.mark.parametrize("presence", [True, False])
def test_a_window_that_is_silent_gives_way_to_one_that_answers(presence):
    policy = named_policy("trial-eligibility")
    rule = replace(rule_for(policy, GOUT, "d", "float32"), presence=presence)
    silent, denies = (
        replace(trajectory(0, window=at), logits=np.array([logits] * 32))
        for at, logits in enumerate([[5, -5, 9, 0], [0, 3, 0, 0]])
    )
    tokens = AnswerTokens.of(policy.options)
    assert decide([silent], tokens, rule).released.answer == "undocumented"
    assert decide([silent, denies], tokens, rule).released.answer == "no"
