"""When each cohort runs. A slot is taken in the transaction that starts its run, and so once."""

import datetime as dt
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import Field
from sqlalchemy import delete, select, update

from chartlens.actors import SCHEDULER, Actor
from chartlens.audit.records import write_record
from chartlens.errors import InputError, NotFoundError
from chartlens.messages import Fields, Request
from chartlens.policy.schema import Name
from chartlens.store.database import Store
from chartlens.store.dialect import Lock
from chartlens.store.tables import schedules

from .runs import Patience, active_run, fail, new_run, runnable, start_run


class Schedule(Patience):
    cohort: Name
    cron: str = Field(max_length=200, description="Minute, hour, day, month and weekday.")
    zone: str = Field(max_length=100, description="Such as America/Chicago.")


class Unschedule(Request):
    cohort: Name


def next_slot(cron: str, zone: str, after: dt.datetime) -> dt.datetime:
    """A time that the clocks skip runs when they have jumped; one that they repeat runs once."""
    try:
        local = after.astimezone(ZoneInfo(zone))
    except (KeyError, ValueError, OSError):
        raise InputError("zone: no such time zone; name one such as America/Chicago") from None
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it takes five fields, such as 0 2 * * *")
        slots = (slot.astimezone(dt.UTC) for slot in CronSim(cron, local))
        return next(slot for slot in slots if slot > after)
    except (CronSimError, StopIteration) as error:
        raise InputError(f"cron: {error or 'it never comes'}") from None


def set_schedule(store: Store, actor: Actor, schedule: Schedule) -> Fields:
    """Give a cohort its schedule, in place of any that it had."""
    actor.require_cohort(schedule.cohort)
    with store.write() as tx:
        cohort, policy = runnable(store, tx, schedule.cohort)
        cohort.narrowed(policy)
        row = schedule.model_dump() | {"next_at": next_slot(schedule.cron, schedule.zone, tx.now)}
        tx.upsert(schedules, [row])
        write_record(tx, "schedule.set", actor.name, row, cohort=schedule.cohort)
    return row


def remove_schedule(store: Store, actor: Actor, request: Unschedule) -> Fields:
    """A run that has started goes on."""
    actor.require_cohort(request.cohort)
    with store.write() as tx:
        if not tx.execute(delete(schedules).where(schedules.c.cohort == request.cohort)).rowcount:
            raise NotFoundError("the cohort has no schedule")
        write_record(tx, "schedule.removed", actor.name, {}, cohort=request.cohort)
    return {}


def list_schedules(store: Store, actor: Actor, _request: Request) -> Fields:
    """Each with its next slot."""
    actor.require("analyst", "admin")
    with store.read() as tx:
        rows = tx.execute(select(schedules).order_by("cohort")).all()
    seen = [row._asdict() for row in rows if "admin" in actor.roles or actor.sees(row.cohort)]
    return {"schedules": seen}


def start_due_runs(store: Store) -> None:
    """However many slots were missed, or fell into a run still going, one run makes up for them."""
    with store.write() as tx:
        tx.lock(Lock.RUNS)
        for due in tx.execute(select(schedules).where(schedules.c.next_at <= tx.now)).all():
            if active_run(tx, due.cohort):
                continue
            date = tx.now.astimezone(ZoneInfo(due.zone)).date()
            minutes = {"wait_minutes": due.wait_minutes, "screen_minutes": due.screen_minutes}
            patience = None if store.embedded else Patience(**minutes)
            try:
                cohort, policy = runnable(store, tx, due.cohort)
                start_run(tx, SCHEDULER.name, cohort, policy, date, patience, slot=due.next_at)
            except InputError as error:
                fail(
                    tx, new_run(tx, SCHEDULER.name, due.cohort, date, slot=due.next_at), str(error)
                )
            this = update(schedules).where(schedules.c.cohort == due.cohort)
            tx.execute(this.values(next_at=next_slot(due.cron, due.zone, tx.now)))
