"""The worker loop: claim a note, read it, decide, commit. Celery and `screen` both run this."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from threading import Event, Thread
from uuid import UUID

import structlog
from sqlalchemy.exc import OperationalError

from chartlens.audit.screening import Screening
from chartlens.decision.answer import decide
from chartlens.decision.trajectory import AnswerTokens
from chartlens.errors import TamperedError
from chartlens.jobs import work
from chartlens.policy.schema import Policy
from chartlens.store import queue
from chartlens.store.database import Store
from chartlens.store.policies import stored_policy

from .engine.errors import ModelError
from .reader import Reader

RELEASE_TRIES = 30
log = structlog.get_logger()


class Screener:
    def __init__(self, store: Store, reader: Reader, lease: timedelta) -> None:
        self._store, self._reader, self._lease = store, reader, lease
        self._model = reader.provenance  # loads the weights, before any note is claimed
        self._policy = lru_cache(maxsize=16)(self._load_policy)

    def screen_next(self, batch_id: UUID | None = None) -> bool:
        """Take one note a step further. False when none is queued."""
        assignment = work.claim_note(self._store, self._lease, batch_id)
        if assignment is None:
            return False
        entry = assignment.entry
        try:
            if entry.attempts > queue.MAX_ATTEMPTS:
                work.set_aside(self._store, assignment, "crashed", None)
            else:
                with self._heartbeat(entry):
                    self._screen(assignment)
        except (ModelError, TamperedError) as error:  # another attempt would end the same way
            work.set_aside(self._store, assignment, "model", str(error))
        except (OperationalError, KeyboardInterrupt, SystemExit):
            self._release(entry, counted=False)
            raise
        except Exception:
            log.exception(
                "screening failed", action="screen", entry=entry.id, attempt=entry.attempts
            )
            self._release(entry, counted=True)
        return True

    def _screen(self, assignment: work.Assignment) -> None:
        policy, reader = self._policy(assignment.policy_digest), self._reader
        with self._store.read() as tx:
            prompts = reader.prompts(policy, *work.text_and_date(tx, assignment.entry))
            asked, answer_ids = prompts.asked, prompts.answer_ids
            fingerprints = {
                name: reader.fingerprint(own, answer_ids) for name, own in asked.items()
            }
            known, cited = work.earlier_readings(tx, assignment.entry.key_id, fingerprints)
        known |= reader.read({q: own for q, own in asked.items() if q not in known}, answer_ids)
        tokens = AnswerTokens.of(policy.options)
        decisions = {
            name: decide(known[name], tokens, reader.rule(policy, question))
            for name, question in policy.questions.items()
        }
        screening = Screening(
            self._model, prompts.windows, prompts.sentences, answer_ids, tokens, decisions, cited
        )
        work.commit_answers(self._store, assignment, screening, fingerprints)

    def _load_policy(self, digest: str) -> Policy:
        with self._store.read() as tx:
            return stored_policy(tx, digest)

    @contextmanager
    def _heartbeat(self, entry: queue.Entry) -> Iterator[None]:
        done = Event()

        def beat() -> None:
            while not done.wait(self._lease.total_seconds() / 4):
                try:
                    with self._store.write() as tx:
                        queue.extend(tx, entry, self._lease)
                except OperationalError:
                    log.warning("the database cannot be reached", action="heartbeat")

        Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _release(self, entry: queue.Entry, *, counted: bool) -> None:
        """If the database stays away, the lease runs out and the scheduler does this."""
        for _ in range(RELEASE_TRIES):
            try:
                with self._store.write() as tx:
                    queue.release(tx, entry, counted=counted)
                return
            except OperationalError:
                time.sleep(1)
