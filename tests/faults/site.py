"""The whole service under a supervisor that, like systemd, starts again whatever has ended."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

import httpx
import psycopg

from tests.hospital import CHARTLENS, Hospital, least_privileged
from tests.servers import Postgres, free_port, postgres_command, redis_command, wait_for

LEASE = 4
WORKERS = ("worker-1", "worker-2")


class Supervised:
    def __init__(self, command, log, **options):
        self._command, self.log, self._options = command, log, options
        self.process, self.wanted = None, True

    def keep_up(self):
        if self.wanted and (self.process is None or self.process.poll() is not None):
            with self.log.open("a") as log:
                options = self._options | {"stdout": log, "stderr": log, "start_new_session": True}
                self.process = subprocess.Popen(self._command, **options)

    def children(self):
        found = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        return [int(pid) for file in found for pid in file.read_text().split()]

    def send(self, number, *, parent=True, children=True):
        if self.process is None or self.process.poll() is not None:
            return
        with suppress(OSError):
            for pid in [self.process.pid] * parent + self.children() * children:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)


@contextmanager
def own_disk():
    """A folder, and whether it is a small file system of its own. That takes root."""
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=1500m,mode=700", "tmpfs", folder]
        mounted = os.geteuid() == 0 and not subprocess.run(mount, capture_output=True).returncode
        try:
            yield Path(folder), mounted
        finally:
            if mounted:
                subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def supervised_site(folder, model, poison_token):
    """Each process has the database role that deploy/roles.sql gives it."""
    for name in ("redis", "tmp"):
        (folder / name).mkdir()
    port, redis_port, database_port = free_port(), free_port(), free_port()
    with ExitStack() as stack:
        disk, mounted = stack.enter_context(own_disk())
        command, options = postgres_command(disk, database_port)
        processes = {
            "postgres": Supervised(
                [*command, "-c", "max_wal_size=200"], folder / "postgres.log", **options
            ),
            "redis": Supervised(redis_command(folder / "redis", redis_port), folder / "redis.log"),
        }
        stack.enter_context(_supervising(processes))
        url = wait_for(Postgres(database_port).new_database, ignoring=[psycopg.OperationalError])
        site = Hospital(
            folder,
            database_url=url,
            redis_url=f"redis://127.0.0.1:{redis_port}/0",
            url=f"http://127.0.0.1:{port}",
            tick_seconds=0.2,
            lease_seconds=LEASE,
            model=model,
            dtype="float32",
        )
        site.settings["token"] = site.run("init").stdout.strip()
        site.processes, site.disk, site.can_fill = processes, disk, mounted
        urls = least_privileged(url)
        sabotage = {
            "PYTHONPATH": os.pathsep.join(
                [str(Path(__file__).with_name("sabotage")), os.getenv("PYTHONPATH", "")]
            ),
            "POISON_TOKEN": str(poison_token),
            "SHORT_OF_MEMORY": str(folder / "short of memory"),
            "OMP_NUM_THREADS": "1",
        }
        for name, arguments in {
            "api": ["serve", "--no-scheduler", "--port", str(port)],
            "scheduler": ["scheduler"],
            **{name: ["worker"] for name in WORKERS},
        }.items():
            role = "worker" if name in WORKERS else "service"
            environment = site.environment(database_url=urls[role])
            environment |= {"TMPDIR": str(folder / "tmp")} | (sabotage if name in WORKERS else {})
            processes[name] = Supervised(
                [*CHARTLENS, *arguments], folder / f"{name}.log", env=environment, cwd=folder
            )
        site.api = stack.enter_context(site.http())
        site.key = wait_for(
            lambda: site.api.get("/v1/public-key").json(), 60, [httpx.TransportError]
        )
        yield site


@contextmanager
def _supervising(processes):
    stop = Event()

    def watch():
        while not stop.wait(0.1):
            for one in list(processes.values()):
                one.keep_up()

    (thread := Thread(target=watch)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        for one in reversed(processes.values()):
            one.send(signal.SIGKILL)
            if one.process:
                one.process.wait()
