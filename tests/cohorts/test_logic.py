import datetime as dt
from itertools import product
from uuid import uuid4

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from chartlens.cohorts.definition import Criterion, load_cohort, named_cohort
from chartlens.cohorts.logic import Answer, Chart, ChartNote, Judge, all_hold
from chartlens.errors import InputError
from chartlens.policy.loading import named_policy

TODAY = dt.date(2030, 3, 10)
THREE_WAY = Judge(named_policy("trial-eligibility"), TODAY)
LABELS = ("yes", "no", "undocumented")


def seen(days_ago, **labels):
    date = None if days_ago is None else TODAY - dt.timedelta(days_ago)
    answers = {name: Answer(label, "no") for name, label in labels.items() if label}
    return ChartNote(uuid4(), "n", "", date, "failed", answers)


def judged(criterion, *notes, judge=THREE_WAY, **patient):
    return judge.finding(Criterion(**criterion), Chart(uuid4(), "p", notes=list(notes), **patient))


def by_definition(criterion, dated_labels):
    spoken = [
        label == "yes" for days, label in sorted(dated_labels) if days <= 5 and label in LABELS[:2]
    ]
    if not spoken:
        return {"unknown": None, "no": False, "yes": True}[criterion["undocumented"]]
    by_roll_up = {"all": all(spoken), "latest": spoken[0]}
    return by_roll_up.get(criterion.get("roll_up"), sum(spoken) >= criterion.get("at_least", 1))


@settings(derandomize=True, max_examples=600, deadline=None, database=None)
@given(
    st.sampled_from([{}, {"at_least": 2}, {"roll_up": "all"}, {"roll_up": "latest"}]),
    st.sampled_from(["unknown", "no", "yes"]),
    st.dictionaries(st.integers(0, 7), st.sampled_from([*LABELS, "review", None]), max_size=4),
)
def test_a_criterion_is_decided_exactly_when_no_open_answer_could_change_it(how, silence, notes):
    criterion = {"question": "q", "within_days": 5, "undocumented": silence, **how}
    choices = [[label] if label in LABELS else LABELS for label in notes.values()]
    outcomes = {by_definition(criterion, zip(notes, own, strict=True)) for own in product(*choices)}
    finding = judged(criterion, *(seen(days, q=label) for days, label in notes.items()))
    assert finding.value == (next(iter(outcomes)) if len(outcomes) == 1 else None)
    assert bool(finding.open) >= (len(outcomes) > 1)
    assert not (finding.open and finding.value is not None)


def test_only_answers_that_could_change_the_whole_are_open():
    either = {"any": [{"question": "a"}, {"question": "b"}]}
    finding = judged({"all": [either, {"question": "c"}]}, seen(1, a="yes", b="review", c="review"))
    assert (finding.value, [name for _, name in finding.open]) == (None, ["c"])
    assert judged({"not": {"question": "a"}}, seen(1, a=None)).value is None


def test_a_missing_date_or_a_tie_is_unknown_only_where_it_matters():
    recent, latest = {"question": "q", "within_days": 30}, {"question": "q", "roll_up": "latest"}
    assert judged(recent, seen(None, q="yes"), seen(1, q="no")).value is None
    assert judged(recent, seen(None, q="no"), seen(1, q="yes")).value is True
    assert judged(latest, seen(None, q="no"), seen(1, q="yes")).value is None
    tie = judged(latest, seen(1, q="no"), seen(1, q="yes"), seen(2, q="yes"))
    assert (tie.value, len(tie.open)) == (None, 2)


@pytest.mark.parametrize(
    ("born", "adult"), [("2012-03-10", True), ("2012-03-11", False), (None, None)]
)
def test_age_is_counted_on_the_runs_date(born, adult):
    birth_date = born and dt.date.fromisoformat(born)
    assert judged({"age": {"min": 18}}, birth_date=birth_date).value is adult


@pytest.mark.parametrize(
    ("low_then", "low_now", "egfr", "verdict"),
    [
        ("no", "yes", "30", True),
        ("yes", "no", "30", False),
        ("yes", "review", "30", None),
        ("yes", "yes", "29.9", False),
        ("yes", "yes", ">60", None),
    ],
)
def test_the_heart_failure_trial_goes_by_the_last_measurement(low_then, low_now, egfr, verdict):
    cohort, policy = named_cohort("heart-failure-trial", None)
    rest = {"heart_failure": "yes", "heart_replaced": "no", "dialysis": "no"}
    notes = [
        seen(200, ef_measured="yes", ef_reduced=low_then, **rest),
        seen(100, ef_measured="yes", ef_reduced=low_now, **rest),
        seen(1, ef_measured="no", ef_reduced="no", **rest),
    ]
    chart = Chart(uuid4(), "p", None, dt.date(1960, 1, 1), notes, {"egfr": (egfr, TODAY)})
    judge = Judge(cohort.narrowed(policy), TODAY)
    assert all_hold(judge.finding(step, chart).value for step in cohort.steps) is verdict


@pytest.mark.parametrize(
    ("include", "message"),
    [
        ({"question": "diabetis"}, "there is no question 'diabetis'"),
        ({"question": "gout", "sex": "male"}, "exactly one of"),
        ({"all": []}, "exactly one of"),
        ({"question": "gout", "within": 3}, "include.within: there is no such setting"),
        ({"sex": "male", "within_days": 3}, "within_days does not go with sex"),
        ({"question": "gout", "roll_up": "latest"}, "tell a silent note from a denial"),
        ({"question": "gout", "answer": "maybe"}, "the policy's options: yes, no"),
        ({"age": {"min": 65, "max": 18}}, "no number is"),
        ({"fact": "egfr"}, "a fact takes"),
    ],
)
def test_a_mistake_in_a_cohort_is_named(tmp_path, include, message):
    (tmp_path / "c.yaml").write_text(yaml.safe_dump({"name": "c", "include": include}))
    with pytest.raises(InputError, match=message):
        cohort, policy = load_cohort(str(tmp_path / "c.yaml"), None)
        cohort.narrowed(policy)
