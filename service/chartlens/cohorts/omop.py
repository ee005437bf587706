"""A run as rows for the COHORT and NOTE_NLP tables of the OMOP Common Data Model 5.4."""

from collections.abc import Iterable
from itertools import count

from chartlens import __version__
from chartlens.errors import InputError
from chartlens.messages import Download, Fields
from chartlens.spreadsheets import plain_csv

from .plan import Plan, Run
from .snapshot import cited_answers

COHORT = ("cohort_definition_id", "subject_id", "cohort_start_date", "cohort_end_date")
NOTE_NLP = (
    *("note_nlp_id", "note_id", "section_concept_id", "snippet", "offset", "lexical_variant"),
    *("note_nlp_concept_id", "note_nlp_source_concept_id", "nlp_system", "nlp_date"),
    *("nlp_datetime", "term_exists", "term_temporal", "term_modifiers"),
)


def cohort(pages: Iterable[list[Fields]], run: Run, plan: Plan) -> Download:
    """Members only, each for the run's day."""
    if plan.cohort.omop_id is None:
        raise InputError("an OMOP cohort needs a number; set omop_id in the cohort, and run it")
    values = [
        (plan.cohort.omop_id, _whole(row["patient_id"], "patient"), run.date, run.date)
        for page in pages
        for row in page
        if row["verdict"] == "in"
    ]
    return Download("csv", plain_csv([[dict(zip(COHORT, v, strict=True)) for v in values]], COHORT))


def note_nlp(pages: Iterable[list[Fields]], run: Run, plan: Plan) -> Download:
    """The answers behind the verdicts. No snippet: that would be the note's text."""
    numbers = count(1)
    sides = {"positive": "Y", "negative": "N"}
    exists = {"yes": "Y", "no": "N"} | {o.label: sides.get(o.side) for o in plan.policy.options}
    rows = [
        {
            "note_nlp_id": next(numbers),
            "note_id": _whole(answer["note_id"], "note"),
            "offset": answer["evidence"][0][0] if answer["evidence"] else None,
            "lexical_variant": plan.phrases[answer["question"]][:250],
            "note_nlp_concept_id": 0,
            "nlp_system": f"Chartlens {__version__}",
            "nlp_date": run.date,
            "term_exists": exists.get(answer["answer"]),
            "term_modifiers": f"answer={answer['answer']};record={answer['record']}",
        }
        for page in pages
        for row in page
        for answer in cited_answers(row)
    ]
    return Download("csv", plain_csv([rows], NOTE_NLP))


def _whole(name: str | None, kind: str) -> int:
    if not (name and name.isascii() and name.isdecimal() and len(name) < 19):
        raise InputError(f"OMOP ids are whole numbers, and a {kind}'s id here is not; export CSV")
    return int(name)
