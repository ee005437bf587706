"""Damaged files give notes or a clear error, and no message quotes them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chartlens.cohorts.definition import named_cohort
from chartlens.errors import InputError
from chartlens.intake import facts, wire
from chartlens.intake.files import read_bytes
from chartlens.intake.records import Note, ReadOptions
from tests.intake.samples import HEADER, SECRET, cda, document, lines, mdm, obx, read

TEXT = f"{SECRET} has gout.\nEF 35-40%."
RTF = rf"{{\rtf1 {SECRET} \strike no\strike0 gout\par}}"
SAMPLES = {
    "csv": f'{HEADER[:-1]},date\nn1,p1,"{TEXT}",2024-03-25\nn2,p2,{SECRET},25/03/2024\n',
    "hl7": mdm(obx(f"{SECRET}\\.br\\gout~EF"), obx(f"^text^rtf^A^{SECRET}", "ED")),
    "fhir": lines(
        document(TEXT), document(f"<p><s>{SECRET}</s>x</p>", "text/html"), document(RTF, "text/rtf")
    ),
    "ccda": cda(f"<table><tr><td>{SECRET}</td></tr></table>"),
}
THRESHOLD = named_cohort("heart-failure-trial", None)[0].thresholds["ef_reduced"]
PIECES = st.sampled_from(
    [*(bytes([c]) for c in b'\0\r\n",;|^~\\&<>{}[]:/-09 \xff'), b"", b"9" * 30, b"\\ud800"]
)
DAMAGE = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), PIECES), min_size=1, max_size=5)


def damaged(sample, damage):
    data = sample if isinstance(sample, bytes) else sample.encode()
    for share, cut, piece in damage:
        data = data[: (at := int(share * len(data)))] + piece + data[at + cut :]
    return data


@pytest.mark.parametrize("kind", SAMPLES)
@given(damage=DAMAGE)
def test_a_damaged_file_of_notes(kind, damage):
    try:
        notes = [
            r
            for r in read_bytes(damaged(SAMPLES[kind], damage), ReadOptions())
            if isinstance(r, Note)
        ]
    except InputError as error:
        assert SECRET not in str(error)
    else:
        assert not [note for note in notes if SECRET in f"{note.error} {note.place}"]
        assert len(list(wire.from_part(next(wire.to_parts(notes))))) == len(notes)


@given(DAMAGE)
def test_a_damaged_part_or_table_of_facts(damage):
    part = next(wire.to_parts(read(SAMPLES["csv"])))
    table = f'patient_id,date,egfr\np,2024-01-02,"{SECRET}"\n'
    for attempt in (
        wire.from_part(damaged(part, damage)),
        facts.read(damaged(table, damage), ReadOptions()),
    ):
        try:
            list(attempt)
        except InputError as error:
            assert SECRET not in str(error)


@given(
    st.lists(
        st.sampled_from(["EF", " ", "4", "0", "%", "-", ".", ",", "<", "to", "\n", "٣"]),
        max_size=25,
    )
)
def test_any_text_gives_a_threshold_an_answer(pieces):
    text = "".join(pieces)
    label, spans = THRESHOLD.read(text)
    assert (label == "undocumented") == (not spans) and all("EF" in text[a:b] for a, b in spans)
