"""Whether work is getting done, read from the database. Readiness, metrics and `doctor` use it."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import func, select

from .cohorts.snapshot import ENDED, describe_run, latest_run
from .store.database import Store, Transaction
from .store.tables import (
    audit_records,
    batches,
    entries,
    notices,
    runs,
    schedules,
    unsealed_records,
)

STALL = timedelta(minutes=15)


@dataclass(frozen=True)
class Vitals:
    queued: int
    running: int
    stalled_seconds: float  # for which notes have waited with none finished
    unsealed: int
    unsealed_seconds: float
    overdue_seconds: dict[str, float]  # by cohort, since a slot that no run has taken
    last_runs: dict[str, tuple[str, datetime, int]]  # state, end and members
    drifted: int  # batches of the last day
    notices: int

    def problems(self) -> dict[str, str]:
        """What is wrong, and how to mend it."""
        limit = STALL.total_seconds()
        overdue = max(self.overdue_seconds.values(), default=0)
        checks = {
            "queue": (
                self.stalled_seconds,
                "no note has finished; start a worker, or read its log",
            ),
            "seal": (self.unsealed_seconds, "records await their seal; read the scheduler's log"),
            "schedule": (
                overdue,
                "a slot has no run; the scheduler is down, or a run is still going",
            ),
        }
        return {
            name: f"for {seconds / 60:.0f} minutes, {advice}"
            for name, (seconds, advice) in checks.items()
            if seconds > limit
        }


def vitals(store: Store) -> Vitals:
    with store.read() as tx:

        def since(moment: datetime | None) -> float:
            return max(0, (tx.now - moment).total_seconds()) if moment else 0

        pending = entries.c.state.in_(("queued", "running"))
        counts = dict(
            tx.execute(select(entries.c.state, func.count()).where(pending).group_by("state")).all()
        )
        unsealed, first = tx.execute(
            select(func.count(), func.min(unsealed_records.c.serial))
        ).one()
        written = select(audit_records.c.time).where(audit_records.c.serial == first)
        cohorts = tx.execute(select(runs.c.cohort).distinct()).scalars().all()
        ended = [describe_run(tx, run) for own in cohorts if (run := latest_run(tx, own, ENDED))]
        drifted = batches.c.drifted & (batches.c.ended_at > tx.now - timedelta(days=1))
        return Vitals(
            counts.get("queued", 0),
            counts.get("running", 0),
            since(_last_progress(tx)) if counts else 0,
            unsealed,
            since(tx.execute(written).scalar()),
            {row.cohort: since(row.next_at) for row in tx.execute(select(schedules))},
            {
                r["cohort"]: (r["state"], r["ended_at"], r.get("counts", {}).get("members", 0))
                for r in ended
            },
            tx.execute(select(func.count()).where(drifted)).scalar_one(),
            tx.execute(select(func.count()).select_from(notices)).scalar_one(),
        )


def _last_progress(tx: Transaction) -> datetime | None:
    """When a note last finished, or the oldest unfinished batch became ready, if that is later."""
    record = audit_records.c
    going = (batches.c.state == "accepted") & batches.c.ended_at.is_(None)
    moments = [
        select(record.time).where(record.kind == kind).order_by(record.serial.desc()).limit(1)
        for kind in ("note.screened", "note.failed")
    ]
    moments.append(select(func.min(batches.c.last_part_at)).where(going))
    return max(filter(None, (tx.execute(query).scalar() for query in moments)), default=None)
