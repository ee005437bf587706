"""The store at scale, with the model taken out, on Linux: python -m benchmarks.scale [NOTES]

Each note is one patient's, and has 16 answers. Requests go through a running API.
"""

import datetime as dt
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.stored import POLICY, answer_all, queue_notes
from chartlens.settings import Settings
from chartlens.store.opening import service_store
from tests.hospital import CHARTLENS, hospital
from tests.servers import postgres_server, wait_for

COHORT = {"cohort": "diabetes-outreach"}
SEARCHES = (
    {},
    {"patient": "p777"},
    {"patient": "p777", "kind": "disclosures"},
    {"actor": "admin"},
    {"kind": "request.refused"},
    {"kind": "log-reads"},
    {"kind": "decisions", "newest_first": True},
    {"steered": True},
    {"flipped": True, "question": "gout"},
    {"changed": True},  # there is none, so every record is looked at
    {"policy": "comorbidities@1"},
    {"model": "another"},
    {"since": "2999-01-01"},
    {"until": "2001-01-01"},
)


@contextmanager
def timed(title, answers=None):
    start = time.perf_counter()
    yield
    seconds = time.perf_counter() - start
    rate = f", {answers / seconds:,.0f} answers a second" if answers else ""
    print(f"{seconds:8.3f} s  {title}{rate}", flush=True)


def streamed(site, path, **request):
    start = time.perf_counter()
    with site.api.stream("POST", f"/v1/{path}", json=request) as response:
        size = len(next(chunks := response.raise_for_status().iter_bytes()))
        first = time.perf_counter() - start
        for chunk in chunks:
            size += len(chunk)
            if time.perf_counter() - start > 20:
                break
    seconds = time.perf_counter() - start
    print(f"{first:8.3f} s  to {path}'s first byte; {size / 1e6:.0f} MB in {seconds:.0f} s")


def measure(site, batch, answers):
    def call(path, **request):
        return site.insist("post", f"/v1/{path}", json=request)

    for night in ("the first night", "a night with no new notes"):
        with timed(f"a cohort, {night}"):
            call("cohorts/run", **COHORT)
            wait_for(lambda: call("cohorts/runs", **COHORT)["runs"][0]["ended_at"], 600)
    print(call("cohorts/runs", **COHORT)["runs"][0]["counts"])
    for path in ("cohorts/patients", "review/queue", "cohorts/ids"):
        with timed(path):
            call(path, **COHORT)
    streamed(site, "cohorts/export", **COHORT, lists=["members", "undecided", "out"])
    for query in SEARCHES:
        with timed(f"search {query}"):
            call("audit/search", **query)
    for path in (f"/v1/batches/{batch}", f"/v1/batches/{batch}/results", "/metrics"):
        with timed(path.replace(str(batch), "ID")):
            site.api.get(path).raise_for_status()
    with timed("the fairness report"):
        call("audit/fairness")
    streamed(site, "audit/export")
    streamed(site, "audit/bundle", patient="p777")
    with timed("audit verify", answers):
        verifying = subprocess.Popen([*CHARTLENS, "audit", "verify"], env=site.environment())
        peak = 0
        while verifying.poll() is None:
            peak = max(peak, int(Path(f"/proc/{verifying.pid}/statm").read_text().split()[1]))
            time.sleep(0.2)
    print(f"Its peak memory: {peak * os.sysconf('SC_PAGE_SIZE') / 1e6:.0f} MB")


def main(notes=100_000):
    answers = int(notes) * len(POLICY.questions)
    with (
        postgres_server() as postgres,
        tempfile.TemporaryDirectory() as folder,
        hospital(Path(folder), postgres, tick_seconds=1) as site,
    ):
        store = service_store(Settings(**{k: site.settings[k] for k in ("home", "database_url")}))
        batch = queue_notes(store, int(notes), dt.datetime.now(dt.UTC).date())
        with timed("from the queue to sealed records", answers):
            answer_all(store)
        with store.read() as tx:
            size = tx.connection.exec_driver_sql(
                "SELECT pg_database_size(current_database())"
            ).scalar()
        print(f"The database holds {size / int(notes) / 1e3:.0f} KB a note.")
        measure(site, batch, answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
