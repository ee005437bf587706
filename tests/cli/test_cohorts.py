import json

from tests.wired import write_site

NOTES = (
    "note_id,patient_id,text\nn1,007,Has diabetes.\nn2,008,Perhaps Diabetes.\nn3,009,Has asthma.\n"
)
SMALLEST = """
name: example
policy: site/wired.yaml
include:
  all:
    - question: diabetes
    - not: {question: asthma}
"""


def test_an_embedded_cohort_from_notes_to_export(commands, wired_folder):
    write_site(commands.folder / "site")
    cohort = commands.write("example.yaml", SMALLEST)
    assert "2. not asthma" in commands.run("policy", "check", cohort).stdout
    assert "there is no store" in commands.run("cohort", "run", cohort, exits=2).stderr
    model = ["--model", wired_folder, "--dtype", "float32"]
    questions = ["--questions", commands.write("q.json", '{"diabetes": "diabetes"}')]
    commands.run(
        "screen", commands.write("n.csv", NOTES), "--policy", "site/wired.yaml", *questions, *model
    )

    first = commands.run("cohort", "run", cohort, "--json")
    lists = [
        json.loads(first.stdout)[name] for name in ("members", "undecided", "added", "removed")
    ]
    assert (lists, "Model" in first.stderr) == ([["007"], ["008"], ["007"], []], True)
    (queued,) = commands.rows("review", "queue", "example")
    review = [
        "--patient",
        "008",
        "--version",
        queued["answers"][0]["version"],
        "--reason",
        "Insulin",
    ]
    commands.run(
        "review", "decide", "example", *review, "--question", "diabetes", "--answer", "yes"
    )
    second = commands.run("cohort", "run", cohort)
    assert ("Newly in (1): 008" in second.stdout, "Model" in second.stderr) == (True, False)
    (verdict,) = commands.rows("cohort", "patients", "example", "--patient", "009")
    assert verdict["verdict"] == "out"
    assert "no verdict" in commands.run("cohort", "patients", "example", "--patient", "9").stderr
    commands.run("cohort", "export", "example", "--list", "added", "--out", "new.csv")
    assert "'008,in,added" in (commands.folder / "new.csv").read_text()
    assert "awaiting their seal: 0" in commands.run("audit", "verify").stdout
