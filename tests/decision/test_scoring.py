import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from chartlens.decision.answer import decide
from chartlens.decision.rule import Rule
from chartlens.decision.scoring import Gold
from chartlens.decision.sheet import Example, Sheet
from chartlens.decision.trajectory import Trajectory
from chartlens.policy.schema import Question
from tests.batches import POLICY


def guesses(words, size=300):
    random = np.random.default_rng(0)
    labels = random.choice(words, size)
    return labels, *(
        np.where(random.random(size) < p, labels, random.choice(words, size)) for p in (0.3, 0.6)
    )


@pytest.mark.parametrize(
    ("words", "classes", "options"),
    [
        (["yes", "no"], [["yes"]], {"pos_label": "yes"}),
        (["a", "b", "c"], [["a"], ["b"], ["c"]], {"average": "macro"}),
    ],
)
def test_the_measures_agree_with_scikit_learn_and_scipy(words, classes, options):
    labels, baseline, answers = guesses(words)
    found = Gold(labels, baseline, np.arange(300), classes).score(answers)
    expected = [
        f(labels, answers, **options)
        for f in (metrics.recall_score, metrics.precision_score, metrics.f1_score)
    ]
    assert [found.sensitivity, found.ppv, found.f1] == pytest.approx(expected)
    assert found.fix_rate == pytest.approx((answers == labels)[baseline != labels].mean())
    assert found.break_rate == pytest.approx((answers != labels)[baseline == labels].mean())
    assert found.mcnemar_p == pytest.approx(
        binomtest(found.fixes, found.fixes + found.breaks).pvalue
    )


def test_an_interval_counts_patients_and_not_answers():
    labels, baseline, answers = guesses(["yes", "no"], 100)

    def width(patients):
        gold = Gold(np.tile(labels, 9), np.tile(baseline, 9), patients)
        return np.ptp(gold.score(np.tile(answers, 9)).intervals["accuracy"])

    share = (answers == labels).mean()
    assert width(np.arange(900) % 100) == pytest.approx(
        3.92 * (share * (1 - share) / 100) ** 0.5, rel=0.1
    )
    assert width(np.arange(900) % 100) == pytest.approx(3 * width(np.arange(900)), rel=0.15)


def test_few_patients_give_no_interval_and_nothing_counted_gives_no_rate():
    no = np.array(["no"] * 9)
    found = Gold(no, no, np.arange(9), [["yes"]]).score(no)
    assert found.intervals == {}
    assert found.fix_rate is None
    assert found.sensitivity is None
    assert found.specificity == 1


def test_a_perfect_score_on_few_positives_has_a_wide_interval():
    labels = np.array(["yes"] * 2 + ["no"] * 98)
    intervals = Gold(labels, labels, np.arange(100), [["yes"]]).score(labels).intervals
    for measure, count in (("sensitivity", 2), ("specificity", 98)):
        assert intervals[measure] == pytest.approx(tuple(binomtest(count, count).proportion_ci()))


@pytest.mark.parametrize("presence", [True, False])
def test_a_sheet_answers_long_notes_as_the_service_does(presence):
    random, question = np.random.default_rng(0), Question(phrase="gout", presence=presence)
    examples = [
        Example(
            "p",
            "gout",
            question,
            "no",
            [
                Trajectory(variant, window, random.normal(size=(12, 2)), 0, {})
                for window in range(1 + at % 3)
                for variant in POLICY.variants
            ],
        )
        for at in range(40)
    ]
    sheet, rule = Sheet(examples, POLICY), Rule("greedy", presence, POLICY.tgs)
    expected = [decide(e.trajectories, sheet.tokens, rule).released.best_guess for e in examples]
    assert sheet.answers(sheet.final).tolist() == expected
