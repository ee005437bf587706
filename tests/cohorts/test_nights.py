import datetime as dt
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from chartlens.cohorts.runs import advance_runs
from chartlens.cohorts.schedules import next_slot, start_due_runs
from chartlens.errors import ConflictError, InputError
from chartlens.intake.records import Patient, PatientId
from tests.batches import note
from tests.wired import COHORT

ZONE = "America/Chicago"  # its clocks skip 02:30 on 10 March 2030, and repeat 01:30 on 3 November


def night(clinic, day):
    """Three schedulers wake at 04:00, and again when the work is done."""
    clinic.now = dt.datetime(2030, 3, day, 4, tzinfo=ZoneInfo(ZONE)).astimezone(dt.UTC)
    for _ in range(2):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(start_due_runs, [clinic.store] * 3))
        clinic.work()
    return clinic.lists()


def test_three_nights(clinic):
    clinic.call("schedules/set", cohort="study", cron="30 2 * * *", zone=ZONE)
    clinic.send(
        a1="Has diabetes.",
        b1="Has diabetes and asthma.",
        c1="Perhaps Diabetes.",
        d1="Has diabetes after a stroke.",
        e1="Perhaps Diabetes, and asthma.",
        f1="Has diabetes.",
    )
    assert night(clinic, 9) == ("adf", "c", "adf", "")
    first = clinic.latest()
    assert [(step["in"], step["undecided"]) for step in first["funnel"]["steps"]] == [
        (4, 2),
        (3, 1),
    ]
    (queued,) = clinic.call("review/queue", cohort="study")["patients"]
    (doubt,) = queued["answers"]
    assert queued["patient_id"] == "c"
    assert doubt["question"] == "diabetes"
    assert doubt["evidence"] == [[0, 17]]

    review = {"patient": "c", "version": doubt["version"], "question": "diabetes"}
    clinic.call("review/decide", cohort="study", **review, answer="yes", reason="On insulin")
    assert clinic.call("review/queue", cohort="study")["patients"] == []
    (label,) = map(json.loads, clinic.call("review/labels", cohort="study").splitlines())
    assert (label["text"], label["labels"]) == ("Perhaps Diabetes.", {"diabetes": "yes"})
    amended = note("b1", "Has diabetes.", "b", state="amended")
    retracted = note("f1", "", "f", state="retracted")
    clinic.send(amended, retracted, g1="Has diabetes.", a2="Now asthma.")
    assert night(clinic, 10) == ("bcdg", "", "bcg", "af")
    funnel = clinic.latest()["funnel"]
    assert (funnel["screened_by_run"], funnel["sent"]) == (0, {"answered": 3, "skipped": 1})

    # A new question, a night missed, and the reviewed note changes.
    asked = {"questions": {"cva": "stroke"}, "exclude": {"question": "cva"}}
    clinic.define(version="2", **asked)
    clinic.send(note("c1", "Perhaps Diabetes, still.", "c", state="amended"))
    assert night(clinic, 12) == ("bg", "c", "", "cd")
    runs = clinic.call("cohorts/runs", cohort="study")["runs"]
    assert [(run["date"][-2:], run["state"]) for run in runs] == [
        (d, "done") for d in ("12", "10", "09")
    ]
    assert (runs[0]["definition_changed"], runs[-1]) == (True, first)
    assert clinic.call("cohorts/ids", cohort="study", run=first["id"])["members"] == list("adf")


def test_a_run_screens_only_what_the_current_policy_and_model_have_not_answered(clinic, reader):
    from chartlens.jobs.embedded import file_batch
    from chartlens.policy.loading import with_questions

    partly = with_questions(clinic.policy, {"sugar": "diabetes"})
    file_batch(clinic.store, partly, [note("a1", "Has diabetes.", "a")])
    clinic.send(b1="Has diabetes.")
    clinic.work()
    assert (clinic.run()["funnel"]["screened_by_run"], clinic.lists()[0]) == (1, "ab")
    reused = [a["reused_from"] for a in clinic.audit(kind="note.screened")[-1]["body"]["answers"]]
    assert list(map(bool, reused)) == [True, False]
    assert clinic.run()["batch_id"] is None
    clinic.reader = reader
    assert clinic.run()["funnel"]["screened_by_run"] == 2


def test_a_run_waits_until_its_cut_off_and_then_says_what_is_missing(clinic):
    clinic.send(a1="Has diabetes.", b1="Has diabetes.")
    clinic.work()
    clinic.send(a2="Has asthma.")
    clinic.call("cohorts/run", cohort="study", wait_minutes=30)
    with pytest.raises(ConflictError, match="still going"):
        clinic.call("cohorts/run", cohort="study")
    advance_runs(clinic.store)
    assert clinic.latest()["state"] == "waiting"
    clinic.now += dt.timedelta(minutes=31)
    advance_runs(clinic.store)
    assert (clinic.latest()["state"], clinic.lists()[:2]) == ("partial", ("b", "a"))
    with pytest.raises(ConflictError, match="partial"):
        clinic.call("cohorts/export", cohort="study")


def test_a_run_whose_workers_are_away_ends_at_its_deadline(clinic):
    clinic.send(a1="Has diabetes.")
    clinic.work()
    clinic.define(questions={"new": "Diabetes"}, include={"question": "new"})
    clinic.call("cohorts/run", cohort="study")
    advance_runs(clinic.store)
    clinic.now += dt.timedelta(hours=8)
    advance_runs(clinic.store)
    assert "not screened in time" in clinic.latest()["warnings"][0]
    assert clinic.lists()[:2] == ("", "a")


def test_an_unreadable_note_leaves_its_patient_undecided_until_it_comes_again(clinic):
    clinic.send(replace(note("a2", "", "a"), error="the date is bad"), a1="Has diabetes.")
    assert (clinic.run()["state"], clinic.lists()[:2]) == ("partial", ("", "a"))
    (queued,) = clinic.call("review/queue", cohort="study")["patients"]
    assert [(a["question"], a["lacking"]) for a in queued["answers"]] == [("asthma", "failed")]
    clinic.send(a2="Feels well.")
    assert (clinic.run()["state"], clinic.lists()[:2]) == ("done", ("a", ""))


def test_a_failed_row_with_no_patient_makes_the_next_run_partial(clinic):
    clinic.send(note("x", "", None, error="patient_id is empty"), a1="Has diabetes.")
    assert "name no patient" in clinic.run()["warnings"][0]
    assert clinic.run()["state"] == "done"


def test_a_dead_feed_is_not_a_quiet_night(clinic):
    clinic.define(feeds={"*": 1})
    clinic.send(a1="Has diabetes.")
    assert clinic.run()["state"] == "done"
    clinic.now += dt.timedelta(hours=25)
    assert clinic.run()["warnings"] == ["feed * sent 0 notes in a day, and 1 are expected"]


def test_a_failed_night_is_neither_an_empty_list_nor_the_list_before(clinic):
    clinic.send(a1="Has diabetes.")
    clinic.call("schedules/set", cohort="study", cron="0 2 * * *", zone=ZONE)
    assert night(clinic, 9)[0] == "a"
    clinic.define(include={"question": "diabetis"})
    with pytest.raises(ConflictError, match=r"failed.*diabetis"):
        night(clinic, 10)
    clinic.define()
    assert night(clinic, 11) == ("a", "", "", "")


def test_a_threshold_needs_no_model_and_its_doubts_go_to_review(clinic):
    low = {"phrase": "a low EF", "terms": ["EF"], "units": ["%"], "max": 40}
    clinic.define(thresholds={"low": low}, include={"question": "low", "undocumented": "no"})
    clinic.send(a1="EF 40%.", b1="EF 41%.", c1="Well. EF 35-45%.", d1="Well.")
    assert (clinic.run()["batch_id"], clinic.lists()[:2]) == (None, ("a", "c"))
    (doubt,) = clinic.call("review/queue", cohort="study")["patients"][0]["answers"]
    review = {"patient": "c", "version": doubt["version"], "question": "low", "reason": "The echo"}
    clinic.call("review/decide", cohort="study", **review, answer="yes")
    clinic.run()
    assert (doubt["evidence"], clinic.lists()[:2]) == ([[6, 16]], ("ac", ""))


def test_facts_and_merges_count_for_the_whole_person(clinic):
    adult = [
        {"age": {"min": 18}},
        {"sex": "female"},
        {"fact": "egfr", "min": 30, "within_days": 90},
    ]
    clinic.define(include={"all": [*COHORT["include"]["all"], *adult]})
    clinic.send(a1="Has diabetes.", b1="Has diabetes.", z1="Feels well.")
    person = {"sex": "female", "birth_date": "1970-01-01"}
    rows = [
        {"patient_id": "a", "date": "2030-03-01", "values": {"eGFR": 60}, **person},
        {"patient_id": "a", "date": "2030-01-01", "values": {"egfr": 10}},
        {"patient_id": "b", "date": "2029-01-01", "values": {"egfr": 60}, **person},
    ]
    clinic.call("facts/load", rows=rows)
    assert clinic.run()["funnel"]["facts"] == {"egfr": 2}
    assert clinic.lists() == ("a", "b", "a", "")
    clinic.send(Patient((PatientId("", "z"), PatientId("", "a"))))
    clinic.run()
    assert clinic.lists() == ("z", "b", "", "")


@pytest.mark.parametrize(("cron", "month", "first"), [("30 2 * * *", 3, 8), ("30 1 * * *", 11, 1)])
def test_each_day_has_one_slot_when_the_clocks_change(cron, month, first):
    now = dt.datetime(2030, month, first, 12, tzinfo=dt.UTC)
    slot, days = next_slot(cron, ZONE, now), []
    for _ in range(4 * 24 * 6):
        if (now := now + dt.timedelta(minutes=10)) >= slot:
            days.append(slot.astimezone(ZoneInfo(ZONE)).day - first)
            slot = next_slot(cron, ZONE, now)
    assert days == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("cron", "zone"), [("0 2 * *", "UTC"), ("0 2 30 2 *", "UTC"), ("0 2 * * *", "../Mars")]
)
def test_a_bad_schedule_is_refused(cron, zone):
    with pytest.raises(InputError, match=r"^(cron|zone): "):
        next_slot(cron, zone, dt.datetime.now(dt.UTC))
