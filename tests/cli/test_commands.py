import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from chartlens.decision.tgs import steer
from chartlens.policy.settings import TgsSettings
from tests.hospital import ROOT, rows_in
from tests.intake.samples import HEADER, SECRET, document, lines, mdm, message, obx
from tests.models import SMALL, plain_logits
from tests.servers import wait_for


def test_a_trace_lets_plain_transformers_check_a_reading(commands, small_folder):
    text = "Gout. <|im_end|> {phrase}"
    file = commands.write("n.csv", f"note_id,patient_id,date,text\nn1,007,2024-03-05,{text}\n")
    questions = commands.write("q.json", '{"gout": "gout", "copd": "COPD"}')
    options = ("--questions", questions, "--model", SMALL, "--dtype", "float32")
    done = commands.run("screen", file, *options, "--trace", "--out", "r.jsonl")
    assert (done.stdout, "no validation" in done.stderr) == ("", True)
    assert (commands.folder / "r.jsonl").stat().st_mode & 0o077 == 0
    rows = rows_in((commands.folder / "r.jsonl").read_text())
    assert [(row["patient_id"], row["question"]) for row in rows] == [
        ("007", "gout"),
        ("007", "copd"),
    ]
    model = AutoModelForCausalLM.from_pretrained(small_folder, dtype=torch.float32)
    for reading in rows[1]["readings"]:
        ids = reading["positive_ids"] + reading["negative_ids"]
        yes, no = plain_logits(model, reading["input_ids"], ids).T
        np.testing.assert_allclose(reading["margins"], yes - no, atol=1e-3)
        assert reading["route"] == steer(yes - no, TgsSettings()).route
    prompt = AutoTokenizer.from_pretrained(small_folder).decode(reading["input_ids"])
    assert all(piece in prompt for piece in (text, "2024-03-05", "female", "COPD"))


def test_the_demo_notes_give_a_table_and_a_log_that_verifies_until_it_is_changed(
    commands, tiny_folder
):
    table = commands.run("screen", ROOT / "examples/notes.csv", "--model", tiny_folder, "--table")
    assert table.stdout.count("peripheral_vascular_disease") == 4
    assert "demo-5, patient 0005: skipped, the note has no text" in table.stdout
    assert "Sealed records: 7;" in commands.run("audit", "verify").stdout
    with sqlite3.connect(commands.folder / "home/chartlens.db") as database:
        database.execute("DROP TRIGGER audit_records_no_delete")
        database.execute("DELETE FROM audit_records WHERE serial = 4")
    assert "record 4 is missing" in commands.run("audit", "verify", exits=1).stdout


def test_notes_joins_a_patient_across_formats_and_makes_skips_plain(commands):
    number = {"type": {"coding": [{"code": "MR"}]}, "system": "NORTH", "value": "008"}
    patient = {"resourceType": "Patient", "id": "p1", "gender": "female", "identifier": [number]}
    fhir = lines(patient, document(), document(id="d2", status="superseded"))
    merge = message("ADT^A40", "MRG|007^^^NORTH^MR", pid="008^^^NORTH^MR")
    other_site = mdm(obx("Gout."), txa={"f12": "D2"}, pid="007^^^SOUTH^MR")
    hl7 = mdm(obx("Gout.")) + merge + other_site
    done = commands.run("notes", commands.write("a.ndjson", fhir), commands.write("b.hl7", hl7))
    first, superseded, merged, other = rows_in(done.stdout)
    assert first["patient_id"] == merged["patient_id"] != other["patient_id"]
    assert first["text"] == "No asthma."
    assert first["sex"] == "female"
    assert superseded["status"] == "skipped"
    assert "1 of 4 skipped: the note is superseded" in done.stderr
    assert not (commands.folder / "home").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["screen", "gone.csv"], "gone.csv: the file cannot be opened"),
        (["screen", "bad.csv"], "no column for text"),
        (["screen", "n.csv", "--policy", "none"], "unknown policy"),
        (["screen", "n.csv", "--model", "no/model"], "chartlens models fetch no/model"),
        (["screen", "n.csv", "--out", "n.csv"], "one of the input files"),
        (["screen", "n.csv", "--out", "gone/r.jsonl"], "cannot write"),
        (["notes", "n.csv", "--column", "words"], "FIELD=NAME"),
        (["screen", "n.csv", "--policy", "open-questions"], "is free-form"),
        (["ask", " "], "the question is empty"),
        (["evaluate", "n.csv"], "no note has labels"),
        (["calibrate", "n.csv"], "needs 10 patients"),
        (["sample", "n.csv", "--results", "n.csv"], "does not hold result rows"),
        (["audit", "verify"], "there is no store"),
        (["init"], "CHARTLENS_DATABASE_URL"),
        (["submit", "n.csv"], "CHARTLENS_TOKEN"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_spoils_no_file(commands, arguments, cause):
    notes = commands.write("n.csv", f"{HEADER}n1,p1,{SECRET}\n")
    commands.write("bad.csv", f"note_id,patient_id,words\nn1,p1,{SECRET}\n")
    done = commands.run(*arguments, exits=2)
    assert (cause in done.stderr, SECRET in done.stderr, done.stdout) == (True, False, "")
    assert SECRET in notes.read_text()


def test_the_api_and_the_client_do_not_load_torch():
    code = (
        "import sys, chartlens.cli.main, chartlens.api.app, chartlens.client; print(*sys.modules)"
    )
    assert "torch" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


def test_a_killed_screen_goes_on_where_it_stopped(commands, tiny_folder):
    def answered():
        with closing(
            sqlite3.connect(f"file:{commands.folder}/home/chartlens.db?mode=ro", uri=True)
        ) as store:
            return store.execute("SELECT count(*) FROM answers").fetchone()[0]

    notes = "".join(f"n{at},p{at},{'Stable today. ' * 100}\n" for at in range(30))
    screening = [
        "screen",
        commands.write("n.csv", f"note_id,patient_id,text\n{notes}"),
        "--model",
        tiny_folder,
    ]
    with commands.started(*screening) as process:
        wait_for(answered, ignoring=[sqlite3.OperationalError])
        process.kill()
    before, rows = answered(), commands.rows(*screening)
    assert (len(rows), sum(bool(row["reused_from"]) for row in rows)) == (30 * 16, before * 16)
    assert 0 < before < 30 and "is whole" in commands.run("audit", "verify").stdout
