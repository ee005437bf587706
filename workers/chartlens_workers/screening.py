"""The worker loop: claim notes, read them, decide, commit. Celery and `screen` both run this."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

import structlog
from sqlalchemy.exc import OperationalError

from chartlens.audit.screening import Screening
from chartlens.decision.answer import decide_all
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.errors import TamperedError, UnavailableError
from chartlens.jobs import work
from chartlens.store import queue
from chartlens.store.answers import model_key, register_model
from chartlens.store.database import Store
from chartlens.store.policies import stored_policy

from .engine.errors import ModelError
from .holding import Holding
from .prompting import NotePrompts
from .reader import Reader, Setup

GROUP_SECONDS = 1.0  # a claim takes as many notes as the model reads in this time
MOST_NOTES = 32
log = structlog.get_logger()


@dataclass
class Job:
    """One note on its way."""

    entry: queue.Entry
    setup: Setup
    prompts: NotePrompts
    fingerprints: dict[str, bytes]
    readings: dict[str, list[Trajectory]] = field(default_factory=dict)
    reused_from: dict[str, str] = field(default_factory=dict)


@dataclass
class Group:
    claim: queue.Claim
    jobs: list[Job] = field(default_factory=list)  # none once a step has failed


class Screener:
    def __init__(self, store: Store, reader: Reader, lease: timedelta) -> None:
        self._store, self._reader, self._lease = store, reader, lease
        self._model = reader.provenance  # loads the weights, before any note is claimed
        self._key = model_key(self._model.model_digest, self._model.precision)
        self._notes = 1
        with store.write() as tx:
            register_model(tx, self._key, reader.name, reader.locator)

    def drain(
        self, batch_id: UUID | None = None, progress: Callable[[int], object] = lambda _: None
    ) -> None:
        """Until nothing is queued. While the model reads one group of notes, a thread commits the
        group before and prepares the next; `progress` hears of each group's size."""
        ahead: Future[Group | None] | None = None
        with Holding(self._store, self._lease, batch_id) as held, ThreadPoolExecutor(1) as beside:
            behind = beside.submit(lambda: None)
            while True:
                group = ahead and ahead.result()
                if not group:
                    behind.result()
                    if not (group := self._prepare(held, retries=True)):
                        return
                # A slow model gains nothing from this, and would keep notes from idle workers.
                early = self._notes > 1 and group.claim.attempt == 1
                ahead = beside.submit(self._prepare, held, retries=False) if early else None
                with self._guarded(held, group):
                    self._read(group)
                behind.result()
                behind = beside.submit(self._commit, held, group)
                progress(len(group.jobs))

    def _prepare(self, held: Holding, *, retries: bool) -> Group | None:
        if not (claim := held.claim(self._notes, retries=retries)):
            return None
        group = Group(claim)
        reader = self._reader
        if claim.attempt > queue.MAX_ATTEMPTS:
            work.set_aside(self._store, claim, "crashed", None)
            return group
        with self._guarded(held, group):
            with self._store.read() as tx:
                policy = stored_policy(tx, claim.entries[0].policy_digest)
                notes = work.texts_and_dates(tx, claim.entries)
            setup = reader.setup(policy)
            for entry, (text, date) in zip(claim.entries, notes, strict=True):
                prompts = reader.prompts(policy, text, date)
                fingerprints = {
                    name: reader.fingerprint(own, prompts.answer_ids)
                    for name, own in prompts.asked.items()
                }
                group.jobs.append(Job(entry, setup, prompts, fingerprints))
            wanted = [(j.entry.key_id, j.prompts.digest, j.fingerprints) for j in group.jobs]
            with self._store.read() as tx:
                found = work.earlier_readings(tx, self._key, wanted)
            for job, earlier in zip(group.jobs, found, strict=True):
                for name, (readings, record) in earlier.items():
                    job.readings[name], job.reused_from[name] = readings, record
        return group

    def _read(self, group: Group) -> None:
        asked = {
            (at, name): own
            for at, job in enumerate(group.jobs)
            for name, own in job.prompts.asked.items()
            if name not in job.readings
        }
        if asked:
            started = time.monotonic()
            read = self._reader.read(asked, group.jobs[0].prompts.answer_ids)
            for (at, name), trajectories in read.items():
                group.jobs[at].readings[name] = trajectories
            pace = len({at for at, _ in asked}) / (time.monotonic() - started)
            self._notes = max(1, min(int(pace * GROUP_SECONDS), MOST_NOTES))

    def _commit(self, held: Holding, group: Group) -> None:
        with self._guarded(held, group):
            if group.jobs:
                screenings = {job.entry.id: self._decided(job) for job in group.jobs}
                work.commit_answers(self._store, group.claim, screenings)
        held.forget(group.claim)

    def _decided(self, job: Job) -> Screening:
        setup, prompts = job.setup, job.prompts
        tokens = AnswerTokens.of(setup.policy.options)
        return Screening(
            self._model,
            prompts.windows,
            prompts.sentences,
            prompts.answer_ids,
            tokens,
            decide_all(job.readings, tokens, setup.rules),
            job.reused_from,
            job.fingerprints,
            prompts.digest,
        )

    @contextmanager
    def _guarded(self, held: Holding, group: Group) -> Iterator[None]:
        """After a fault, a group's notes go back to the queue, to be tried one by one."""
        claim = group.claim
        try:
            yield
        except (OperationalError, UnavailableError):  # no fault of these notes
            raise
        except Exception as error:
            group.jobs = []
            if isinstance(error, ModelError | TamperedError) and len(claim.entries) == 1:
                work.set_aside(self._store, claim, "model", str(error))  # it would fail again
            else:
                ids = [entry.id for entry in claim.entries]
                log.exception("screening failed", action="screen", entries=ids, tries=claim.attempt)
                held.release(claim, counted=True)
