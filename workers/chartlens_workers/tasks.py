"""Celery's wrapper around the worker loop. Its one task takes no arguments and returns nothing."""

import os
import signal
from datetime import timedelta
from functools import cache, partial
from typing import Any

import structlog
from celery import signals

from chartlens.logs import configure_logging
from chartlens.settings import load_settings
from chartlens.store.dialect import limit_idling
from chartlens.store.opening import service_store
from chartlens.wakeups import TASK, Waker, celery_app

from .reader import Reader
from .screening import Screener

settings = load_settings()
app = celery_app(settings)
log = structlog.get_logger()


@cache
def screener() -> Screener:
    """Made by the first task: Celery gives a new process only four seconds to start."""
    store = service_store(settings)
    limit_idling(store.engine, settings.lease_seconds)
    reader = Reader(settings.model, settings.dtype, partial(log.warning, action="load"))
    ready = Screener(store, reader, timedelta(seconds=settings.lease_seconds))
    log.info("model loaded", action="load", **vars(reader.provenance))
    return ready


@app.task(name=TASK)  # type: ignore[untyped-decorator]
def drain() -> None:
    waker = Waker(settings)
    try:
        screener().drain(progress=lambda _: waker.wake())  # for any idle worker
    except SystemExit:  # SIGTERM; the notes in hand are back in the queue
        log.info("stopped", action="drain")
    except Exception:  # nothing is lost: the scheduler wakes a worker while notes are queued
        log.exception("the worker cannot go on", action="drain")


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def _use_our_logging(**_: Any) -> None:
    configure_logging()


@signals.worker_ready.connect  # type: ignore[untyped-decorator]
def _ready(sender: Any, **_: Any) -> None:
    def stop_children(**_: Any) -> None:
        """Celery would wait for the task, which ends only with the queue."""
        for pid in sender.pool.info["processes"]:
            os.kill(pid, signal.SIGTERM)

    signals.worker_shutting_down.connect(stop_children, weak=False)
    Waker(settings).wake()  # loads the model now, and takes up what is queued
