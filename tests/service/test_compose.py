"""docker-compose.yml without Docker: its commands, settings and secrets, as local processes."""

import shutil
import subprocess
from contextlib import ExitStack

import yaml

from tests.hospital import ROOT, Commands
from tests.servers import free_port, program, redis_server

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]


def test_no_container_is_root_holds_a_password_or_has_a_way_out():
    assert COMPOSE["networks"]["inside"]["internal"]
    for name, service in SERVICES.items():
        assert service["user"] not in ("0", "root")
        assert service["networks"] == (["inside", "door"] if name == "api" else ["inside"])
        assert ("ports" in service) == (name == "api")
        owns = any(own in str(service["secrets"]) for own in ("owner_url", "postgres_password"))
        assert owns == (name in ("postgres", "migrate", "grant"))
        assert not [key for key in service.get("environment", ()) if key.endswith(("URL", "WORD"))]


def test_its_commands_screen_a_batch_over_tls(tmp_path, postgres, tiny_folder):
    secrets, port = tmp_path / "secrets", free_port()
    subprocess.run([ROOT / "deploy/make-secrets", secrets], check=True)
    here = {
        "/run/secrets": secrets,
        "/roles.sql": ROOT / "deploy/roles.sql",
        "/var/lib/chartlens": tmp_path,
        "/models/SmolLM3-3B": tiny_folder,
        "0.0.0.0": "127.0.0.1",
        "8470": port,
    }

    def moved(text):
        for inside, outside in here.items():
            if inside in text:
                return text.replace(inside, str(outside))
        return text

    def container(name):
        """It sees only its own secrets."""
        service, own = SERVICES[name], tmp_path / name
        own.mkdir()
        for secret in service["secrets"]:
            source, target = secret.values() if isinstance(secret, dict) else (secret, secret)
            shutil.copy(secrets / source, own / target)
        settings = {
            key.removeprefix("CHARTLENS_").lower(): moved(value)
            for key, value in service["environment"].items()
        }
        commands = Commands(tmp_path, **settings | {"secrets_dir": own})
        return commands, [moved(word) for word in service["command"]]

    with ExitStack() as stack:
        redis_port = stack.enter_context(
            redis_server(tmp_path, moved(SERVICES["redis"]["command"][1]))
        )
        url = secrets / "chartlens_redis_url"
        url.write_text(url.read_text().replace("redis:6379", f"127.0.0.1:{redis_port}"))
        database = postgres.new_database()
        for url in (secrets / f"{role}_url" for role in ("owner", "service", "worker")):
            url.write_text(url.read_text().replace("postgres/chartlens", database.split("@")[1]))
        operator, migrate = container("migrate")
        assert operator.run(*migrate).stdout == operator.run(*migrate).stdout == ""
        for _ in range(2):
            granting = map(moved, SERVICES["grant"]["command"])
            done = subprocess.run([program("psql"), database, *granting], capture_output=True)
            assert (done.returncode, done.stderr) == (0, b"")
        token = operator.run("tokens", "create", "ehr", "--role", "submitter").stdout.strip()
        for name in ("api", "scheduler", "worker"):
            commands, command = container(name)
            if name == "api":  # the one certificate also stands for a client's, and for its issuer
                commands.settings["tls_client_ca"] = secrets / "tls_cert"
            stack.enter_context(commands.started(*command))
        user = Commands(
            tmp_path, url=f"https://127.0.0.1:{port}", token=token, ca_file=secrets / "tls_cert"
        )
        both = user.write(
            "client.pem", (secrets / "tls_cert").read_text() + (secrets / "tls_key").read_text()
        )
        sent = user.run("submit", ROOT / "examples/notes.csv", "--wait", client_cert=both)
        assert "4 answered" in sent.stderr
        assert "cannot reach" in user.run("cohort", "list", exits=2).stderr
    assert "awaiting their seal: 0;" in operator.run("audit", "verify").stdout
