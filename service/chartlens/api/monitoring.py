"""Health, readiness and Prometheus metrics. None holds patient data."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from sqlalchemy import select

from chartlens.cohorts.snapshot import ENDED
from chartlens.vitals import vitals

from .service import Caller, TheService

PUBLIC = {"/health", "/ready"}
router = APIRouter()


@router.get("/health")
def health(service: TheService) -> dict[str, str]:
    """200 while the database answers, else 503. It needs no token."""
    with service.store.read() as tx:
        tx.execute(select(1))
    return {"status": "ok"}


@router.get("/ready")
def ready(service: TheService) -> JSONResponse:
    """503 if notes, seals or scheduled runs have been stuck for 15 minutes. It needs no token."""
    stuck = sorted(vitals(service.store).problems())
    return JSONResponse(
        {"status": "stuck" if stuck else "ok", "stuck": stuck}, 503 if stuck else 200
    )


@router.get("/metrics")
def metrics(service: TheService, actor: Caller) -> Response:
    """In Prometheus's text format."""
    actor.require("monitor", "admin")
    now = vitals(service.store)
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"chartlens_{name}", meaning, labels, registry=registry)

    gauge("notes_queued", "Notes that wait for a worker.").set(now.queued)
    gauge("notes_running", "Notes that workers hold.").set(now.running)
    gauge("queue_stalled_seconds", "With notes waiting, since one finished.").set(
        now.stalled_seconds
    )
    gauge("unsealed_records", "Audit records that await their seal.").set(now.unsealed)
    gauge("unsealed_seconds", "The age of the oldest of them.").set(now.unsealed_seconds)
    gauge("drifted_batches", "Batches of the last day with drift.").set(now.drifted)
    gauge("webhooks_waiting", "Notices that are not delivered yet.").set(now.notices)
    overdue = gauge("schedule_overdue_seconds", "Since a slot that has no run.", "cohort")
    for cohort, seconds in now.overdue_seconds.items():
        overdue.labels(cohort).set(seconds)
    states = gauge("last_run_state", "1 for the state in which it ended.", "cohort", "state")
    ends = gauge("last_run_timestamp_seconds", "When it ended.", "cohort")
    members = gauge("last_run_members", "Its members.", "cohort")
    for cohort, (state, ended_at, count) in now.last_runs.items():
        for one in ENDED:
            states.labels(cohort, one).set(one == state)
        ends.labels(cohort).set(ended_at.timestamp())
        members.labels(cohort).set(count)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
