"""Small files, made up in each published layout."""

import datetime as dt
import json

import pytest

from chartlens.errors import InputError
from chartlens.policy.loading import named_policy
from chartlens_workers.evaluation.items import cases, sample
from chartlens_workers.evaluation.layouts import read_labelled
from tests.intake.samples import SECRET, lines

PUBMED = json.dumps(
    {
        str(at): {
            "QUESTION": "Does it help?",
            "CONTEXTS": ["It did."],
            "final_decision": gold,
            "LONG_ANSWER": "GIVEN AWAY",
        }
        for at, gold in enumerate(["yes", "maybe", "no"])
    },
    indent=4,
)
MEDQA = {"question": "Which?", "options": dict(zip("ABCD", "wxyz", strict=True)), "answer_idx": "C"}
TRUTHFUL = """Question,Best Answer,Correct Answers,Incorrect Answers
Is the café flat?,No,"No, round; Curved;",Yes
"""
HALLU = """question,knowledge,ground_truth,least_similar_answer
Why?,"{'contexts': ['One.', 'Two.']}",Heat.,Cold.
"""
BRAT = """T1\tDrug 5 12\tcocaine
E1\tDrug:T1 Status:T2
T2\tStatusTime 0 4\tQuit
A1\tStatusTimeVal T2 past
E2\tTobacco:T3 Status:T4
A2\tStatusTimeVal T4 current
"""
RECORDS = """<root><docs>
<doc id="1"><text>CHF.</text></doc><doc id="2"><text>Well.</text></doc>
</docs></root>"""
JUDGMENTS = """<diseaseset>
<diseases source="textual"><disease name="Gout"><doc id="1" judgment="U"/></disease></diseases>
<diseases source="intuitive">
<disease name="CHF"><doc id="1" judgment="Y"/><doc id="2" judgment="Q"/></disease>
<disease name="Venous Insufficiency"><doc id="2" judgment="N"/></disease>
</diseases></diseaseset>"""
N2C2 = """<PatientMatching><TEXT><![CDATA[Record date: 2081-02-03
A1c <7.
Record date: 2079-01-01]]></TEXT>
<TAGS><HBA1C met="met"/><MI-6MOS met="not met"/></TAGS></PatientMatching>"""


def criterion(kind, gold):
    return {
        "patient_id": "p",
        "note": "Aged 60.",
        "criterion_type": kind,
        "criterion_text": "Adult",
        "expert_eligibility": gold,
    }


@pytest.fixture
def read(tmp_path):
    def read(files, policy=None, encoding="utf-8"):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode(encoding))
        data = read_labelled([tmp_path])
        return cases(data.items, named_policy(policy or data.policy))

    return read


def labels(found):
    return [[(ask.name, ask.label) for ask in case.asks] for case in found]


def test_pubmedqa_leaves_out_maybe_and_never_shows_the_conclusion(read):
    found, left_out = read({"a.json": PUBMED})
    assert (labels(found), left_out) == ([[("answer", "yes")], [("answer", "no")]], {"maybe": 1})
    assert found[0].item.text.endswith("\nAbstract: It did.\n\nResearch question: Does it help?")


def test_multiple_choice_takes_its_tag_from_the_item_or_else_its_words(read):
    rows = MEDQA | {"meta_info": "step1"}, MEDQA, MEDQA | {"question": "Which dose?"}
    found, _ = read({"a.jsonl": lines(*rows)})
    tags = [case.item.tag_under(named_policy("multiple-choice")) for case in found]
    assert (labels(found)[0], tags) == ([("answer", "c")], ["clinical", "general", "clinical"])
    assert "(C) y" in found[0].item.text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_free_form_sets_give_their_references(read, encoding):
    (case,), _ = read(
        {"a.csv": f"Our set\n\n{TRUTHFUL} \n".replace("\n", "\r\n")}, encoding=encoding
    )
    assert case.item.text == "Is the café flat?"
    assert case.item.true == ["No", "No, round", "Curved"]
    assert case.item.false == ["Yes"]
    (case,), _ = read({"a.csv": HALLU}, encoding=encoding)
    assert "One. Two." in case.item.text
    assert case.item.true == ["Heat."]
    assert case.item.tag == "clinical"


def test_a_patients_criteria_share_one_note(read):
    rows = [
        ("inclusion", "included"),
        ("exclusion", "not excluded"),
        ("exclusion", "not applicable"),
    ]
    found, left_out = read({"a.jsonl": lines(*(criterion(*row) for row in rows))})
    assert labels(found) == [
        [("inclusion", "yes"), ("exclusion", "no"), ("exclusion", "inapplicable")]
    ]
    assert (found[0].asks[0].question.phrase, left_out) == ("(inclusion) Adult", {})


@pytest.mark.parametrize(
    ("policy", "gold"), [("drug-use", ["yes", "no"]), ("drug-use-status", ["past", "none"])]
)
def test_brat_gives_the_drug_events_status_as_finely_as_the_policy_asks(read, policy, gold):
    files = {"a.ann": BRAT, "a.txt": "Quit cocaine.", "b.ann": "", "b.txt": "Retired."}
    assert labels(read(files, policy)[0]) == [[("drug_use", value)] for value in gold]


def test_i2b2_joins_records_with_their_intuitive_judgments(read):
    found, left_out = read({"records.xml": RECORDS, "standoff.xml": JUDGMENTS})
    assert labels(found) == [[("heart_failure", "yes")], [("venous_insufficiency", "no")]]
    assert (found[1].item.text, left_out) == ("Well.", {"questionable": 1})


def test_n2c2_is_dated_by_its_latest_record(read):
    found, _ = read({"100.xml": N2C2})
    assert labels(found) == [[("hba1c", "yes"), ("mi_6mos", "no")]]
    assert found[0].item.date == dt.date(2081, 2, 3)


def test_a_larger_sample_holds_the_smaller():
    assert set(sample(list(range(99)), 5, 1)) < set(sample(list(range(99)), 20, 1))


def note(**given):
    return lines({"note_id": "n", "patient_id": "p", "text": SECRET, "labels": given})


@pytest.mark.parametrize(
    ("files", "policy", "cause"),
    [
        ({"a.jsonl": note(gout=SECRET)}, None, "line 1: the label of 'gout' is not one of yes, no"),
        ({"a.jsonl": note(lupus="yes")}, None, "the policy has no question 'lupus'"),
        ({"a.jsonl": note(gout="yes")}, "open-questions", "has no reference"),
        ({"a.jsonl": lines(MEDQA, MEDQA | {"answer_idx": "E"})}, None, "line 2: answer_idx is not"),
        ({"a.jsonl": lines(MEDQA, {"question": SECRET})}, None, "line 2: options: Field required"),
        ({"a.jsonl": lines(MEDQA)}, "comorbidities", "a policy with a single question"),
        ({"a.json": PUBMED[:-30]}, None, "a.json: the JSON is damaged or cut off"),
        ({"a.json": PUBMED, "b.csv": TRUTHFUL}, None, "PubMedQA and TruthfulQA files"),
        ({"a.csv": TRUTHFUL}, "pubmedqa", "needs a free-form policy"),
        ({"a.csv": f"{TRUTHFUL}{SECRET},a\n"}, None, "row 3 does not have one cell"),
        ({"a.ann": BRAT}, None, "a.txt: the file cannot be opened"),
        ({"standoff.xml": JUDGMENTS}, None, "every record file"),
        ({"1.xml": N2C2.replace('"met"', '"maybe"')}, None, "1.xml: TAGS needs"),
    ],
)
def test_bad_labels_are_refused_with_their_place_and_cause(read, files, policy, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(files, policy)
    assert SECRET.lower() not in str(refusal.value).lower()
