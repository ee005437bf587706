"""A run's life: it waits for batches, screens what lacks answers, and ends in a snapshot."""

import datetime as dt
from typing import Any
from uuid import UUID, uuid4

import structlog
from pydantic import Field
from sqlalchemy import func, select, update
from sqlalchemy.exc import OperationalError

from chartlens.actors import SCHEDULER, Actor
from chartlens.audit.records import write_record
from chartlens.errors import ConflictError, InputError, UnavailableError
from chartlens.jobs.approvals import require_approval
from chartlens.jobs.batches import close_batch
from chartlens.jobs.notices import announce
from chartlens.logs import describe
from chartlens.messages import Fields, Request
from chartlens.policy.schema import Name, Policy
from chartlens.store import queue
from chartlens.store.answers import current_model
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.policies import save_document
from chartlens.store.tables import (
    answers,
    batches,
    runs,
)

from .catching_up import queue_unanswered
from .definition import Cohort, named_cohort
from .plan import Plan, Run
from .snapshot import describe_run, take_snapshot

ACTIVE = ("waiting", "screening")
log = structlog.get_logger()


class Patience(Request):
    wait_minutes: int = Field(default=60, ge=0, le=1440, description="For batches in progress.")
    screen_minutes: int = Field(default=360, ge=0, le=44_640, description="For its own notes.")


class RunRequest(Patience):
    cohort: Name
    date: dt.date | None = Field(default=None, description="Windows and ages count from it.")


def request_run(store: Store, actor: Actor, request: RunRequest) -> Fields:
    """Start a run. The scheduler takes it from there."""
    actor.require_cohort(request.cohort)
    with store.write() as tx:
        cohort, policy = runnable(store, tx, request.cohort)
        date = request.date or tx.now.astimezone().date()
        return describe_run(tx, start_run(tx, actor.name, cohort, policy, date, request))


def runnable(store: Store, tx: Transaction, name: str) -> tuple[Cohort, Policy]:
    cohort, policy = named_cohort(name, store.policy_dir)
    if not store.embedded and None in cohort.purpose_fields().values():
        raise InputError(f"cohort {name}: the service needs its protocol, purpose and expires")
    require_approval(store, tx, policy)
    return cohort, policy


def start_run(
    tx: Transaction,
    actor: str,
    cohort: Cohort,
    policy: Policy,
    date: dt.date,
    patience: Patience | None = None,
    **columns: Any,
) -> Run:
    """Without `patience`, the run waits for no batch and screens for as long as it takes."""
    if cohort.expires and cohort.expires < tx.now.date():
        raise InputError(f"cohort {cohort.name} expired on {cohort.expires}")
    policy = cohort.narrowed(policy)
    if active_run(tx, cohort.name):
        raise ConflictError(f"a run of {cohort.name} is still going")
    save_document(tx, cohort)
    save_document(tx, policy)
    if patience:
        columns["cutoff_at"] = tx.now + dt.timedelta(minutes=patience.wait_minutes)
        columns["deadline_at"] = columns["cutoff_at"] + dt.timedelta(
            minutes=patience.screen_minutes
        )
    digests = {"cohort_digest": cohort.digest, "policy_digest": policy.digest}
    return new_run(tx, actor, cohort.name, date, **digests, **columns)


def new_run(tx: Transaction, actor: str, cohort: str, date: dt.date, **columns: Any) -> Run:
    tx.create_keys([run_id := uuid4()])
    row = {"id": run_id, "cohort": cohort, "date": date, "state": "waiting", "started_at": tx.now}
    write_record(tx, "run.started", actor, row | columns, cohort=cohort)
    return tx.execute(runs.insert().returning(runs), row | columns).one()


def active_run(tx: Transaction, cohort: str) -> Run | None:
    """Until this transaction ends, no other can start a run."""
    tx.lock(Lock.RUNS)
    return tx.execute(select(runs).where(runs.c.cohort == cohort, runs.c.state.in_(ACTIVE))).first()


def advance_runs(store: Store) -> None:
    with store.read() as tx:
        waiting = tx.execute(select(runs.c.id).where(runs.c.state.in_(ACTIVE))).scalars().all()
    for run_id in waiting:
        advance(store, run_id)


def advance(store: Store, run_id: UUID) -> Run:
    """As far as it can go now. Several schedulers may try at once; one takes each step."""
    this = select(runs).where(runs.c.id == run_id)
    steps = (("waiting", _file_unanswered), ("screening", _keep_deadline), ("screening", _finish))
    try:
        for state, step in steps:
            with store.write(snapshot=step is _finish) as tx:
                mine = this.where(runs.c.state == state).with_for_update(skip_locked=True)
                if run := tx.execute(mine).first():
                    step(tx, run)
    except (OperationalError, UnavailableError):
        raise  # the next tick tries again
    except Exception as error:
        log.exception("a run failed", action="cohort", run=run_id)
        with store.write() as tx:
            fail(tx, tx.execute(this.with_for_update()).one(), describe(error))
    with store.read() as tx:
        return tx.execute(this).one()


def fail(tx: Transaction, run: Run, cause: str) -> None:
    _stop_screening(tx, run)
    _end(tx, run, "failed", {"warnings": [cause]})


def _file_unanswered(tx: Transaction, run: Run) -> None:
    """Once the batches that were in progress have ended, or the cut-off has come."""
    in_progress = select(batches.c.id).where(
        batches.c.ended_at.is_(None),
        batches.c.created_at <= run.started_at,
        batches.c.priority < queue.rank("backfill"),
    )
    if run.cutoff_at and tx.now < run.cutoff_at and tx.execute(in_progress.limit(1)).first():
        return
    tx.lock(Lock.INTAKE)
    model = current_model(tx)
    started = {
        "state": "screening",
        "filed_at": tx.now,
        "model": run.model or (model and model.model),
        "since_serial": tx.execute(select(func.max(answers.c.serial))).scalar() or 0,
    }
    this = update(runs).where(runs.c.id == run.id)
    queue_unanswered(tx, run, Plan.of(tx, tx.execute(this.values(started).returning(runs)).one()))


def _keep_deadline(tx: Transaction, run: Run) -> None:
    """Before the snapshot, which could not change entries that workers are changing."""
    if run.deadline_at and tx.now >= run.deadline_at:
        _stop_screening(tx, run)


def _stop_screening(tx: Transaction, run: Run) -> None:
    if queue.has_pending(tx, run.batch_id):
        close_batch(tx, run.batch_id, "cancelled")


def _finish(tx: Transaction, run: Run) -> None:
    if not queue.has_pending(tx, run.batch_id):
        summary, lists = take_snapshot(tx, run)
        _end(tx, run, "partial" if summary["warnings"] else "done", summary, lists)


def _end(tx: Transaction, run: Run, state: str, summary: Fields, lists: Any = None) -> None:
    key = tx.key(run.id)
    sealed = {"summary": key.seal(summary, "run summary"), "lists": key.seal(lists, "run lists")}
    ended = update(runs).where(runs.c.id == run.id).values(state=state, ended_at=tx.now, **sealed)
    shown = describe_run(tx, tx.execute(ended.returning(runs)).one())
    write_record(tx, "run.ended", SCHEDULER.name, shown, cohort=run.cohort)
    announce(
        tx, "run.ended", {name: shown.get(name) for name in ("id", "cohort", "state", "counts")}
    )
