"""Short and long notes, few and many questions, on Linux: python -m benchmarks.wide NOTES.csv MODEL

Each case goes through the bare engine, through the service from HTTP to the sealed audit record,
and through `chartlens screen`, whose time includes starting and loading.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import psycopg

from benchmarks.workload import POLICY, visit_notes
from chartlens.policy.loading import with_questions
from chartlens_workers.reader import Reader
from tests.hospital import hospital
from tests.servers import memory_of, postgres_server, wait_for

# Tokens in a note, questions, and notes.
CASES = ((100, 1, 60), (100, 16, 20), (1500, 16, 12), (1500, 200, 1), (30_000, 16, 1))


def timed(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def bare(reader, notes):
    """On token ids, with as many notes to a call as the engine cares to join."""
    asked = {(at, q): own for at, note in enumerate(notes) for q, own in note.asked.items()}
    reader.read(asked, notes[0].answer_ids)


def served(site, database, file, questions):
    site.send(file.read_text(), options={"questions": questions})
    unfinished = (
        "SELECT 1 FROM entries WHERE state IN ('queued', 'running') "
        "UNION ALL SELECT 1 FROM unsealed_records LIMIT 1"
    )
    wait_for(lambda: not database.execute(unfinished).fetchone(), 3600)


def peak_of_children(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return max(map(memory_of, children)) / 1e9


def main():
    source, model = Path(sys.argv[1]), sys.argv[2]
    reader, phrases = Reader(model, "auto"), [own.phrase for own in POLICY.questions.values()]
    with (
        postgres_server() as postgres,
        tempfile.TemporaryDirectory() as folder,
        hospital(Path(folder), postgres, tick_seconds=0.5) as site,
        site.started("worker", "--model", model) as worker,
        psycopg.connect(site.settings["database_url"], autocommit=True) as database,
    ):
        print("tokens questions notes  engine s  service s  screen s  worker's peak GB")
        for case, (tokens, count, notes) in enumerate([(1500, 16, 2), *CASES]):  # one to warm up
            ages = [f"{phrases[at % 16]} since age {at}" for at in range(16, count)]
            questions = {f"q{at}": own for at, own in enumerate([*phrases[:count], *ages])}
            texts = list(visit_notes(source, reader.model.chat, notes, tokens))
            rows = [
                {"note_id": f"{case}-{at}", "patient_id": f"{case}-{at}", "text": text}
                for at, text in enumerate(texts)
            ]
            file = site.write("notes.jsonl", "\n".join(map(json.dumps, rows)))
            policy = with_questions(POLICY, questions)
            asking = ["--questions", site.write("q.json", json.dumps(questions)), "--model", model]
            seconds = [
                timed(bare, reader, [reader.prompts(policy, text, None) for text in texts]),
                timed(served, site, database, file, questions),
                timed(site.run, "screen", file, *asking) if case else 0,
            ]
            if case:
                figures = "".join(f"{one:10.1f}" for one in (*seconds, peak_of_children(worker)))
                print(f"{tokens:6}{count:10}{notes:6}{figures}", flush=True)
        print(f"--help: {min(timed(site.run, '--help') for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
