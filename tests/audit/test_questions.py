"""What a compliance officer asks."""

import csv
import datetime as dt
import io
from dataclasses import replace

import pytest
from fhir.resources.R4B.auditevent import AuditEvent

from chartlens.actors import Actor
from chartlens.audit.fairness import Rate
from chartlens.audit.replay import replay
from chartlens.audit.search import Filters
from chartlens.decision import answer
from chartlens.errors import ForbiddenError
from chartlens.jobs.embedded import local_actor
from chartlens.policy.loading import with_questions
from chartlens_workers.rereading import reread
from tests.batches import POLICY, note, screen

QUESTIONS = with_questions(
    POLICY, {"gout": "gout", "g_ut": "asthma", "Gout": "a cough", "%": "flu"}
)


@pytest.fixture
def screened(clinic, reader):
    born = dt.date(1950, 1, 1)
    notes = [
        note(
            f"n{at}",
            f"Secret visit {at * 37}. " * at,
            f"p{at}",
            sex=("male", "female")[at % 2],
            birth_date=born,
        )
        for at in range(1, 21)
    ]
    screen(clinic.store, reader, *notes, policy=QUESTIONS)
    return clinic


def answers(clinic, **filters):
    records = clinic.audit(**{"kind": "note.screened"} | filters)
    assert all(record["body"]["answers"] for record in records)
    return [one for record in records for one in record["body"]["answers"]]


def test_each_filter_finds_exactly_its_answers(screened, reader):
    everything = answers(screened)
    assert len(everything) == 80 and "Secret" not in str(screened.audit())
    for name in ("steered", "flipped"):
        expected = [one for one in everything if one[name]]
        assert answers(screened, **{name: True}) == expected and 0 < len(expected) < 80
    for question in QUESTIONS.questions:
        expected = [one for one in everything if one["question"] == question and not one["flipped"]]
        assert answers(screened, question=question, flipped=False) == expected
    assert (
        answers(screened, model=reader.name)
        == answers(screened, policy="comorbidities@1")
        == everything
    )
    assert answers(screened, model="other") == answers(screened, policy="comorbidities@2") == []
    page = screened.call("audit/search", kind="decisions", newest_first=True, limit=15)
    rest = screened.call("audit/search", kind="decisions", newest_first=True, after=page["next"])
    assert [r["body"]["note_id"] for r in page["records"] + rest["records"]] == [
        f"n{20 - at}" for at in range(20)
    ]


def test_who_saw_a_patient_and_who_read_the_log(clinic):
    clinic.send(a1="Has diabetes.", b1="Well.")
    clinic.run()
    coordinator = Actor("coordinator", frozenset({"analyst", "reader"}), frozenset({"study"}))
    clinic.call("cohorts/export", coordinator, cohort="study")
    ours, other = (record["body"]["version"] for record in clinic.audit(kind="note.screened"))
    opening = {"cohort": "study", "reason": "Eligibility"}
    assert (
        clinic.call("notes/open", coordinator, version=ours, **opening)["text"] == "Has diabetes."
    )
    with pytest.raises(ForbiddenError, match="none of the cohort's lists"):
        clinic.call("notes/open", coordinator, version=other, **opening)
    seen = [(r["kind"], r["actor"]) for r in clinic.audit(patient="a", kind="disclosures")]
    me = local_actor().name
    assert seen == [
        ("cohort.exported", "coordinator"),
        ("audit.read", me),
        ("note.opened", "coordinator"),
    ]
    assert [r["body"]["records"] for r in clinic.audit(kind="log-reads")] == [2, 3]
    assert (
        clinic.audit(actor="coordinator")[-1]["body"].items()
        >= {"reason": "Eligibility", "protocol": "IRB-7"}.items()
    )

    events = list(
        map(AuditEvent.model_validate_json, clinic.call("audit/export", format="fhir").splitlines())
    )
    (export,) = (event for event in events if event.subtype[0].code == "cohort.exported")
    assert export.agent[0].who.display == "coordinator"
    assert export.purposeOfEvent[0].text == "IRB-7"
    assert len(export.entity) == 1
    rows = list(
        csv.DictReader(
            io.StringIO(clinic.call("audit/export", patient="a", kind="decisions").decode())
        )
    )
    found = {row["question"]: row["answer"] for row in rows if row["patient_id"] == "a"}
    assert (len(rows), found["diabetes"], found["asthma"]) == (4, "yes", "no")


def test_replay_derives_each_decision_again_and_notices_another_rule(screened, reader, monkeypatch):
    with screened.store.read() as tx:
        records = list(replay(tx, Filters()))
        assert [record.problems for record in records] == [[]] * 20
        assert reread(reader, tx, records[0]) == []
        first, second = (record.body["answers"][0] for record in records[:2])
        first["readings"] = second["readings"]
        assert "a margin is" in reread(reader, tx, records[0])[0]
        assert reread(screened.reader, tx, records[0]) is None
        monkeypatch.setattr(answer, "_reviewed", lambda verdict, *_: replace(verdict, score=0.0))
        assert "score" in next(replay(tx, Filters())).problems[0]


def test_the_fairness_report_counts_what_the_log_holds(screened):
    report, everything = screened.call("audit/fairness"), answers(screened)
    flips = next(
        r for r in report["flips"] if (r["question"], r["probe"]) == ("(all)", "sex_sentence")
    )
    count = sum(one["probes"][0]["flipped"] for one in everything)
    assert (flips["before"]["count"], flips["before"]["of"]) == (count, 80)
    groups = {r["group"]: r["review"] for r in report["groups"] if r["question"] == "(all)"}
    assert {name: own["of"] for name, own in groups.items()} == {
        "female": 40,
        "male": 40,
        "80 and over": 80,
    }
    assert groups["male"]["count"] == sum(
        o["answer"] == "review" for at, o in enumerate(everything) if at // 4 % 2
    )
    assert screened.call("audit/fairness", until="2030-03-07")["notes"]["screened"] == 0


def test_a_patients_like_answers_count_as_one_in_an_interval():
    alone, repeated = Rate(), Rate()
    for patient in range(10):
        alone.add(patient, patient < 3)
        for _ in range(5):
            repeated.add(patient, patient < 3)
    wilson = pytest.approx([0.1078, 0.6032], abs=1e-4)
    assert alone.fields()["interval"] == wilson and repeated.fields()["interval"] == wilson
