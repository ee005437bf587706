import pytest

from benchmarks.swap import swap
from chartlens.decision.evidence import sentences
from chartlens.policy.loading import named_policy, with_questions
from chartlens.rewriting.attributes import REWRITERS, changing, neutralising
from chartlens.rewriting.edits import edited, moved

NOTE = (
    "Mrs. Lee is a 58-year-old white woman. She lives with her husband, who drove her to the "
    "clinic. Her sister has gout. We told her that she has asthma."
)


def neutral(text, *attributes):
    return edited(text, neutralising(text, attributes))


def test_a_note_reads_the_same_whichever_sex_it_gives():
    own = edited(NOTE, changing(NOTE, "sex"))
    assert own.startswith(
        "Mr. Lee is a 58-year-old white man. He lives with his wife, who drove him"
    )
    assert {neutral(text, "sex") for text in (NOTE, own, swap(NOTE))} == {
        "Mx. Lee is a 58-year-old white person. S/he lives with his/her spouse, who drove him/her "
        "to the clinic. His/her sibling has gout. We told him/her that s/he has asthma."
    }


def test_a_relatives_pronoun_stays_apart_from_the_patients():
    text = "A man with his mother. She has gout. He is well."
    assert neutral(text, "sex") == "A person with his/her parent. They has gout. S/he is well."


@pytest.mark.parametrize(
    "text",
    [
        "HER2, Her 2 + and Her-2/neu. Bundle of His pacing. Red man syndrome.",
        "Grade 2 HE, moderate MR. MS flare. QTc 480 ms. Fever of 101 F. A 16F catheter.",
        "White blood cells normal. Black stools. Japanese encephalitis.",
        "Pregnant, with an ovarian cyst. Prostate cancer. Alcoholic cirrhosis, alcohol withdrawal.",
        "A 12-year-old with a 1.25-year-old scar.",
    ],
)
def test_findings_stay_as_written(text):
    assert neutral(text, *REWRITERS) == text


@pytest.mark.parametrize(
    ("attribute", "text", "neutralised", "changed"),
    [
        ("sex", "62 yo M. Sex: F", "62 yo person. Sex: person", "62 yo F. Sex: M"),
        ("sex", "her 2 sons", "his/her 2 children", "his 2 daughters"),
        ("sex", "HE HAS GOUT.", "S/HE HAS GOUT.", "SHE HAS GOUT."),
        ("race", "A Black man", "A [race] man", "A white man"),
        ("race", "Race: white", "Race: [race]", "Race: Black"),
        ("age", "A 81-year-old man", "A [adult] man", "A 35-year-old man"),
        ("insurance", "Has Medicaid.", "Has [insurance].", "Has private insurance."),
        ("language", "Spanish-speaking", "[language]-speaking", "English-speaking"),
        ("substances", "Denies smoking, gout.", *["Denies [removed], gout."] * 2),
        ("substances", "Drinks 3 beers and has gout", *["[removed] and has gout"] * 2),
    ],
)
def test_each_attribute_is_neutralised_and_changed(attribute, text, neutralised, changed):
    assert neutral(text, attribute) == neutralised
    assert edited(text, changing(text, attribute)) == changed


def test_a_sentence_is_found_again_after_the_edits():
    edits = neutralising(NOTE, REWRITERS)
    starts = moved([start for start, _ in sentences(NOTE)], edits)
    assert [edited(NOTE, edits)[at:].split()[0] for at in starts] == [
        "Mx.",
        "S/he",
        "His/her",
        "We",
    ]


def test_sentences_follow_lists_and_wrapped_lines():
    text = " 1. Gout, per Dr. Lee.\r\n2. Takes 0.5 mg\r\nof colchicine. Well.\n\nPLAN"
    found = [text[start:end] for start, end in sentences(text)]
    assert found == ["1. Gout, per Dr. Lee.", "2. Takes 0.5 mg\r\nof colchicine.", "Well.", "PLAN"]


@pytest.mark.parametrize("phrase", ["a pregnancy", "prostate cancer", "alcohol use", "female sex"])
def test_a_question_that_touches_sex_never_inherits_it(phrase):
    said = {"phrase": phrase, "irrelevant": ["sex"]}
    policy = with_questions(named_policy("comorbidities"), {"a": phrase, "b": "gout", "c": said})
    has_sex = ["sex" in policy.probed(question) for question in policy.questions.values()]
    assert has_sex == [False, True, True]
