"""HTTP, PostgreSQL, Redis and a Celery worker with a real model, each in its own process."""

import json
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import redis

from tests.intake.samples import HEADER
from tests.models import SMALL
from tests.servers import wait_for

MARKER = "Qzxjv7Kwpf"
NOTES = (
    f"{HEADER}{MARKER}-n1,{MARKER}-p1,{MARKER} has gout and takes allopurinol.\n"
    f"{MARKER}-n2,{MARKER}-p2,No complaints. {MARKER}\n"
    f"{MARKER}-n3,{MARKER}-p2,\n"
    f"{MARKER}-n4,,{MARKER} has no patient id.\n"
)


@pytest.fixture(scope="module")
def batch(site):
    with site.started("worker", "--model", SMALL):
        done = site.run(
            "submit", site.write("n.csv", NOTES), "--wait", "--reference", MARKER, exits=1
        )
    assert "4 notes: 2 answered, 1 skipped, 1 failed" in done.stderr
    return done.stdout.strip()


def test_the_service_and_the_embedded_run_give_the_same_rows(site, batch):
    served = site.rows("results", batch, exits=1)
    embedded = site.rows("screen", "n.csv", "--model", SMALL, exits=1)
    assert [row["status"] for row in served] == ["ok"] * 32 + ["skipped", "error"]
    assert [row | {"record": 0} for row in served] == [row | {"record": 0} for row in embedded]
    status = json.loads(site.run("status", batch, exits=1).stdout)
    assert status["state"] == "done"
    assert status["validation"] == ["unvalidated"]
    assert status["drift"] is None


def test_the_audit_record_holds_the_whole_decision(site, batch):
    (record,) = site.rows(
        "audit", "search", "--patient", f"{MARKER}-p1", "--question", "gout", "--readings"
    )
    (answer,) = record["body"]["answers"]
    assert (record["actor"], record["batch"], answer["question"]) == ("admin", batch, "gout")
    assert record["policy"] == site.status(batch)["policy_digest"]
    assert record.keys() >= {"model", "precision", "software", "time"}
    assert answer.keys() >= {"original_answer", "corrected_answer", "answer", "decided_by"}
    assert [reading["variant"] for reading in answer["readings"]] == ["plain", "male", "female"]
    assert answer["readings"][0].keys() >= {"route", "steering_layer", "signal", "margins"}
    said = {reading["variant"]: reading["original_answer"] for reading in answer["readings"][1:]}
    assert answer["probes"][0]["answers"] == said
    assert answer["probes"][0]["flipped"] == (said["male"] != said["female"])


def test_the_audit_log_is_searched_by_batch_route_and_date(site, batch):
    def found(**query):
        page = site.api.post(
            "/v1/audit/search", json={"kind": "note.screened", "readings": True, **query}
        ).json()
        return [answer for record in page["records"] for answer in record["body"]["answers"]]

    everything, today = found(batch=batch), datetime.now(UTC).date()
    assert len(everything) == 32
    for route in ("reinforce", "oppose", "unchanged"):
        expected = [a for a in everything if any(r["route"] == route for r in a["readings"])]
        assert found(batch=batch, route=route) == expected
    assert found(batch=batch, since=str(today - timedelta(1)), until=str(today)) == everything
    assert found(since=str(today + timedelta(1))) == found(patient="nobody") == []


def test_a_stopped_worker_and_a_flushed_redis_lose_nothing(site, batch, tiny_folder):
    def query(sql):
        with psycopg.connect(site.settings["database_url"]) as connection:
            return connection.execute(sql).fetchone()[0]

    notes = "".join(f"m{at},p{at},{'Stable today. ' * 200}\n" for at in range(12))
    later = site.send(HEADER + notes)
    with site.started("worker", "--model", tiny_folder) as worker:
        wait_for(lambda: site.status(later)["counts"]["answered"])
    assert worker.returncode == 0
    assert '"error"' not in (site.folder / "worker.log").read_text()
    assert site.status(later)["counts"]["pending"]
    assert query("SELECT count(*) FROM entries WHERE state <> 'answered' AND attempts > 0") == 0
    redis.from_url(site.settings["redis_url"]).flushall()
    with site.started("worker", "--model", tiny_folder):
        assert len(site.results(later)) == 12 * 16
    screened = (
        f"SELECT count(*) FROM audit_records WHERE batch_id = '{later}' AND kind = 'note.screened'"
    )
    assert query(screened) == 12
