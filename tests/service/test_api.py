"""The job API over HTTP, with no worker: notes stay queued."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
from joserfc.jwk import RSAKey

from chartlens.jobs.drop import collect
from chartlens.vault.envelope import MAX_ENVELOPE_BYTES, PartHeader, seal_part
from tests.intake.samples import HEADER, SECRET, b64, document, lines
from tests.servers import wait_for

CSV = HEADER + f"n1,p1,Has gout. {SECRET}\n"


def routes(site):
    for path, methods in site.api.get("/openapi.json").json()["paths"].items():
        for method in methods:
            filled = re.sub(r"\{\w+_id\}", str(uuid4()), path).replace("{number}", "1")
            yield method, path, filled


ANYONE = "health|ready|public-key"
OWN_COHORT = "cohorts/(list|run|runs|ids|patients|export)$|schedules|review/(queue|decide)"
OVERSIGHT = r"batch_id\}$|batches/list|cohorts/(list|runs)|audit/state"
BODY = {
    "reference": "r",
    "name": "n",
    "roles": ["monitor"],
    "cohort": "study",
    "cron": "0 2 * * *",
    "zone": "UTC",
    "patient": "p",
    "patients": ["p"],
    "mark": "hold",
    "version": str(uuid4()),
    "question": "q",
    "answer": "yes",
    "reason": "A test",
    "rows": [],
    "policy": "p",
    "digest": "d",
}


def valid_body(schema, pattern, method):
    content = schema["paths"][pattern][method].get("requestBody", {}).get("content", {})
    name = content.get("application/json", {}).get("schema", {}).get("$ref", "").split("/")[-1]
    required = schema["components"]["schemas"].get(name, {}).get("required", ())
    return {field: BODY[field] for field in required}


@pytest.mark.parametrize(
    ("roles", "cohort", "allowed"),
    [
        ("submitter", "*", "batches|submissions|facts"),
        ("analyst", "*", rf"batch_id\}}(/results|/errors)?$|batches/list|{OWN_COHORT}"),
        ("analyst", "other", r"batch_id\}(/results|/errors)?$|/list"),
        ("reader", "*", "^$"),
        ("analyst reader", "study", rf"batch_id\}}(/results|/errors)?$|/list|{OWN_COHORT}|labels"),
        ("auditor", "*", f"{OVERSIGHT}|audit"),
        ("auditor reader", "*", f"{OVERSIGHT}|audit|notes/open"),
        ("admin", "*", f"{OVERSIGHT}|cancel|tokens|v1/patients|approve|schedules/list|metrics"),
        ("monitor", "*", "metrics"),
    ],
)
def test_a_role_opens_its_own_routes_and_no_others(site, roles, cohort, allowed):
    schema = site.api.get("/openapi.json").json()
    with site.http(site.token(*roles.split(), cohorts=[cohort])["token"]) as client:
        for method, pattern, path in routes(site):
            status = client.request(
                method, path, json=valid_body(schema, pattern, method)
            ).status_code
            assert (status != 403) == bool(re.search(f"{ANYONE}|{allowed}", pattern)), path


def test_an_analyst_of_one_cohort_sees_no_batch(site):
    batch = site.send(CSV)
    with site.http(site.token("analyst", cohorts=["study"])["token"]) as analyst:
        assert analyst.get(f"/v1/batches/{batch}/results").status_code == 404
        assert analyst.post("/v1/batches/list", json={}).json()["batches"] == []


def test_a_token_can_expire_and_be_revoked(site):
    lapsed, revoked = site.token("monitor", days=1e-9), site.token("monitor")
    site.run("tokens", "revoke", revoked["id"])
    for token, cause in ((lapsed, "has expired"), (revoked, "was revoked")):
        with site.http(token["token"]) as client:
            assert cause in client.get("/v1/public-key").json()["message"]
    refusals = site.rows("audit", "search", "--kind", "request.refused")
    assert revoked["id"] in refusals[-1]["body"]["message"]


def test_a_submitter_sees_only_its_own_batches(site):
    batch = site.send(CSV, batch="shared-name")
    with site.http(site.token("submitter")["token"]) as other:
        for path in ("", "/results", "/errors"):
            assert other.get(f"/v1/batches/{batch}{path}").status_code == 404
        assert other.post(f"/v1/batches/{batch}/cancel").status_code == 404
        assert other.put(f"/v1/batches/{batch}/parts/1", content=site.seal(CSV)).status_code == 404
        retraction = "note_id,patient_id,text,status\nn1,p1,,retracted\n"
        own = other.post("/v1/submissions", content=site.seal(retraction, "shared-name"))
    assert own.status_code == 201
    assert site.status(batch)["counts"]["pending"] == 1


def test_a_resend_changes_nothing_and_other_content_is_a_conflict(site):
    def send(content):
        return site.api.post("/v1/submissions", content=site.seal(content, "resent"))

    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(send, [CSV] * 6))
    assert sorted(response.status_code for response in responses) == [200] * 5 + [201]
    (batch,) = {response.json()["id"] for response in responses}
    assert site.status(batch)["counts"]["received"] == 1
    assert send(CSV + "n2,p1,More.\n").status_code == 409
    assert site.api.post("/v1/batches", json={"reference": "resent"}).json()["id"] == batch
    assert site.api.post("/v1/batches", json={"reference": "resent", "parts": 2}).status_code == 409


def test_a_batch_waits_for_all_its_parts_and_finds_attachments_among_them(site):
    batch = site.api.post("/v1/batches", json={"reference": "two", "parts": 2}).json()["id"]
    linked = [
        document(id=name, content=[{"attachment": {"url": f"Binary/{name}"}}]) for name in "ab"
    ]
    binary = {"resourceType": "Binary", "id": "a", "contentType": "text/plain", "data": b64("Gout")}

    def put(number, part, *resources):
        sealed = site.seal(lines(*resources), "two", part, 2)
        return site.api.put(f"/v1/batches/{batch}/parts/{number}", content=sealed).status_code

    assert (put(1, 2, *linked), put(2, 2, *linked)) == (422, 201)
    assert (site.status(batch)["state"], site.status(batch)["missing_parts"]) == ("receiving", [1])
    assert put(1, 1, binary) == 201
    assert site.status(batch)["counts"]["pending"] == 1
    (error,) = site.api.get(f"/v1/batches/{batch}/errors").json()["rows"]
    assert (error["note_id"], "never fetched" in error["reason"]) == ("b", True)


def test_a_bad_part_is_refused_by_its_cause_and_can_be_sent_again(site):
    good = site.seal(CSV, "retry")
    stranger = RSAKey.generate_key(2048).as_dict(private=False)
    bad = {
        "another key": seal_part(
            CSV.encode(), PartHeader(batch="retry", part=1, parts=1), stranger
        ),
        "cut short": good[: len(good) // 2],
        "damaged": good[:-40] + good[-40:].swapcase(),
        "not encrypted": CSV.encode(),
        "unknown policy": site.seal(CSV, "retry", options={"policy": "none"}),
        "no column for text": site.seal(CSV.replace("text", "words"), "retry"),
        "the file is empty": site.seal("", "retry"),
    }
    for cause, content in bad.items():
        response = site.api.post("/v1/submissions", content=content)
        assert (response.status_code, cause in response.text) == (422, True), response.text
        assert SECRET not in response.text
    assert site.api.post("/v1/submissions", content=good).status_code == 201


def test_a_body_past_its_limit_is_refused_whether_or_not_it_states_its_length(site):
    for path, size in (("/v1/submissions", MAX_ENVELOPE_BYTES + 1), ("/v1/batches", 2**20 + 1)):
        for content in (b" " * size, iter([b" " * size])):
            response = site.api.post(path, content=content)
            assert (response.status_code, "MiB" in response.text) == (413, True)


def test_a_bad_request_is_not_quoted_back(site):
    response = site.api.post("/v1/audit/search", json={"route": SECRET})
    assert (response.status_code, SECRET in response.text) == (422, False)
    assert "route: Input should be" in response.text


def test_counts_add_up_through_paging_and_cancelling(site):
    batch = site.send(HEADER + "a1,p1,Gout.\na2,,No patient.\na3,p1,\na4,p2,Asthma.\n")
    assert site.status(batch)["counts"] == {
        "received": 4, "answered": 0, "skipped": 1, "failed": 1, "pending": 2,
    }  # fmt: skip
    first = site.api.get(f"/v1/batches/{batch}/errors", params={"limit": 1}).json()
    assert first["rows"][0]["reason"] == "part 1, row 3: the patient id is missing"
    second = site.api.get(f"/v1/batches/{batch}/errors", params={"after": first["next"]}).json()
    assert ([row["note_id"] for row in second["rows"]], second["next"]) == (["a3"], None)
    assert "3 skipped, 1 failed" in site.run("cancel", batch).stderr
    assert site.status(batch)["state"] == "cancelled"


def test_an_incomplete_batch_expires_visibly(site):
    batch = site.send(CSV, batch="stalled", parts=2)
    with site.started("scheduler", batch_expiry_hours=1e-9) as scheduler:
        wait_for(lambda: site.status(batch)["state"] == "expired")
    assert scheduler.returncode == 0
    late = site.api.post("/v1/submissions", content=site.seal(CSV, "stalled", 2, 2))
    assert (late.status_code, "expired" in late.text) == (409, True)


def test_submit_splits_a_file_that_no_part_could_hold(site):
    big = "".join(f"big{at},p{at},{'word ' * 4000}\n" for at in range(1000))
    file = site.write("big.csv", HEADER + big)
    batches = {site.run("submit", file, "--reference", "big").stdout.strip() for _ in range(2)}
    (status,) = map(site.status, batches)
    assert (status["parts"] > 1, status["counts"]["pending"]) == (True, 1000)


def test_the_drop_folder_takes_parts_for_its_submitter_alone(site):
    site.token("submitter", name="north")
    north, nobody = site.folder / "drop/north", site.folder / "drop/nobody"
    for folder in (north, nobody):
        folder.mkdir()
    whole = site.seal(CSV)
    (north / "arriving.jwe").write_bytes(whole[:200])
    (north / "old.jwe").write_bytes(whole[:200])
    os.utime(north / "old.jwe", (0, 0))
    (nobody / "a.jwe").write_bytes(whole)
    for refused in (north / "old.rejected", nobody / "a.rejected"):
        wait_for(refused.exists)
    assert "cut short" in (north / "old.rejected.json").read_text()
    (north / "arriving.jwe").write_bytes(whole)
    wait_for(lambda: not (north / "arriving.jwe").exists())
    batch = re.search(r"[\w-]{36}", (north / "arriving.accepted.json").read_text())[0]
    assert site.status(batch)["submitter"] == "north"


def test_a_sender_can_read_its_receipt_whatever_the_services_umask(store, tmp_path):
    (tmp_path / "drop/nobody").mkdir(parents=True)
    (tmp_path / "drop/nobody/a.jwe").touch()
    before = os.umask(0o077)
    try:
        collect(store, tmp_path / "drop")
    finally:
        os.umask(before)
    assert (tmp_path / "drop/nobody/a.rejected.json").stat().st_mode & 0o777 == 0o644


def test_nothing_travels_beyond_this_machine_without_tls():
    from chartlens.api.service import Service
    from chartlens.client import Client
    from chartlens.errors import SetupError
    from chartlens.server import serve
    from chartlens.settings import Settings

    # Neither call gets as far as a socket: there is no store, and no request is made.
    with pytest.raises(SetupError, match="needs TLS"):
        serve(Service(None, Settings()), "0.0.0.0", 0, scheduler=False)
    with pytest.raises(SetupError, match="must be https"):
        Client(Settings(url="http://chartlens.invalid", token="t"))


def test_every_route_but_health_and_readiness_needs_a_token(site):
    with site.http("clt_unknown") as stranger:
        for headers in ({}, {"Authorization": ""}):
            for method, _, path in [*routes(site), ("get", "", "/openapi.json")]:
                status = stranger.request(method, path, headers=headers).status_code
                assert status in ({200} if path in ("/health", "/ready") else {401, 429})
        waits = [stranger.get("/v1/public-key").headers.get("retry-after") for _ in range(45)]
    assert "60" in waits and site.api.get("/v1/public-key").status_code == 200
