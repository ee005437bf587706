"""Which version of a note stands, in whatever order and batches its messages arrive."""

from datetime import UTC, datetime
from itertools import permutations

import pytest

from chartlens.intake.records import Patient, PatientId
from chartlens.policy.settings import Admission
from tests.batches import POLICY, note, rows, screen


def on(day):
    return datetime(2025, 1, day, tzinfo=UTC)


# Each story's messages, and the places in it of those whose answers stand.
STORIES = {
    "replaced": ([{}, {"number": "n2", "text": "No gout.", "replaces": ["n1"]}], {1}),
    "chain": (
        [{}, {"number": "n2", "replaces": ["n1"]}, {"number": "n3", "replaces": ["n2"]}],
        {2},
    ),
    "amended": ([{}, {"text": "No gout.", "state": "amended"}], {1}),
    "edited": ([{"updated": on(1)}, {"text": "No gout.", "updated": on(2)}], {1}),
    "retracted": ([{}, {"text": "", "state": "retracted"}], set()),
    "bare retraction": ([{}, {"text": "", "state": "retracted", "patient": None}], set()),
    "refiled": ([{"updated": on(1)}, {"patient": "p2", "updated": on(2)}], {1}),
    "retracted and refiled": (
        [
            {"updated": on(1)},
            {"text": "", "state": "retracted", "updated": on(2)},
            {"patient": "p2", "updated": on(3)},
        ],
        {2},
    ),
    "draft": ([{}, {"text": "Maybe.", "state": "preliminary"}], {0}),
    "notification": ([{}, {"text": ""}], {0}),
    "addendum": ([{}, {"number": "n2", "text": "Also asthma."}], {0, 1}),
}


@pytest.mark.parametrize("story", STORIES)
def test_the_same_version_stands_in_every_order(store, reader, story):
    messages, standing = STORIES[story]
    for run, order in enumerate(permutations(range(len(messages)))):
        for together in (False, True):
            scope, notes = f"{run}{together}", []
            for at in order:
                fields = messages[at] | {"number": scope + messages[at].get("number", "n1")}
                fields["replaces"] = [scope + old for old in fields.get("replaces", ())]
                notes.append(note(**fields))
            groups = [notes] if together else [[one] for one in notes]
            batches = [screen(store, reader, *group) for group in groups]
            found = [row["status"] for batch in batches for row in rows(store, batch)]
            assert found == ["ok" if at in standing else "skipped" for at in order], scope


def test_a_patients_duplicate_is_read_once_and_another_patients_is_not_shared(store, reader):
    batch = screen(store, reader, note(), note(), note("n2"), note("n3", patient="p2"))
    first, resent, copy, other = rows(store, batch)
    assert (resent["status"], "duplicate" in resent["reason"]) == ("skipped", True)
    assert (copy["reused_from"], copy["readings"]) == (first["record"], first["readings"])
    assert other["reused_from"] is None


def test_two_different_notes_under_one_id_are_not_taken_for_versions(store, reader):
    first, second = rows(store, screen(store, reader, note(), note(text="Other.", patient="p2")))
    assert (first["status"], second["status"]) == ("ok", "error")
    assert "make the ids unique" in second["reason"]


@pytest.mark.parametrize(
    ("fields", "setting"),
    [({"state": "superseded"}, "superseded"), ({"restricted": True}, "restricted")],
)
def test_a_policy_can_admit_what_is_skipped_by_default(store, reader, fields, setting):
    (row,) = rows(store, screen(store, reader, note(**fields)))
    assert f"admit.{setting}" in row["reason"]
    policy = type(POLICY)(**POLICY.model_dump() | {"admit": Admission(**{setting: True})})
    (row,) = rows(store, screen(store, reader, note(**fields), policy=policy))
    assert row["status"] == "ok"


def test_a_merge_makes_one_patient_of_earlier_answers(store, reader):
    batch = screen(store, reader, note(), note("n2", patient="p2"), note("n3", patient="p3"))
    screen(store, reader, Patient((PatientId("", "p2"), PatientId("", "p1"))))
    assert [row["patient_id"] for row in rows(store, batch)] == ["p2", "p2", "p3"]
