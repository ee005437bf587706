"""Seeded faults against the whole service: python -m tests.faults.campaign FAULTS NOTES [SEED]

Each fault strikes while a batch is on its way. Afterwards that batch must end by itself, with the
answers of an undisturbed run, each in one audit record, and the log must verify.
"""

import base64
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from random import Random

import psycopg
from transformers import AutoTokenizer

from chartlens.audit.verify import verify
from chartlens.decision.rule import NOISE
from chartlens.settings import Settings
from chartlens.store.opening import service_store
from chartlens_workers.models import locate
from tests.hospital import Commands, rows_in
from tests.models import SMALL, save_tiny_model
from tests.servers import program, wait_for

from .faults import FAULTS
from .site import WORKERS, supervised_site

MARKER, POISON = "Qzxjv7Kwpf", " zebra"
QUESTIONS = {"gout": "gout", "asthma": "asthma"}
WORDS = ["gout", "asthma", "denies", "has", "mild", "no", "pain", "today", "stable", "since"]


class Batch:
    def __init__(self, number, size, random, poisoned):
        self.reference, self.may_skip, self.erased = f"batch {number}", False, None
        self.notes = [
            {
                "note_id": f"{MARKER}-{number}-{at}",
                "patient_id": f"{MARKER}-{number}-p{at // 4}",
                "text": f"{MARKER} {' '.join(random.choices(WORDS, k=random.randint(5, 40)))}",
            }
            for at in range(size)
        ]
        self.poisoned = random.choice(self.notes) if poisoned else {"text": ""}
        self.poisoned["text"] += POISON
        unreadable = {
            "note_id": f"{MARKER}-{number}",
            "patient_id": MARKER,
            "text": MARKER,
            "date": MARKER,
        }
        self.content = "".join(json.dumps(note) + "\n" for note in (*self.notes, unreadable))

    def send(self, site, sender):
        envelope = site.seal(self.content, self.reference, options={"questions": QUESTIONS})
        self._sent = sender.submit(site.insist, "post", "/v1/submissions", content=envelope)

    def acknowledged(self):
        return self._sent.result()["id"]


def campaign(folder, model, faults, notes, seed=0):
    """Gives counts of what happened, and raises at the first broken promise."""
    random, counts = Random(seed), Counter()
    poison = AutoTokenizer.from_pretrained(model).encode(POISON)[-1]
    with supervised_site(folder, model, poison) as site, ThreadPoolExecutor(1) as sender:
        kinds = [name for name in FAULTS if site.can_fill or name != "fill the disk"]
        order = [name for _ in range(faults) for name in random.sample(kinds, len(kinds))][:faults]
        batches = [
            Batch(at, -(-notes // faults), random, "poison" in name)
            for at, name in enumerate(order)
        ]
        expected = undisturbed(folder / "undisturbed", model, batches)
        store = service_store(
            Settings(home=site.settings["home"], database_url=site.settings["database_url"])
        )
        wait_for(lambda: any("model loaded" in site.processes[w].log.read_text() for w in WORKERS))
        for at, (name, batch) in enumerate(zip(order, batches, strict=True), 1):
            started = time.monotonic()
            batch.send(site, sender)
            time.sleep(random.uniform(0, 0.5))
            FAULTS[name](site, random, batch)
            counts += check_batch(site, batch, expected)
            if at % 10 == 0 or at == faults:
                assert verify(store).problems == []
            counts[name] += 1
            print(f"{at}. {name}: {time.monotonic() - started:.1f} s", file=sys.stderr, flush=True)
        wait_for(lambda: not verify(store).unsealed)
        store.engine.dispose()
        counts["files searched for leaks"] = check_for_leaks(site, batches[0])
        with psycopg.connect(site.settings["database_url"]) as database:
            counts["notes taken up again"] = database.execute(
                "SELECT count(*) FROM entries WHERE attempts > 1"
            ).fetchone()[0]
    return counts


def undisturbed(folder, model, batches):
    folder.mkdir()
    alone = Commands(folder)
    file = alone.write("notes.jsonl", "".join(batch.content for batch in batches))
    asking = ["--questions", alone.write("q.json", json.dumps(QUESTIONS)), "--model", model]
    rows = rows_in(
        alone.run("screen", file, *asking, "--dtype", "float32", exits=1, limit=3600).stdout
    )
    return {
        (row["note_id"], row["question"]): (row.get("best_guess"), row.get("score")) for row in rows
    }


def check_batch(site, batch, expected):
    path = f"/v1/batches/{(batch_id := batch.acknowledged())}"
    wait_for(lambda: site.insist("get", path)["state"] in ("done", "cancelled"), 180)
    rows = site.insist("get", f"{path}/results", params={"limit": 500, "readings": False})["rows"]
    outcomes, counts = [list(own) for _, own in groupby(rows, lambda row: row["place"])], Counter()
    assert len(outcomes) == len(batch.notes) + 1 and outcomes[-1][0]["status"] == "error"
    for note, own in zip(batch.notes, outcomes, strict=False):
        counts[f"notes {(status := own[0]['status'])}"] += 1
        if note["patient_id"] == batch.erased:
            assert (len(own), status, own[0]["note_id"]) == (1, "skipped", None)
        elif note is batch.poisoned or (batch.may_skip and status == "skipped"):
            assert (len(own), status) == (1, "skipped" if batch.may_skip else "error")
        else:
            assert [(row["note_id"], row["question"]) for row in own] == [
                (note["note_id"], q) for q in QUESTIONS
            ], own
            for row in own:
                guess, score = expected[row["note_id"], row["question"]]
                assert abs(row["score"] - score) < 1e-3
                assert row["best_guess"] == guess or abs(score) < NOISE
    query = {"batch": batch_id, "kind": "note.screened", "limit": 500}
    records = site.insist("post", "/v1/audit/search", json=query)["records"]
    assert len({record["entry"] for record in records}) == len(records)
    served = {row["record"] for row in rows if row["status"] == "ok"}
    assert {record["id"] for record in records if record["body"]} == served
    return counts


def check_for_leaks(site, batch):
    """In the dump, the data files and WAL, Redis's journal, logs, metrics and temporary files."""
    named = site.write(f"undisturbed/{MARKER}.jsonl", batch.content.splitlines()[-1])
    site.run("submit", named, "--reference", MARKER, exits=1)
    for path in (f"/v1/batches/{MARKER}", f"/{MARKER}", f"/console/audit/{MARKER}"):
        site.api.get(path)
    site.api.post("/v1/submissions", content=batch.content)
    site.api.post("/v1/patients/erase", json={"patient": f"{MARKER}?", MARKER: 1})
    dump = subprocess.check_output([program("pg_dump"), site.settings["database_url"]])
    metrics = site.api.get("/metrics").content
    files = [
        path
        for path in (*site.folder.rglob("*"), *site.disk.rglob("*"))
        if path.is_file() and path.parent.name != "undisturbed"
    ]
    assert b"note.screened" in dump and b"chartlens_notes_queued 0" in metrics
    assert {"pg_wal", "appendonlydir"} <= {path.parent.name for path in files}
    spellings = []
    for secret in (MARKER.encode(), site.settings["token"].encode()):
        spellings += [secret, secret.hex().encode()]
        spellings += [base64.b64encode(secret[at:])[:8] for at in range(3)]
    for name, content in (("dump", dump), ("metrics", metrics), *((path, None) for path in files)):
        content = content or (name.read_bytes() if name.exists() else b"")
        assert not any(spelling in content for spelling in spellings), name
    return len(files)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        tiny = save_tiny_model(Path(scratch, "model"), locate(SMALL))
        (place := Path(scratch, "site")).mkdir()
        print(json.dumps(campaign(place, tiny, *map(int, sys.argv[1:])), indent=1, sort_keys=True))
