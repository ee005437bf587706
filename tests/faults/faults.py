"""What can befall the service. Each takes the site, the random source, and a batch on its way."""

import errno
import os
import signal
import socket
import time
from contextlib import suppress

import redis

from tests.servers import wait_for

from .site import LEASE, WORKERS


def killing(name, **whom):
    def kill(site, random, _batch):
        site.processes[random.choice(WORKERS) if name == "worker" else name].send(
            signal.SIGKILL, **whom
        )

    return kill


def stop_worker(site, random, _batch):
    site.processes[random.choice(WORKERS)].send(signal.SIGTERM, children=False)


def freeze_workers(site, random, _batch):
    frozen = [site.processes[name] for name in random.sample(WORKERS, random.randint(1, 2))]
    for number, pause in ((signal.SIGSTOP, LEASE + 1), (signal.SIGCONT, 0)):
        for one in frozen:
            one.send(number)
        time.sleep(pause)


def flush_redis(site, _random, _batch):
    client = redis.from_url(site.settings["redis_url"])
    wait_for(client.flushall, ignoring=[redis.ConnectionError])


def remove_redis(site, random, _batch):
    site.processes["redis"].wanted = False
    site.processes["redis"].send(signal.SIGKILL)
    time.sleep(random.uniform(1, 4))
    site.processes["redis"].wanted = True


def fill_disk(site, random, _batch):
    with (site.disk / "ballast").open("wb", buffering=0) as ballast:
        size, step = 0, 2**28
        while step >= 4096:
            try:
                os.posix_fallocate(ballast.fileno(), size, step)
                size += step
            except OSError as error:
                assert error.errno == errno.ENOSPC
                step //= 4
    time.sleep(random.uniform(1, 2))
    (site.disk / "ballast").unlink()


def cut_upload(site, random, batch):
    envelope, url = site.seal(batch.content, batch.reference), site.api.base_url
    head = (
        f"POST /v1/submissions HTTP/1.1\r\nHost: x\r\nContent-Length: {len(envelope)}\r\n"
        f"Authorization: Bearer {site.settings['token']}\r\n\r\n"
    )
    with suppress(OSError), socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(head.encode() + envelope[: random.randrange(len(envelope))])


def shrink_memory(site, _random, batch):
    (flag := site.folder / "short of memory").touch()
    batch.acknowledged()
    time.sleep(1)
    flag.unlink()


def cancel(site, _random, batch):
    batch.may_skip = True
    site.insist("post", f"/v1/batches/{batch.acknowledged()}/cancel")


def erase(site, random, batch):
    batch.acknowledged()
    batch.erased = random.choice(batch.notes)["patient_id"]
    site.insist("post", "/v1/patients/erase", json={"patient": batch.erased, "reason": "A test"})


def rotate_keys(site, random, batch):
    batch.acknowledged()
    site.run(
        "keys",
        "rotate",
        kind := random.choice(["storage", "storage", "signing", "record", "envelope"]),
    )
    if kind == "storage":
        site.run("keys", "retire", kind)


FAULTS = {
    "kill a worker": killing("worker"),
    "kill a worker's model process": killing("worker", parent=False),
    "kill the API": killing("api"),
    "kill the scheduler": killing("scheduler"),
    "kill Redis": killing("redis"),
    "kill PostgreSQL": killing("postgres"),
    "stop a worker": stop_worker,
    "freeze workers": freeze_workers,
    "flush Redis": flush_redis,
    "remove Redis": remove_redis,
    "fill the disk": fill_disk,
    "cut an upload": cut_upload,
    "poison a note": lambda *_: None,  # the batch brings it
    "shrink memory": shrink_memory,
    "cancel": cancel,
    "erase": erase,
    "rotate keys": rotate_keys,
}
