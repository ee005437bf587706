"""The periodic tick. Its steps are safe to run from several processes at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from threading import Event, Thread

import structlog

from .audit.sealer import seal
from .cohorts.runs import advance_runs
from .cohorts.schedules import start_due_runs
from .jobs.batches import expire_batches
from .jobs.drop import collect
from .jobs.notices import send_notices
from .jobs.status import conclude_batches
from .lifecycle.retention import apply_retention
from .settings import Settings
from .store import queue
from .store.database import Store
from .wakeups import Waker

Steps = dict[str, Callable[[], None]]
log = structlog.get_logger()


@contextmanager
def scheduling(store: Store, settings: Settings) -> Iterator[None]:
    """Ticks for as long as the block lasts. What can take long has a thread of its own."""
    stop = Event()
    threads = [
        Thread(target=_tick, args=(steps, seconds, stop))
        for steps, seconds in _lanes(store, settings)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
        _attempt("seal", partial(seal, store))  # so that a clean stop leaves the log sealed


def _lanes(store: Store, settings: Settings) -> list[tuple[Steps, float]]:
    if store.embedded:  # its commands do the rest themselves
        return [({"seal": partial(seal, store)}, settings.tick_seconds)]
    batches: Steps = {
        "expire": partial(expire_batches, store, timedelta(hours=settings.batch_expiry_hours)),
        "conclude": partial(conclude_batches, store),
    }
    if settings.drop_dir:
        batches["drop"] = partial(collect, store, settings.drop_dir)
    quick: list[Steps] = [
        {"wake": partial(_rescue_and_wake, store, Waker(settings)), "seal": partial(seal, store)},
        batches,
        {"schedule": partial(start_due_runs, store), "cohort": partial(advance_runs, store)},
        {"webhook": partial(send_notices, store, settings)},
    ]
    hourly: Steps = {"retention": partial(apply_retention, store, settings)}
    return [*((steps, settings.tick_seconds) for steps in quick), (hourly, 3600)]


def _tick(steps: Steps, seconds: float, stop: Event) -> None:
    while not stop.is_set():
        for action, step in steps.items():
            _attempt(action, step)
        stop.wait(seconds)


def _attempt(action: str, step: Callable[[], None]) -> None:
    try:
        step()
    except Exception:  # one failing step must not stop the others, or the next tick
        log.exception("a scheduled step failed", action=action)


def _rescue_and_wake(store: Store, waker: Waker) -> None:
    with store.write() as tx:
        if rescued := queue.rescue(tx):
            log.warning("leases ran out", action="rescue", notes=rescued)
        waiting = queue.has_work(tx)
    if waiting:
        waker.wake()
