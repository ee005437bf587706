"""How right cohorts are, patient by patient: python -m benchmarks.cohorts DATA_FOLDER OUT_FOLDER

`charts` composes many-note charts from the conditions set's answers, `bulk` compares a FHIR bulk
export's notes with its Condition resources, and `threshold` tries the heart-failure trial on both
sides of its ejection fraction. Name some of them after the folders to run only those.
"""

import datetime as dt
import json
import random
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path
from uuid import uuid4

import yaml

from chartlens.cli.cases import labelled_cases, open_session
from chartlens.cohorts.definition import Criterion
from chartlens.cohorts.logic import Answer, Chart, ChartNote, Judge
from chartlens.cohorts.snapshot import VERDICTS
from chartlens.policy.loading import mapping_in, named_files
from tests.hospital import Commands

NOTES_EACH, CHARTS, PREVALENCE = 8, 4000, 0.1
# By question: its phrase, and what the Condition resources call it.
CONDITIONS = {
    "obesity": ("obesity", "obesity"),
    "hypertension": ("hypertension", "hypertension"),
    "anemia": ("anemia", "anemia"),
    "prediabetes": ("prediabetes", "prediabetes"),
}
ROLL_UPS = ({}, {"confirm_from": 10}, {"at_least": 2})
FRACTIONS = (15, 25, 30, 35, 38, 40, 41, 43, 45, 50, 55, 65)
ECHOES = (
    "Chronic heart failure, NYHA II, on carvedilol. Echocardiogram today: LVEF {}%, mild MR.",
    "Admitted with decompensated CHF and diuresed. TTE showed an ejection fraction of {} percent.",
)


def charts(data, _out):
    files, questions = [data / "conditions/labelled.jsonl"], data / "conditions/questions.json"
    policy, cases, _ = labelled_cases(files, None, questions)
    with open_session(policy, None, None, None) as session:
        sheet = session.sheet(policy, cases)
        made = session.decisions(sheet)
    pools, pick, today = defaultdict(list), random.Random(0), dt.date(2030, 1, 1)
    for label, own in zip(sheet.labels, made, strict=True):
        answers = {"q": Answer(own.released.answer, own.released.best_guess)}
        pools[label].append(ChartNote(uuid4(), "", "", None, "", answers))
    for size, mentions in ((5, 1), (40, 1), (40, 5)):
        drawn = [
            (ill, pick.choices(pools["yes"], k=ill) + pick.choices(pools["no"], k=size - ill))
            for ill in [mentions * (at < CHARTS * PREVALENCE) for at in range(CHARTS)]
        ]
        for guessing, how in ((True, {}), *((False, how) for how in ROLL_UPS)):
            judge = Judge(policy, today, guessing)
            criterion = Criterion(question="q", **how)
            seen = Counter(
                (
                    bool(ill),
                    VERDICTS[judge.finding(criterion, Chart(uuid4(), "", notes=notes)).value],
                )
                for ill, notes in drawn
            )
            report(f"{size} notes, {mentions} with it; {how}, guessing {guessing}", seen)


def bulk(data, out):
    site, folder = Commands(fresh(out / "bulk")), data / "fhir-bulk"
    by_patient, truth = defaultdict(list), defaultdict(set)
    for line in (folder / "DocumentReference.000.ndjson").read_text().splitlines():
        by_patient[json.loads(line)["subject"]["reference"]].append(line)
    pick = random.Random(0)
    drawn = [line for own in by_patient.values() for line in pick.sample(own, NOTES_EACH)]
    for line in (folder / "Condition.000.ndjson").read_text().splitlines():
        condition = json.loads(line)
        for name, (_, pattern) in CONDITIONS.items():
            if re.search(pattern, condition["code"]["text"], re.IGNORECASE):
                truth[name].add(condition["subject"]["reference"].split("/")[1])
    fields = mapping_in(named_files(None)["comorbidities"])
    fields |= {
        "admit": {"superseded": True},
        "questions": {q: p for q, (p, _) in CONDITIONS.items()},
    }
    site.write("policy.yaml", yaml.safe_dump(fields))
    site.run(
        "screen", site.write("n.ndjson", "\n".join(drawn)), "--policy", "policy.yaml", limit=3600
    )
    for how in ROLL_UPS:
        seen = Counter()
        for name in CONDITIONS:
            include = {"question": name, **how}
            site.write(
                "c.yaml",
                yaml.safe_dump({"name": name, "policy": "policy.yaml", "include": include}),
            )
            found = verdicts(site, "c.yaml")
            patients = [reference.split("/")[1] for reference in by_patient]
            seen.update((patient in truth[name], found.get(patient, "out")) for patient in patients)
        report(f"FHIR bulk, {how}", seen)


def threshold(_data, out):
    site, today = Commands(fresh(out / "threshold")), dt.datetime.now(dt.UTC).date()
    texts = {
        f"{value}/{at}": echo.format(value) for value in FRACTIONS for at, echo in enumerate(ECHOES)
    }
    later = "Telephone call about a refill of furosemide. No new complaints."
    rows = [
        {"note_id": f"{name} {days}", "patient_id": name, "text": own, "birth_date": "1955-04-05"}
        | {"date": str(today - dt.timedelta(days))}
        for name, text in texts.items()
        for days, own in ((40, text), (3, later))
    ]
    notes = site.write("n.jsonl", "\n".join(map(json.dumps, rows)))
    site.run(
        "screen", notes, "--questions", site.write("q.json", '{"q": "congestive heart failure"}')
    )
    found = verdicts(site, "heart-failure-trial")
    print({name: found.get(name, "out") for name in texts})
    seen = Counter((int(name.split("/")[0]) <= 40, found.get(name, "out")) for name in texts)
    report("Ejection fraction", seen)


def verdicts(site, cohort):
    lists = json.loads(site.run("cohort", "run", cohort, "--json").stdout)
    return dict.fromkeys(lists["members"], "in") | dict.fromkeys(lists["undecided"], "undecided")


def report(title, seen):
    def of(truth):
        return "/".join(str(seen[truth, verdict]) for verdict in ("in", "undecided", "out"))

    print(f"{title}: in/undecided/out {of(True)} with it, {of(False)} without", flush=True)


def fresh(folder):
    folder.mkdir(parents=True)
    return folder


if __name__ == "__main__":
    for part in sys.argv[3:] or ("charts", "bulk", "threshold"):
        globals()[part](Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
