import datetime as dt
import gzip
import io
import json
import zipfile

import pyarrow as pa
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from chartlens.errors import InputError, TooLargeError
from chartlens.intake import files
from tests.intake.samples import HEADER, SECRET, lines, one, parquet, read, workbook

CLEAN = 'note_id,patient_id,text\nn1,007,"Ménière’s, 38.5°C\nno ""gout"""\n'  # noqa: RUF001
TEXT = 'Ménière’s, 38.5°C\nno "gout"'  # noqa: RUF001
COLUMNS = ["note_id", "patient_id", "text"]
ROW = {"note_id": "n1", "patient_id": "007", "text": TEXT}


def outcomes(notes):
    return [(note.place, note.id and note.id.id, bool(note.error)) for note in notes]


ORDINARY = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";", 4),
    "tabs": CLEAN.replace(",", "\t", 4),
    "padded": CLEAN.replace(",", ", ", 4),
    "header case": CLEAN.replace(HEADER, " Note ID,PATIENT-ID,Text \n"),
    "omop": CLEAN.replace(HEADER, "note_id,person_id,note_text\n"),
    "mimic": CLEAN.replace(HEADER, "ROW_ID,SUBJECT_ID,TEXT\n"),
    "title": 'Notes, "March\n\n' + CLEAN,
    "blank rows and a footer": CLEAN + "\n,,\n(1 row affected)\n",
    "nul": CLEAN.replace("no ", "no \0"),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": lines(ROW),
    "json array": json.dumps([ROW], indent=2),
    "json wrapper": json.dumps({"notes": [ROW]}),
    "xlsx": workbook([["Export"], [], COLUMNS, list(ROW.values())]),
    "parquet": parquet(**{name: [value] for name, value in ROW.items()}),
}


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_files_give_the_clean_result(form):
    note = one(ORDINARY[form])
    assert (note.id, note.patient, note.text, note.error) == (("", "n1"), ("", "007"), TEXT, None)


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    notes = read(f'Title\n{HEADER}n1,p1,"a\nb"\n\nn2,p2,c\n')
    assert [note.place for note in notes] == ["row 3", "row 5"]


@pytest.mark.parametrize(
    "bad",
    [
        'n2,p2,"never closed',
        'n2,p2,"he said "stop" and\nfever, cough, and chills\nleft"',
        "n2,p2,no fever, has gout",
        "n2,p2",
        "n2,NA,text",
    ],
)
def test_a_bad_row_fails_alone(bad):
    notes = read(f'{HEADER}n1,p1,a\n{bad}\nn3,p3,b\nn4,p4,"c\nd"\n')
    assert outcomes(notes) == [
        ("row 2", "n1", False),
        ("row 3", "n2", True),
        ("row 4", "n3", False),
        ("row 5", "n4", False),
    ]


def test_a_file_cut_inside_a_quoted_field_does_not_pass_as_whole():
    notes = read(f'{HEADER}n1,p1,a\nn2,p2,"The patient has\nfever, cough, no')
    assert outcomes(notes) == [("row 2", "n1", False), ("row 3", "n2", True)]


def test_a_short_row_is_read_unless_its_text_goes_on_in_the_next_line():
    notes = read("note_id,patient_id,text,date\nn1,p1,a\nn2,p2,has no\ngout,2024-01-02\n")
    assert [bool(note.error) for note in notes] == [False, True, True]


def test_quotes_in_an_unquoted_tsv_are_characters():
    note = one('note_id\tpatient_id\ttext\nn1\tp1\t"Dizzy" for a week\n')
    assert note.text == '"Dizzy" for a week'


def test_a_missing_column_names_the_option_that_maps_it():
    data = "note_id,patient_id,NOTE_TXT\nn1,p1,a\n"
    with pytest.raises(InputError, match="--column text="):
        read(data)
    assert one(data, columns={"text": "note txt"}).text == "a"


@pytest.mark.parametrize(
    "data",
    [
        f"{SECRET},{SECRET},{SECRET}\n",
        lines({SECRET: SECRET}),
        workbook([[SECRET, SECRET]]),
        HEADER,
        "[]",
        " \n",
        "note_id,patient_id,text,Text\nn1,p1,a,b\n",
    ],
    ids=["no header", "json keys", "xlsx", "no rows", "no items", "empty", "two text columns"],
)
def test_a_file_without_usable_notes_is_refused_and_not_quoted(data):
    with pytest.raises(InputError) as refusal:
        read(data)
    assert SECRET not in str(refusal.value)


def dated(*values, **options):
    body = "".join(f'n{at},p1,a,"{value}"\n' for at, value in enumerate(values))
    return read("note_id,patient_id,text,date\n" + body, **options)


@pytest.mark.parametrize(
    "value",
    [
        *("2024-03-25", "2024/3/25", "20240325", "2024-03-25T23:30:00-05:00", "25.03.2024"),
        *("3/25/24", "3/25/2024 4:05 PM", "25-MAR-24", "March 25, 2024", "25MAR2024:10:00:00"),
    ],
)
def test_usual_date_spellings_are_read(value):
    assert dated(value)[0].date == dt.date(2024, 3, 25)


def test_day_and_month_are_never_guessed():
    assert "--date-order" in dated("01/02/2024")[0].error
    assert "--date-order" in dated("01/02/2024", "25/02/2024", "02/25/2024")[0].error
    assert dated("01/02/2024", date_order="mdy")[0].date == dt.date(2024, 1, 2)
    assert dated("01/02/2024", "25/02/2024")[0].date == dt.date(2024, 2, 1)


@pytest.mark.parametrize("value", [SECRET, "2024-02-30", "March 25", "45376"])
def test_what_is_not_a_whole_date_fails_without_being_quoted(value):
    assert dated(value)[0].error == "date is not a date; write it as YYYY-MM-DD"


def test_null_spellings_are_empty_values():
    note = one("note_id,patient_id,text,date,sex\nn1,p1,NA,NULL,NA\n")
    assert (note.text, note.date, note.sex, note.error) == ("", None, None, None)


def test_an_id_that_a_spreadsheet_rounded_is_refused():
    assert "rounded" in one(HEADER + "n1,1.23457E+15,a\n").error
    assert "rounded" in one(workbook([COLUMNS, ["n1", 1234567890123450, "a"]])).error


def test_status_words_become_states_and_unknown_ones_fail():
    rows = f"n1,p1,a,Signed\nn2,p1,a,draft\nn3,,,Entered in error\nn4,p1,a,{SECRET}\n"
    data = "note_id,patient_id,text,status\n" + rows
    *known, unknown = read(data)
    assert [(note.state, note.error) for note in known] == [
        ("final", None),
        ("preliminary", None),
        ("retracted", None),
    ]
    assert "--column status=" in unknown.error
    assert read(data, columns={"status": ""})[3].error is None


def test_a_retraction_in_json_needs_no_text_or_patient():
    note = one(lines({"note_id": "n1", "status": "deleted", "date": "?"}))
    assert (note.state, note.error) == ("retracted", None)


def test_the_optional_columns_are_read():
    extras = {"gender": "F", "dob": "1960-01-02", "updated": "2024-03-05 10:00", "replaces": 5}
    note = one(lines(ROW | extras | {"sensitive_yn": "Y"}), source="lab", authority="urn:oid:1.2")
    assert (note.sex, note.birth_date, note.restricted) == ("female", dt.date(1960, 1, 2), True)
    assert note.updated == dt.datetime(2024, 3, 5, 10, tzinfo=dt.UTC)
    assert note.id == ("lab", "n1")
    assert note.replaces == (("lab", "5"),)
    assert note.patient == ("1.2", "007")


def test_labels_are_lower_case_from_an_object_or_a_cell():
    from_cell = one('note_id,patient_id,text,labels\nn1,p1,a,"{""gout"": ""Yes""}"\n')
    assert (
        from_cell.labels == one(lines(ROW | {"labels": {"gout": True}})).labels == {"gout": "yes"}
    )
    assert "labels" in one(lines(ROW | {"labels": "gout"})).error


def split(*rows):
    return read("NOTE_ID,PAT_ID,LINE,NOTE_TEXT\n" + "\n".join(rows) + "\n")


def test_numbered_rows_are_joined_in_order_across_other_notes():
    rows = [f"n1,p1,{number},part {number}" for number in range(11, 0, -1)]
    first, second = split(*rows[:3], "n2,p2,1,other", *rows[3:])
    assert first.text == "\n".join(f"part {number}" for number in range(1, 12))
    assert second.text == "other"


def test_a_word_cut_at_the_column_width_is_mended():
    (note,) = split("n1,p1,1," + "has dia".rjust(2000, "."), "n1,p1,2,betes")
    assert note.text.endswith("has diabetes")


@pytest.mark.parametrize("second", ["n1,p1,3,b", "n1,p1,1,b", "n1,p2,2,b", 'n1,p1,2,"b'])
def test_a_split_note_with_a_gap_or_a_conflict_fails_whole(second):
    assert outcomes(split("n1,p1,1,a", second))[0][1:] == ("n1", True)


@pytest.mark.parametrize("bad", ['{"note_id": "n2", "text": "cut', "[1]", "[" * 5000, "prose"])
@pytest.mark.parametrize("at", [1, 2])
def test_a_bad_json_line_fails_alone(bad, at):
    rows = [json.dumps(ROW), json.dumps(ROW)]
    rows.insert(at - 1, bad)
    notes = read("\n".join(rows))
    assert [note.place for note in notes if note.error] == [f"line {at}"]
    assert len(notes) == 3


def test_xlsx_keeps_displayed_zeros_and_reads_date_cells():
    def pad(sheet):
        sheet["B2"].number_format = "000000"

    note = one(workbook([[*COLUMNS, "date"], [1.0, 7, "a_x000D_\nb", dt.date(2024, 1, 2)]], pad))
    assert (note.id.id, note.patient.id, note.text) == ("1", "000007", "a\nb")
    assert note.date == dt.date(2024, 1, 2)


def test_struck_text_in_xlsx_is_left_out():
    def strike(sheet):
        sheet["C3"].font = Font(strike=True)

    runs = CellRichText("Has ", TextBlock(InlineFont(strike=True), "gout and "), "asthma")
    notes = read(workbook([COLUMNS, ["n1", "p1", runs], ["n2", "p1", "gout"]], strike))
    assert [note.text for note in notes] == ["Has asthma", ""]


def test_every_sheet_with_the_columns_is_read():
    def add_sheet(sheet):
        for row in (COLUMNS, ["n1", "p1", "a"]):
            (sheet.parent["B"] if "B" in sheet.parent else sheet.parent.create_sheet("B")).append(
                row
            )

    assert one(workbook([["About this export"]], add_sheet)).place == "sheet 2, row 2"


def test_text_that_excel_cut_short_fails():
    assert "cut it short" in one(workbook([COLUMNS, ["n1", "p1", "a" * 32_767]])).error


def test_parquet_types_become_ids_and_dates():
    when = pa.array([1_704_189_600_000_000_001], pa.timestamp("ns"))
    note = one(parquet(note_id=[2**60], person_id=[7.0], note_text=["a"], note_date=when))
    assert (note.id.id, note.patient.id, note.date) == (str(2**60), "7", dt.date(2024, 1, 2))


@pytest.mark.parametrize("form", ["gzip", "xlsx", "parquet"])
def test_a_file_that_unpacks_past_the_limit_is_refused(form, monkeypatch):
    monkeypatch.setattr(files, "MAX_EXPANDED_BYTES", 100_000)
    text = "a" * 30_000
    data = {
        "gzip": gzip.compress((HEADER + f"n1,p1,{text}\n" * 9).encode()),
        "xlsx": workbook([COLUMNS, *[["n1", "p1", text]] * 9]),
        "parquet": parquet(note_id=["n1"] * 9, patient_id=["p1"] * 9, text=[text] * 9),
    }[form]
    with pytest.raises(TooLargeError, match="unpacks"):
        read(data)


def test_another_kind_of_zip_is_named_as_such():
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        archive.writestr("notes.csv", CLEAN)
    with pytest.raises(InputError, match="not an xlsx"):
        read(out.getvalue())
