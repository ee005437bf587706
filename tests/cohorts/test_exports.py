import csv
import datetime as dt
import io
import json

import openpyxl
import pyarrow.parquet as pq
import pytest
from fhir.resources.R4B.group import Group
from fhir.resources.R4B.observation import Observation

from chartlens.errors import InputError
from chartlens.intake import facts
from chartlens.intake.records import ReadOptions
from tests.batches import note

IDS = ["007", "1-2", "=cmd|' /C calc'!A0", "@SUM(A1)", "Zoë, B", "x12"]


def table(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def test_tables_keep_ids_as_text_and_each_export_is_recorded(clinic):
    clinic.send(*(note(f"n{at}", "Has diabetes.", name) for at, name in enumerate(IDS)))
    clinic.run()

    def export(form):
        return clinic.call("cohorts/export", cohort="study", format=form)

    assert export("csv").startswith("\ufeffpatient_id".encode())
    rows = table(export("csv"))
    assert [row["patient_id"] for row in rows] == [f"'{name}" for name in IDS[:4]] + IDS[4:]
    assert rows[0]["why"] == "diabetes: 1 yes (see n0); asthma: 1 no"
    cells = openpyxl.load_workbook(io.BytesIO(export("xlsx"))).active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(name, "s") for name in IDS]
    assert pq.read_table(io.BytesIO(export("parquet")))["patient_id"].to_pylist() == IDS
    assert [json.loads(line)["patient_id"] for line in export("jsonl").splitlines()] == IDS
    records = clinic.audit(kind="cohort.exported", patient="007")
    assert [(r["body"]["format"], r["body"]["protocol"]) for r in records] == [
        (form, "IRB-7") for form in ("csv", "csv", "xlsx", "parquet", "jsonl")
    ]
    clinic.define(omop_id=3)
    clinic.run()
    with pytest.raises(InputError, match="whole numbers"):
        export("omop-cohort")


def test_omop_and_fhir(clinic):
    clinic.define(omop_id=3)
    dated = note("11", "Well. Has diabetes.", "1", date=dt.date(2030, 1, 2))
    clinic.send(dated, note("22", "Perhaps Diabetes.", "2"))
    clinic.run(date="2030-03-09")

    def export(form):
        return clinic.call(
            "cohorts/export", cohort="study", format=form, lists=["members", "undecided"]
        )

    assert [list(row.values()) for row in table(export("omop-cohort"))] == [
        ["3", "1", *["2030-03-09"] * 2]
    ]
    terms = [(r["note_id"], r["offset"], r["term_exists"]) for r in table(export("omop-note-nlp"))]
    assert terms == [("11", "6", "Y"), ("22", "0", "")]
    group = Group.model_validate_json(export("fhir-group"))
    assert [member.entity.identifier.value for member in group.member] == ["1"]
    sure, doubtful = map(Observation.model_validate_json, export("fhir-observations").splitlines())
    assert (sure.valueCodeableConcept.text, str(sure.effectiveDateTime)) == ("yes", "2030-01-02")
    assert (doubtful.valueCodeableConcept, doubtful.dataAbsentReason.text) == (None, "review")


def test_a_facts_table_reads_the_same_from_a_european_spreadsheet():
    clean = "patient_id,date,sex,egfr,smoker\n007,2030-02-25,F,29.5,none\n"
    saved = (
        "Lab export;;\r\n\r\nMRN;Date;Gender;egfr;smoker\r\n007;25.02.2030;f;29,5;None\r\n;;;;\r\n"
    )
    (row,) = facts.read(clean.encode(), ReadOptions())
    assert [row] == list(facts.read(saved.encode("utf-16"), ReadOptions()))
    assert (row["patient_id"], row["values"]) == ("007", {"egfr": "29.5", "smoker": "none"})
    with pytest.raises(InputError, match="row 2: date"):
        list(facts.read(b"patient_id,date,x\n1,soon,2\n", ReadOptions()))
