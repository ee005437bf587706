"""The periodic tick. Its steps are safe to run from several processes at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from threading import Event, Thread

import structlog

from .audit.sealer import seal
from .jobs.batches import conclude_batches, expire_batches
from .jobs.drop import collect
from .settings import Settings
from .store import queue
from .store.database import Store
from .vault.envelope import Opener
from .wakeups import Waker

log = structlog.get_logger()


@contextmanager
def scheduling(store: Store, settings: Settings) -> Iterator[None]:
    """Ticks in a thread for as long as the block lasts."""
    stop = Event()
    thread = Thread(target=_tick, args=(_steps(store, settings), settings.tick_seconds, stop))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _steps(store: Store, settings: Settings) -> dict[str, Callable[[], None]]:
    steps: dict[str, Callable[[], None]] = {
        "wake": partial(_rescue_and_wake, store, Waker(settings)),
        "expire": partial(expire_batches, store, timedelta(hours=settings.batch_expiry_hours)),
        "conclude": partial(conclude_batches, store),
        "seal": partial(seal, store),
    }
    if settings.drop_dir:
        opener = Opener(store.keyring.envelope_pems)
        steps["drop"] = partial(collect, store, opener, settings.drop_dir, settings.policy_dir)
    return steps


def _tick(steps: dict[str, Callable[[], None]], seconds: float, stop: Event) -> None:
    while True:
        stopping = stop.is_set()  # one more round, so that a clean stop leaves the log sealed
        for action, step in steps.items():
            try:
                step()
            except Exception:  # one failing step must not stop the others, or the next tick
                log.exception("a scheduled step failed", action=action)
        if stopping:
            return
        stop.wait(seconds)


def _rescue_and_wake(store: Store, waker: Waker) -> None:
    with store.write() as tx:
        if rescued := queue.rescue(tx):
            log.warning("leases ran out", action="rescue", notes=rescued)
        waiting = queue.has_work(tx)
    if waiting:
        waker.wake()
