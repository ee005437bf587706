import json

import httpx

from tests.cli.test_cohorts import NOTES
from tests.servers import free_port, wait_for
from tests.wired import write_site


def test_from_erasure_to_an_outsiders_check(commands, wired_folder):
    commands.settings |= {"policy_dir": write_site(commands.folder / "site"), "model": wired_folder}
    commands.run(
        "screen", commands.write("n.csv", NOTES), "--policy", "wired", "--dtype", "float32"
    )
    earlier = commands.write("earlier.txt", commands.run("audit", "checkpoint").stdout)
    commands.run("patients", "erase", "007", "--reason", "Case 12", "--yes")
    commands.run("keys", "rotate", "signing")
    replayed = commands.run("audit", "replay", "--reread", wired_folder, "--dtype", "float32")
    assert "2 replayed, 1 erased, 2 reread, 0 wrong" in replayed.stdout
    commands.run("audit", "bundle", "--earlier", earlier, "--out", "bundle.jsonl")
    key = commands.write("key.txt", commands.run("audit", "key").stdout)
    check = ["audit", "check", "bundle.jsonl", "--key", key, "--earlier", earlier]
    assert "extends the earlier" in commands.run(*check, home=commands.folder / "nowhere").stdout
    key.write_text(key.read_text().splitlines()[0])
    assert "signature is not valid" in commands.run(*check, exits=1).stderr
    assert json.loads(commands.run("audit", "fairness").stdout)["notes"] == {
        "screened": 3,
        "measured": 2,
    }

    with commands.started("console", "--no-browser", "--port", free_port()):
        link = wait_for(
            lambda: [
                w for w in (commands.folder / "console.log").read_text().split() if "http" in w
            ]
        )[0]
        with httpx.Client(trust_env=False, follow_redirects=True) as browser:
            assert [browser.get(link).status_code for _ in range(2)] == [200, 401]
    assert "awaiting their seal: 0" in commands.run("audit", "verify").stdout
