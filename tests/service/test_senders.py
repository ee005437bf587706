"""The senders in examples/, and a JOSE library that is not the service's own."""

import json
import shutil
import subprocess
import sys

import pytest
from jwcrypto import jwe, jwk

from tests.hospital import ROOT, rows_in
from tests.intake.samples import HEADER, cda, mdm, obx
from tests.servers import program, wait_for

EXAMPLES = ROOT / "examples"


def run(site, *command):
    done = subprocess.run(command, env=site.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def pending(site, batch):
    return site.status(batch)["counts"]["pending"]


def test_the_java_sender_posts_and_drops(site):
    java = [program("java"), EXAMPLES / "SendBatch.java", site.write("key.pem", site.key["pem"])]
    files = site.write("a.csv", HEADER + "j1,p1,38.5°C\n"), site.write("b.xml", cda())
    receipts = rows_in(run(site, *java, "posted", site.settings["url"], *files))
    assert pending(site, receipts[-1]["id"]) == 2

    (folder := site.folder / "drop/admin").mkdir()
    run(site, *java, "dropped", folder, *files)
    wait_for(lambda: not any(folder.glob("*.jwe")))
    assert pending(site, json.loads((folder / "dropped-2.accepted.json").read_text())["batch"]) == 2


@pytest.mark.skipif(not shutil.which("rhino"), reason="Rhino is not installed")
def test_the_mirth_script_sends_a_message_whose_character_set_has_changed(site):
    message = mdm(obx(""), txa={"f12": "Żółć"}, f18="8859/2")
    arguments = site.settings["url"], site.settings["token"], site.key["pem"], "mirth-1", message
    call = site.write("call.js", f"print(sendToChartlens.apply(null, {json.dumps(arguments)}))")
    batch = run(site, "rhino", "-f", EXAMPLES / "mirth_sender.js", call).strip()
    assert [row["note_id"] for row in site.results(batch)] == ["Żółć"]


def test_a_second_jose_library_is_accepted_with_the_stated_algorithms_alone(site):
    def post(**changes):
        header = {"alg": "RSA-OAEP-256", "enc": "A256GCM", "batch": "jose", "part": 1, "parts": 1}
        key = jwk.JWK.from_pem(site.key["pem"].encode())
        part = jwe.JWE(HEADER + "k1,p1,Gout.\n", json.dumps(header | changes), recipient=key)
        return site.api.post("/v1/submissions", content=part.serialize(compact=True))

    for other in ({"alg": "RSA-OAEP"}, {"enc": "A128GCM"}, {"zip": "DEF"}):
        assert "must use alg RSA-OAEP-256" in post(**other).text
    assert pending(site, post().json()["id"]) == 1


def test_the_python_client_gets_its_answers(site, tiny_folder):
    with site.started("worker", "--model", tiny_folder):
        printed = run(site, sys.executable, EXAMPLES / "client.py", "py", EXAMPLES / "notes.csv")
    assert [row["status"] for row in rows_in(printed)] == ["ok"] * 64 + ["skipped"]
