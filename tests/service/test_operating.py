"""What an operator relies on: no way out, clear refusals, and signs of trouble."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from chartlens.errors import SetupError
from chartlens.logs import describe
from chartlens.settings import load_settings
from chartlens.vault.envelope import PartHeader, seal_part
from chartlens_workers.engine.files import MANIFEST, listing
from tests.hospital import ROOT, hospital, least_privileged
from tests.intake.samples import HEADER, SECRET
from tests.servers import cap_memory


def test_the_service_works_with_only_loopback_and_tries_no_other_address(tmp_path):
    if (
        os.geteuid()
        or not shutil.which("strace")
        or subprocess.run(["unshare", "--net", "true"]).returncode
    ):
        pytest.skip("it takes root, strace and network namespaces")
    trace = [
        "strace",
        "-fqq",
        "--seccomp-bpf",
        "--trace=connect,sendmmsg",
        "-o",
        tmp_path / "calls",
    ]
    inside = ["unshare", "--net", *trace, sys.executable, "-m", "tests.service.offline", tmp_path]
    done = subprocess.run(inside, cwd=ROOT, capture_output=True, text=True, timeout=400)
    assert "The audit log is whole" in done.stdout and "ok    model" in done.stdout, done.stderr
    calls = (tmp_path / "calls").read_text()
    assert set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(.*?)"', calls)) == {"127.0.0.1"}
    assert "htons(53)" not in calls


def test_a_full_or_stalled_queue_shows(tmp_path, postgres, tiny_folder):
    def send(name, **options):
        envelope = site.seal(f"{HEADER}{name},p,Text.\n", name, options=options)
        return site.api.post("/v1/submissions", content=envelope)

    def metrics():
        families = text_string_to_metric_families(site.api.get("/metrics").text)
        return {family.name: [sample.value for sample in family.samples] for family in families}

    model = shutil.copytree(tiny_folder, tmp_path / "model")
    (model / MANIFEST).write_text(listing(model))
    with hospital(tmp_path, postgres, max_queued=1, model=model) as site:
        answers = [
            send("a", priority="backfill"),
            send("b"),
            send("c"),
            send("b"),
            send("d", priority="urgent"),
        ]
        assert [answer.status_code for answer in answers] == [201, 201, 429, 200, 201]
        assert answers[2].headers["retry-after"] == "60"
        assert site.api.get("/ready").status_code == 200
        assert metrics()["chartlens_notes_queued"] == [3]

        with psycopg.connect(site.settings["database_url"]) as database:
            database.execute("UPDATE batches SET last_part_at = now() - interval '20 minutes'")
        assert site.api.get("/ready").status_code == 503
        assert site.api.get("/ready").json()["stuck"] == ["queue"]
        assert metrics()["chartlens_queue_stalled_seconds"][0] > 900
        rules = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"][0]["rules"]
        assert {
            name for rule in rules for name in re.findall(r"chartlens_\w+", rule["expr"])
        } <= metrics().keys()

        with (model / "config.json").open("a") as config:
            config.write("\n")
        (tmp_path / "home/service/keys/lookup-1.key").chmod(0o640)
        report = site.run("doctor", exits=1).stdout
    assert re.findall(r"FAIL  (\w+)", report) == ["keys", "progress", "model"]
    assert all(
        advice in report for advice in ("chmod 600", "start a worker", "config.json does not match")
    )


def test_doctor_checks_what_a_workers_role_can_see(site, tiny_folder):
    urls = least_privileged(site.settings["database_url"])
    for role, skipped in (("service", []), ("worker", ["checkpoint", "progress"])):
        report = site.run("doctor", database_url=urls[role], model=tiny_folder).stdout
        assert re.findall(r"skip  (\w+)", report) == skipped


def test_an_unexpected_error_gives_its_cause_and_our_lines_but_no_message(store):
    with pytest.raises(DBAPIError) as raised, store.read() as tx:
        tx.stream(text(f"SELECT {SECRET}"), 1)
    assert re.fullmatch(
        r"\w+Error \(\w+\) at \w+\.py:\d+ < database\.py:\d+", describe(raised.value)
    )


def test_input_past_a_limit_is_refused_under_a_memory_cap(site):
    cap_memory(site.server.pid, 2**29)
    bomb = seal_part(
        gzip.compress(b"a" * 2**24) * 200, PartHeader(batch="b", part=1, parts=1), site.key["jwk"]
    )
    assert site.api.post("/v1/submissions", content=bomb).json()["code"] == "too_large"
    assert site.api.post("/v1/audit/search", content=b" " * 2**21).json()["code"] == "too_large"


def test_no_request_of_the_schema_gets_a_500(site, tmp_path):
    hooks = {"SCHEMATHESIS_HOOKS": "tests.service.fuzz_hooks", "PYTHONPATH": str(ROOT)}
    hooks["FUZZ_BATCH"] = site.send(f"{HEADER}n1,p1,Text.\n")
    site.run("cohort", "run", "diabetes-outreach", "--wait-minutes", 0, exits=1)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{site.settings['url']}/openapi.json",
        f"--header=Authorization: Bearer {site.settings['token']}",
        "--checks=not_a_server_error",
        "--phases=fuzzing",
        f"--max-examples={os.getenv('FUZZ_EXAMPLES', '30')}",
        "--seed=1",
        "--suppress-health-check=all",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | hooks, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout
    assert '"error"' not in (site.folder / "serve.log").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"WEBHOOK_URL": "http://receiver.invalid", "WEBHOOK_SECRET": "x" * 32}, "must be https"),
        ({"WEBHOOK_URL": "https://receiver.invalid", "WEBHOOK_SECRET": "short"}, "24 bytes"),
        ({"OIDC_ISSUER": "https://provider.invalid"}, "needs OIDC_CLIENT_ID"),
        ({"OIDC_GROUPS": "auditors"}, "it takes JSON"),
        ({"AUDIT_DAYS": "30"}, "may not be shorter"),
        ({"DROP_DIR": "."}, "every user can write"),
    ],
)
def test_an_unsafe_setting_is_refused(monkeypatch, tmp_path, settings, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sender").mkdir()
    (tmp_path / "sender").chmod(0o777)
    for name, value in settings.items():
        monkeypatch.setenv(f"CHARTLENS_{name}", value)
    with pytest.raises(SetupError, match=message):
        load_settings()
