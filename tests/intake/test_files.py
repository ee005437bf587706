import datetime as dt
import gzip
import json
import random
import subprocess
import sys

import pytest

from chartlens.errors import InputError, TooLargeError
from chartlens.intake import files
from chartlens.intake.checks import checked
from chartlens.intake.limits import MAX_ID_CHARS, MAX_NOTE_CHARS
from chartlens.intake.records import Note, NoteId, PatientId, ReadOptions
from chartlens.intake.text import decode
from tests.intake import samples
from tests.intake.samples import HEADER, SECRET, b64, cda, document, lines, mdm, obx, read


def read_folder(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(files.read_paths([folder], ReadOptions()))


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["38.5°C", "±", "ÉÈ", "µg ½ “x”", "a" * 5000 + "é"], ids=range(5))
def test_short_and_long_text_is_decoded_exactly(text, codec):
    assert decode(text.encode(codec)) == text


def test_an_export_folder_resolves_attachments_across_its_files(tmp_path):
    note = document(content=[{"attachment": {"url": "Binary/b1"}}])
    binary = {"resourceType": "Binary", "id": "b1", "data": b64("Hi")}
    export = {
        "DocumentReference.ndjson.gz": gzip.compress(lines(note).encode()),
        "z/Binary.ndjson": lines(binary),
        "log.ndjson": lines({"exportId": "e", "eventId": "kickoff"}),
        "README.txt": "About this export",
        ".DS_Store": b"\0\1",
    }
    (found,) = read_folder(tmp_path, export)
    assert (found.place, found.text) == ("DocumentReference.ndjson.gz, line 1", "Hi")


def test_text_files_share_a_patient_only_when_their_names_say_so(tmp_path):
    names = ["007__a.txt", "2024/007.txt", "2024/008.txt", "2024/007__a.txt"]
    notes = {n.id.id: n for n in read_folder(tmp_path, dict.fromkeys(names, "Fever, no cough"))}
    assert notes["007__a"].patient == notes["2024/007__a"].patient == ("", "007")
    assert len({note.patient for note in notes.values()}) == 3
    assert {note.text for note in notes.values()} == {"Fever, no cough"}


def test_an_export_named_txt_is_read_as_an_export(tmp_path):
    exports = {"a.txt": (HEADER + "n1,p1,a\n").encode("utf-16"), "b.txt": mdm(obx("b"))}
    assert [note.id.id for note in read_folder(tmp_path, exports)] == ["n1", "D1"]


def test_an_unreadable_file_fails_alone_unless_it_is_the_only_one(tmp_path):
    with pytest.raises(InputError, match=r"^a\.csv: "):
        read_folder(tmp_path, {"a.csv": "x,y\n"})
    notes = read_folder(tmp_path, {"b.csv": HEADER + "n1,p1,a\n"})
    assert [(n.place, bool(n.error)) for n in notes] == [("b.csv, row 2", False), ("a.csv", True)]


def test_a_missing_file_and_an_export_without_documents_are_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be opened"):
        list(files.read_paths([tmp_path / "none.csv"], ReadOptions()))
    with pytest.raises(InputError, match="no notes"):
        read_folder(tmp_path, {"a.json": lines({"resourceType": "OperationOutcome"})})


def test_the_part_limit_binds_parts_and_not_local_files(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_PART_BYTES", 10)
    with pytest.raises(TooLargeError):
        read(HEADER + "n1,p1,a\n")
    assert read_folder(tmp_path, {"a.csv": HEADER + "n1,p1,a\n"})[0].text == "a"


def test_an_overlong_note_or_id_fails_alone():
    rows = (
        f"n1,p1,{'a' * (MAX_NOTE_CHARS + 1)}\n{'n' * (MAX_ID_CHARS + 1)},p1,a\nn3,p1,{'a' * 10**6}"
    )
    assert ["longer" in (note.error or "") for note in read(HEADER + rows)] == [True, True, False]


def test_checks_clean_a_note_and_are_idempotent():
    naive = dt.datetime.fromisoformat("2024-01-02")
    raw = Note("", NoteId("", " n\0"), PatientId("", "p"), text="a\r\0\nb\ud800\r", updated=naive)
    note = checked(raw)
    assert (note.id.id, note.text, note.updated.tzinfo) == ("n", "a\nb\ufffd\n", dt.UTC)
    for once in (note, checked(Note("")), checked(Note("", NoteId("", "n" * 999)))):
        assert checked(once) == once


def test_only_a_retraction_may_lack_a_patient():
    assert checked(Note("", NoteId("", "n"))).error == "the patient id is missing"
    assert checked(Note("", NoteId("", "n"), state="retracted")).error is None


WHOLE = {
    "csv": f'note_id,patient_id,text,date\nn1,p1,"{SECRET}, {SECRET}",2024-01-02\n'.encode(),
    "gzip": gzip.compress(f"{HEADER}n1,p1,{SECRET}\n".encode(), mtime=0),
    "xlsx": samples.workbook([["note_id", "patient_id", "text"], ["n1", "p1", SECRET]]),
    "parquet": samples.parquet(note_id=["n1"], patient_id=["p1"], text=[SECRET]),
    "fhir": json.dumps(document(f"<p>{SECRET}</p>", date="2024-01-02")).encode(),
    "hl7": mdm(obx(SECRET), obx(r"{\rtf1 \'e9 " + SECRET + "}", label="B")).encode(),
    "ccda": cda(SECRET).encode(),
}


@pytest.mark.parametrize("form", WHOLE)
def test_a_damaged_file_raises_only_input_errors_that_quote_nothing(form):
    dice, messages = random.Random(1), []
    for _ in range(60):
        data = bytearray(WHOLE[form])
        at = dice.randrange(len(data))
        data[at : at + dice.choice([1, 5, 10**6])] = dice.randbytes(dice.randrange(2))
        try:
            messages += [getattr(record, "error", None) or "" for record in read(bytes(data))]
        except InputError as error:
            messages.append(str(error))
    assert any(messages)
    assert SECRET[:4] not in "".join(messages)


def test_reading_csv_imports_no_other_format_s_parser():
    script = (
        "import sys; from chartlens.intake import files, records\n"
        "list(files.read_bytes(b'id,mrn,text\\n1,2,a', records.ReadOptions()))\n"
        "print({'pyarrow', 'pypdf', 'lxml', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
