"""Runs on the embedded store, where this process is the scheduler and the worker too."""

import datetime as dt
from collections.abc import Callable
from uuid import UUID

from sqlalchemy import select

from chartlens.jobs.embedded import local_actor
from chartlens.policy.schema import Policy
from chartlens.store.database import Store
from chartlens.store.tables import runs

from .definition import Cohort
from .plan import Run
from .runs import ACTIVE, advance, fail, start_run
from .schedules import start_due_runs

Screen = Callable[[UUID], None]  # works through a batch; it is called only if there is one


def run_cohort(
    store: Store,
    cohort: Cohort,
    policy: Policy,
    date: dt.date | None,
    model: str | None,
    screen: Screen,
) -> Run:
    """The caller holds the store's lock for runs."""
    _close_interrupted(store)
    with store.write() as tx:
        date = date or tx.now.astimezone().date()
        run = start_run(tx, local_actor().name, cohort, policy, date, model=model)
    return _work_through(store, run, screen)


def run_due(store: Store, screen: Screen) -> list[Run]:
    _close_interrupted(store)
    with store.read() as tx:
        before = max(tx.execute(select(runs.c.serial)).scalars(), default=0)
    start_due_runs(store)
    with store.read() as tx:
        started = tx.execute(select(runs).where(runs.c.serial > before)).all()
    return [_work_through(store, run, screen) for run in started]


def _work_through(store: Store, run: Run, screen: Screen) -> Run:
    try:
        if (run := advance(store, run.id)).state in ACTIVE:
            screen(run.batch_id)
        return advance(store, run.id)
    except BaseException:
        _close_interrupted(store)
        raise


def _close_interrupted(store: Store) -> None:
    """What such a run had screened is kept, and the next one goes on from there."""
    with store.write() as tx:
        for run in tx.execute(select(runs).where(runs.c.state.in_(ACTIVE))).all():
            fail(tx, run, "the run was interrupted")
