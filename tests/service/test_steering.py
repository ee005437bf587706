"""TGS and ALTAS through the service. TGS's labels are made to earn it a validation."""

import json
import random

import yaml

from chartlens.policy.loading import named_policy
from tests.batches import POLICY
from tests.intake.samples import lines

WORDS = ["pain", "fever", "stable", "denies", "knee", "cough", "daily", "mild", "left", "rash"]


def test_tgs_is_released_with_its_validation_and_only_recorded_without(site, tiny_folder):
    fields = POLICY.model_dump(mode="json", exclude={"validations"}, exclude_none=True)
    fields |= {"decider": "tgs", "tgs": {"alpha": 5, "tau": 0, "centred": False}}
    fields["options"] = [  # the tiny model prefers the token No, and TGS only opposes a yes
        {"label": "yes", "spellings": ["No"], "side": "positive"},
        {"label": "no", "spellings": ["Yes"], "side": "negative"},
    ]
    fields["release"] = {"max_break_rate": 0.2}
    model = ("--model", tiny_folder, "--dtype", "float32")
    words = random.Random(0)
    notes = [
        {"note_id": f"n{at}", "patient_id": f"p{at}", "text": " ".join(words.choices(WORDS, k=60))}
        for at in range(150)
    ]

    def through(policy, **extra):
        site.write(f"policies/{policy}.yaml", yaml.safe_dump(fields | extra))
        site.approve(policy)
        return site.results(site.send(lines(*notes), options={"policy": policy, "source": policy}))

    with site.started("worker", *model):
        before = through("unvalidated")
        assert {row["decided_by"] for row in before} == {"greedy"}
        assert all(row["best_guess"] == row["original_answer"] for row in before)

        labels = [{"labels": {"gout": row["corrected_answer"]}} for row in before]
        file = site.write("labelled.jsonl", lines(*map(dict.__or__, notes, labels)))
        site.run("calibrate", file, "--policy", "unvalidated", *model, "--out", "policies/v.json")
        after = through("validated", validations=["v.json"])

    assert {(row["decided_by"], row["validation"]) for row in after} == {("tgs", "measured")}
    assert [row["best_guess"] for row in after] == [row["corrected_answer"] for row in before]
    changed = [row for row in after if row["best_guess"] != row["original_answer"]]
    assert len(site.rows("audit", "search", "--changed")) == len(changed) > 0
    report = json.loads(
        site.run("evaluate", file, "--policy", "validated", *model, "--json").stdout
    )
    assert (report["released"]["accuracy"], report["released"]["fixes"]) == (1, len(changed))


def test_altas_is_audited_and_leaves_a_patients_note_to_greedy(site, tiny_folder):
    fields = named_policy("drug-use-status").model_dump(mode="json", exclude_none=True)
    fields |= {"decider": "altas", "altas": {"tag": "general", "min_r2": 0}}
    site.write("policies/gated.yaml", yaml.safe_dump(fields))
    site.approve("gated")
    note = {"note_id": "g1", "patient_id": "g1", "text": "Retired."}
    with site.started("worker", "--model", tiny_folder):
        (row,) = site.results(batch := site.send(lines(note), options={"policy": "gated"}))
    (record,) = site.rows("audit", "search", "--batch", batch, "--route", "greedy", "--readings")
    reading = record["body"]["answers"][0]["readings"][0]
    assert (reading["altas"]["route"], reading["altas"]["gate"]) == ("greedy", "clinical")
    assert reading["scores"]["entropy"] > 0.5 and min(reading["margins"]) >= 0
    assert row["best_guess"] == row["original_answer"] in {"none", "current", "past"}
    assert not site.rows("audit", "search", "--batch", batch, "--route", "correct")
