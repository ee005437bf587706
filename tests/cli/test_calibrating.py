"""A site's first days: screen, draw a sample, label it, calibrate, and watch for drift."""

import json
import random
import sqlite3

import yaml

from tests.batches import POLICY
from tests.hospital import rows_in
from tests.intake.samples import SECRET, lines


def notes(count, first=0, rate=0.5):
    lot = random.Random(first)
    return [
        {
            "note_id": f"{SECRET}{at}",
            "patient_id": f"{SECRET}{at}",
            "text": f"Seen on day {at}. {'Has gout.' if lot.random() < rate else 'Feels well.'}",
        }
        for at in range(first, first + count)
    ]


def test_from_unvalidated_answers_to_a_readout_and_drift(commands, small_folder):
    fields = POLICY.model_dump(mode="json", exclude={"validations"}, exclude_none=True)
    fields |= {"prompt": {"system": "Yes or No.", "user": "{note} Has {phrase}?"}, "sex_probe": {}}
    # The options are the wrong way round, so that the model's own answers have errors to fix.
    fields["options"][0]["spellings"], fields["options"][1]["spellings"] = ["No"], ["Yes"]
    fields["release"] = {"max_break_rate": 0.5}

    def run(*arguments, **extra):
        policy = commands.write("p.yaml", yaml.safe_dump(fields | extra))
        return commands.run(*arguments, "--policy", policy, "--model", small_folder)

    night = commands.write("night.jsonl", lines(*notes(70)))
    first = run("screen", night, "--out", "r.jsonl")
    assert "unvalidated" in first.stderr

    drawn = commands.rows("sample", night, "--results", "r.jsonl", "--size", 60)
    assert [row["labels"] for row in drawn] == [{"gout": None}] * 60
    assert round(sum(row["label_weights"]["gout"] for row in drawn)) == 70
    for row in drawn:
        row["labels"]["gout"] = "gout" in row["text"]
    run("calibrate", commands.write("l.jsonl", lines(*drawn)), "--out", "v.json")
    assert SECRET not in (commands.folder / "v.json").read_text()

    later = notes(30, first=100, rate=1)
    done = run("screen", commands.write("later.jsonl", lines(*later)), validations=["v.json"])
    assert {
        (row["best_guess"], row["decided_by"], row["validation"], row["probability"] > 0.8)
        for row in rows_in(done.stdout)
    } == {("yes", "readout", "measured", True)}
    assert "Drift in gout" in done.stderr
    with sqlite3.connect(commands.folder / "home/chartlens.db") as database:
        (largest,) = database.execute("SELECT max(length(body)) FROM audit_records").fetchone()
    assert largest < 576 * 4 * 2  # no room for hidden states

    report = json.loads(run("evaluate", "l.jsonl", "--json", validations=["v.json"]).stdout)
    assert report["released"]["accuracy"] == 1 > report["baseline"]["accuracy"]
