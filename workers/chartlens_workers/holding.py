"""The notes that a worker has claimed: their leases are kept up, and none is left behind."""

import time
from datetime import timedelta
from threading import Event, Thread
from typing import Self
from uuid import UUID

import structlog
from sqlalchemy.exc import OperationalError

from chartlens.store import queue
from chartlens.store.database import Store
from chartlens.store.queue import Claim

RELEASE_TRIES = 30
log = structlog.get_logger()


class Holding:
    """Leaving it hands back what is still held, with no attempt counted."""

    def __init__(self, store: Store, lease: timedelta, batch_id: UUID | None) -> None:
        self._store, self._lease, self._batch_id = store, lease, batch_id
        self._held: dict[UUID, Claim] = {}
        self._done = Event()

    def __enter__(self) -> Self:
        Thread(target=self._beat, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        for claim in list(self._held.values()):
            self.release(claim, counted=False)

    def claim(self, most: int, *, retries: bool) -> Claim | None:
        with self._store.write() as tx:
            if claim := queue.claim(tx, self._lease, most, self._batch_id, retries=retries):
                self._held[claim.token] = claim
        return claim

    def forget(self, claim: Claim) -> None:
        self._held.pop(claim.token, None)

    def release(self, claim: Claim, *, counted: bool) -> None:
        """If the database stays away, the lease runs out and the scheduler does this."""
        for _ in range(RELEASE_TRIES):
            try:
                with self._store.write() as tx:
                    queue.release(tx, claim, counted=counted)
                break
            except OperationalError:
                time.sleep(1)
        self.forget(claim)

    def _beat(self) -> None:
        while not self._done.wait(self._lease.total_seconds() / 4):
            try:
                with self._store.write() as tx:
                    queue.extend(tx, list(self._held.values()), self._lease)
            except OperationalError:
                log.warning("the database cannot be reached", action="heartbeat")
