"""A cohort through the API, with the real scheduler and a worker."""

import base64
import hmac
import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import psycopg

from chartlens.policy.loading import named_policy
from tests.cli.test_cohorts import NOTES
from tests.hospital import hospital
from tests.servers import wait_for
from tests.wired import write_site

SECRET = "a webhook secret of enough bytes"


@contextmanager
def receiver():
    """It refuses the first call."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            calls.append((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204 if calls[1:] else 500)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/ended", calls
        server.shutdown()


def test_from_a_schedule_to_a_signed_notice_and_a_list(tmp_path, postgres, wired_folder):
    with (
        receiver() as (url, calls),
        hospital(
            tmp_path, postgres, tick_seconds=0.2, webhook_url=url, webhook_secret=SECRET
        ) as site,
        site.started("worker", "--model", wired_folder, "--dtype", "float32"),
        psycopg.connect(site.settings["database_url"], autocommit=True) as database,
    ):
        digest = named_policy("wired", write_site(tmp_path / "policies")).digest
        refused = site.api.post("/v1/cohorts/run", json={"cohort": "study"})
        assert (refused.status_code, digest in refused.text) == (422, True)
        site.run("policy", "approve", "wired", "--digest", digest, "--reason", "Reviewed")
        site.send(NOTES, options={"policy": "wired"})
        site.run("schedule", "set", "study", "--cron", "0 2 * * *", "--zone", "Europe/Oslo")
        database.execute("UPDATE schedules SET next_at = now()")
        wait_for(lambda: calls[1:] and database.execute("UPDATE notices SET next_at = now()"))
        wait_for(lambda: calls[2:])

        ids = [headers["webhook-id"] for headers, _ in calls]
        assert ids[0] == ids[2] != ids[1]
        for headers, body in calls:
            signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
            signature = base64.b64encode(hmac.digest(SECRET.encode(), signed, "sha256")).decode()
            assert (headers["webhook-signature"], b'"007"' in body) == (f"v1,{signature}", False)
        events = {event["type"]: event["data"] for event in (json.loads(b) for _, b in calls)}
        assert events["batch.ended"]["counts"]["answered"] == 3
        assert events["run.ended"]["counts"]["members"] == 1

        site.run("cohort", "facts", site.write("facts.csv", "patient_id,egfr\n007,55\n"))
        again = json.loads(site.run("cohort", "run", "study", "--json").stdout)
        assert (again["members"], again["added"]) == (["007"], [])
        assert "'007,in" in site.run("cohort", "export", "study").stdout
        other = site.token("analyst", cohorts=["another"])["token"]
        assert "other cohorts" in site.run("cohort", "export", "study", token=other, exits=2).stderr
