"""Reading, encrypting and queueing through the API, on Linux: python -m benchmarks.intake"""

import csv
import tempfile
import time
from pathlib import Path

from benchmarks.prose import notes
from tests.hospital import hospital
from tests.intake.samples import mdm, obx
from tests.servers import memory_of, postgres_server


def whole_file(site, count):
    file = site.folder / "notes.csv"
    with file.open("w", newline="") as out:
        csv.writer(out).writerows([("note_id", "patient_id", "text"), *notes(count)])
    start = time.perf_counter()
    batch = site.run("submit", file).stdout.strip()
    seconds = time.perf_counter() - start
    assert site.status(batch)["counts"]["pending"] == count
    return seconds


def single_messages(site, count):
    messages = [mdm(obx(text.replace("\n", "~")), txa={"f12": n}) for n, _, text in notes(count)]
    start = time.perf_counter()
    for message in messages:
        site.send(message)
    return time.perf_counter() - start


def main():
    runs = [(whole_file, count) for count in (10, 10_000, 30_000, 100_000)]
    print("way               notes  seconds  notes/s  API peak MB")
    for send, count in (*runs, (single_messages, 300)):
        with (
            postgres_server() as postgres,
            tempfile.TemporaryDirectory() as folder,
            hospital(Path(folder), postgres) as site,
        ):
            seconds = send(site, count)
            peak = memory_of(site.server.pid) / 1e6
        print(f"{send.__name__:15} {count:7} {seconds:8.1f} {count / seconds:8.0f} {peak:12.0f}")


if __name__ == "__main__":
    main()
