import datetime as dt
from itertools import product
from uuid import uuid4

import pytest
import yaml
from hypothesis import given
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


def test_a_lone_yes_in_a_long_chart_waits_for_a_person():
    criterion, quiet = {"question": "q", "confirm_from": 3}, [seen(1, q="no"), seen(2, q="no")]
    assert judged(criterion, seen(0, q="yes"), quiet[0]).value is True
    assert judged(criterion, seen(0, q="yes"), seen(3, q="yes"), *quiet).value is True
    finding = judged(criterion, lone := seen(0, q="yes"), *quiet)
    assert (finding.value, finding.open) == (None, [(lone, "q")])
    lone.answers["q"] = Answer("yes", "yes", reviewed_by="analyst")
    assert judged(criterion, lone, *quiet).value is True


def test_under_a_yes_or_no_policy_another_question_tells_silence_from_denial():
    criterion = {"question": "q", "roll_up": "latest", "documented_by": "said"}
    judge, earlier = Judge(named_policy("comorbidities"), TODAY), seen(9, q="yes", said="yes")
    expected = {("no", "no"): True, ("no", "yes"): False, ("no", "review"): None}
    for (label, said), value in expected.items():
        assert judged(criterion, earlier, seen(1, q=label, said=said), judge=judge).value is value


@pytest.mark.parametrize(
    ("then", "now", "egfr", "verdict"),
    [
        (55, 40, "30", True),
        (40, 41, "30", False),
        (30, "35-45", "30", None),
        (30, 30, "29.9", False),
        (30, 30, ">60", None),
    ],
)
def test_the_heart_failure_trial_goes_by_the_last_ejection_fraction(then, now, egfr, verdict):
    cohort, policy = named_cohort("heart-failure-trial", None)
    texts = {200: f"Echo: LVEF {then}%.", 100: f"Her ejection fraction is {now}%.", 1: "Refill."}
    rest = {"heart_failure": "yes", "heart_replaced": "no", "dialysis": "no"}
    read = cohort.thresholds["ef_reduced"].read
    notes = [seen(days, ef_reduced=read(text)[0], **rest) for days, text in texts.items()]
    chart = Chart(uuid4(), "p", None, dt.date(1960, 1, 1), notes, {"egfr": (egfr, TODAY)})
    judge = Judge(cohort.narrowed(policy), TODAY, thresholds=cohort.thresholds)
    assert all_hold(judge.finding(step, chart).value for step in cohort.steps) is verdict


@pytest.mark.parametrize(
    ("label", "texts"),
    [
        ("yes", "EF 40%|LVEF: 0.35|EF 25-30%, O2 sat 95%.|a 35% EF|EF <40%|ef=30"),
        ("yes", "EF on 3/4/2024 was 22,5 %|EF 3 months ago was 20%"),
        ("undocumented", "EF 2 years ago was normal."),
        ("review", "EF improved 10% since May."),
        ("no", "LVEF 40.5%|Ejection\nfraction (EF) of 55 percent|EF >40%|EF between 50 and 55%."),
        ("review", "EF rose from 30% to 50%|EF 55% (was 30%)|EF <45%|EF ≥40%|EF 30%. Now EF 60%."),
        ("review", "ICD if EF is under 35%.|His father's EF was 20%.|EF fell by 10%.|RV EF 30%"),
        ("undocumented", "Reduced EF, sat 95%.|RVEF 30%|Cefazolin 2 g|HFrEF since 2019|EF in 2019"),
    ],
)
def test_a_threshold_is_decided_only_by_numbers_that_agree(label, texts):
    threshold = named_cohort("heart-failure-trial", None)[0].thresholds["ef_reduced"]
    assert [text for text in texts.split("|") if threshold.read(text)[0] != label] == []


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
