"""Private PostgreSQL and Redis servers on free loopback ports, for tests and benchmarks."""

import os
import re
import resource
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psycopg
import redis


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120, ignoring=()):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(*ignoring):
            if found := condition():
                return found
        time.sleep(0.1)
    raise TimeoutError(f"still not true after {seconds} s")


def memory_of(pid, measure="VmHWM"):
    """In bytes; by default its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.search(rf"{measure}:\s*(\d+)", status)[1])


def cap_memory(pid, more):
    """Lets a process take only `more` bytes beyond what it has."""
    limit = memory_of(pid, "VmData") + more
    resource.prlimit(pid, resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))


def program(name):
    folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))
    assert found, f"{name} is not installed; `make test` installs it"
    return found


@contextmanager
def running(command, stop=subprocess.Popen.terminate, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            stop(process)


class Postgres:
    def __init__(self, port):
        self.url = f"postgresql://chartlens@127.0.0.1:{port}"

    def new_database(self):
        name = f"d{uuid4().hex}"
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


def postgres_command(folder, port):
    """Makes a cluster in `folder`. Gives the command that serves it, and how to start that."""
    owner = {"cwd": folder, "stdout": subprocess.DEVNULL}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        shutil.chown(folder, "nobody")
        owner["user"] = "nobody"
    initdb = [program("initdb"), "-A", "trust", "-U", "chartlens", "-E", "UTF8", "--no-sync"]
    subprocess.run([*initdb, "--no-locale", "data"], check=True, **owner)
    return [program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""], owner


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory() as folder:
        command, owner = postgres_command(folder, port := free_port())
        with running(command, lambda p: p.send_signal(2), stderr=subprocess.STDOUT, **owner):
            server = Postgres(port)
            wait_for(server.new_database, ignoring=[psycopg.OperationalError])
            yield server


def redis_command(folder, port, *config):
    """It keeps every command that it gets in an append-only file in `folder`."""
    options = ["--port", str(port), "--bind", "127.0.0.1", "--dir", folder, "--appendonly", "yes"]
    return [program("redis-server"), *config, *options]


@contextmanager
def redis_server(folder, *config):
    """Yields its port."""
    with running(redis_command(folder, port := free_port(), *config), stdout=subprocess.DEVNULL):
        wait_for(lambda: _answers(port))
        yield port


def _answers(port):
    try:
        return redis.Redis("127.0.0.1", port, retry=None).ping()
    except redis.ConnectionError as error:
        return isinstance(error, redis.AuthenticationError)
