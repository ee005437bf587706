"""Chartlens as a hospital runs it: the real commands, each in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from uuid import uuid4

import httpx

from chartlens.policy.loading import named_policy
from chartlens.vault.envelope import PartHeader, seal_part
from tests.servers import free_port, program, redis_server, running, wait_for

ROOT = Path(__file__).parents[1]
CHARTLENS = [sys.executable, "-m", "chartlens.cli.main"]


def rows_in(text):
    return [json.loads(line) for line in text.splitlines()]


class Commands:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.settings = {"home": folder / "home", **settings}

    def environment(self, **settings):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("CHARTLENS_")}
        chosen = self.settings | settings
        return inherited | {f"CHARTLENS_{k.upper()}": str(v) for k, v in chosen.items()}

    def run(self, *arguments, exits=0, limit=600, **settings):
        done = subprocess.run(
            [*CHARTLENS, *map(str, arguments)],
            env=self.environment(**settings),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=limit,
        )
        assert done.returncode == exits, done.stderr
        return done

    def rows(self, *arguments, **options):
        return rows_in(self.run(*arguments, **options).stdout)

    @contextmanager
    def started(self, *arguments, **settings):
        command, environment = [*CHARTLENS, *map(str, arguments)], self.environment(**settings)
        with (
            (self.folder / f"{arguments[0]}.log").open("a") as log,
            running(command, env=environment, cwd=self.folder, stdout=log, stderr=log) as process,
        ):
            yield process

    def write(self, name, content):
        (self.folder / name).write_text(content)
        return self.folder / name


class Hospital(Commands):
    def http(self, token=None):
        headers = {"Authorization": f"Bearer {token or self.settings['token']}"}
        return httpx.Client(
            base_url=self.settings["url"], headers=headers, trust_env=False, timeout=60
        )

    def token(self, *roles, name=None, **fields):
        request = {"name": name or uuid4().hex, "roles": roles, **fields}
        return self.api.post("/v1/tokens", json=request).json()

    def approve(self, policy):
        digest = named_policy(policy, self.settings["policy_dir"]).digest
        request = {"policy": policy, "digest": digest, "reason": "Reviewed"}
        self.api.post("/v1/policies/approve", json=request).raise_for_status()

    def seal(self, content, batch=None, part=1, parts=1, **header):
        header = PartHeader(batch=batch or uuid4().hex, part=part, parts=parts, **header)
        return seal_part(content.encode(), header, self.key["jwk"])

    def send(self, content, **header):
        response = self.api.post("/v1/submissions", content=self.seal(content, **header))
        assert response.is_success, response.text
        return response.json()["id"]

    def insist(self, method, path, **request):
        """As a client does: again, for as long as the service is away."""

        def answer():
            response = self.api.request(method, path, **request)
            return response.status_code != 503 and response

        response = wait_for(answer, ignoring=[httpx.TransportError])
        assert response.is_success, response.text
        return response.json()

    def status(self, batch):
        return self.api.get(f"/v1/batches/{batch}").json()

    def results(self, batch):
        wait_for(lambda: self.status(batch)["state"] == "done")
        return self.api.get(f"/v1/batches/{batch}/results", params={"limit": 500}).json()["rows"]


def least_privileged(url):
    """The database's URL for each role of deploy/roles.sql."""
    roles = {kind: f"{kind}_{uuid4().hex}" for kind in ("service", "worker")}
    creating = [f"--command=CREATE ROLE {role} LOGIN" for role in roles.values()]
    names = [f"--set={kind}={role}" for kind, role in roles.items()]
    script = ["--quiet", *creating, "--file", ROOT / "deploy/roles.sql"]
    subprocess.run([program("psql"), url, *names, *script], check=True)
    return {kind: url.replace("//chartlens@", f"//{role}@") for kind, role in roles.items()}


@contextmanager
def hospital(folder, postgres, **settings):
    """The API with its scheduler. A test starts a worker if it wants one."""
    for name in ("redis", "drop", "policies"):
        (folder / name).mkdir()
    with ExitStack() as stack:
        port, redis_port = free_port(), stack.enter_context(redis_server(folder / "redis"))
        site = Hospital(
            folder,
            database_url=postgres.new_database(),
            redis_url=f"redis://127.0.0.1:{redis_port}/0",
            url=f"http://127.0.0.1:{port}",
            drop_dir=folder / "drop",
            policy_dir=folder / "policies",
            **settings,
        )
        site.settings["token"] = site.run("init").stdout.strip()
        site.server = stack.enter_context(site.started("serve", "--port", port))
        site.api = stack.enter_context(site.http())
        site.key = wait_for(lambda: site.api.get("/v1/public-key").json(), 60, [httpx.ConnectError])
        yield site
