"""Reading runs. Whatever names a patient is a disclosure, recorded with the cohort's purpose."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal
from uuid import UUID

from more_itertools import chunked
from pydantic import Field
from sqlalchemy import select

from chartlens.actors import Actor
from chartlens.audit.records import Kind, write_record
from chartlens.errors import ConflictError, ForbiddenError, NotFoundError
from chartlens.messages import Fields, Paged, PatientName, Request
from chartlens.policy.schema import Name
from chartlens.store.database import Store, Transaction
from chartlens.store.patients import marked, named, people_of, person_ids
from chartlens.store.tables import run_patients, runs

from .definition import cohort_files
from .plan import Run, cohort_of
from .runs import ACTIVE
from .snapshot import ENDED, FINISHED, LISTS, describe_run, latest_run, lists_of

ListName = Literal["members", "undecided", "added", "removed", "out"]
STATES = (*ACTIVE, *ENDED)
PAGE = 500  # the most patients that one record of a disclosure names


class OfCohort(Request):
    cohort: Name
    run: UUID | None = Field(default=None, description="By default, the latest that has ended.")


class RunsRequest(Paged, OfCohort):
    pass


class ListRequest(Paged, OfCohort):
    list: ListName = "members"
    patient: PatientName | None = Field(default=None, description="This one, in whichever list.")


def list_cohorts(store: Store, actor: Actor, _request: Request) -> Fields:
    """The cohorts that the caller may see, each with its latest run."""
    actor.require("analyst", "admin", "auditor")
    with store.read() as tx:
        ran = tx.execute(select(runs.c.cohort).distinct()).scalars()
        names = sorted({*cohort_files(store.policy_dir), *ran})
        overseer = not actor.roles.isdisjoint({"admin", "auditor"})
        latest = {n: latest_run(tx, n, STATES) for n in names if overseer or actor.sees(n)}
        rows = [{"cohort": n, "run": run and describe_run(tx, run)} for n, run in latest.items()]
    return {"cohorts": rows}


def list_runs(store: Store, actor: Actor, request: RunsRequest) -> Fields:
    """A cohort's runs, newest first, with their counts and funnels."""
    if actor.roles.isdisjoint({"admin", "auditor"}):
        actor.require_cohort(request.cohort)
    own = select(runs).where(runs.c.cohort == request.cohort).order_by(runs.c.serial.desc())
    own = own.where(runs.c.id == request.run) if request.run else own
    with store.read() as tx:
        rows = tx.execute(own.offset(request.after).limit(request.limit + 1)).all()
        shown = [describe_run(tx, run) for run in rows[: request.limit]]
    return {"runs": shown, "next": request.next_of(request.after + len(rows))}


def list_patients(store: Store, actor: Actor, request: ListRequest) -> Fields:
    """A page of one of a run's lists, with the answers and evidence behind each verdict."""
    with store.write() as tx:
        run = finished_run(tx, actor, request)
        lists = lists_of(tx, run)
        people = lists[request.list]
        if request.patient:
            listed = {person for own in lists.values() for person in own}
            people = [person for person in named(tx, request.patient) if person in listed]
        page = people[request.after : request.after + request.limit]
        rows = disclosed(tx, actor, run, page, changes_in(lists), "cohort.read", list=request.list)
        return {
            "run": describe_run(tx, run),
            "patients": rows,
            "next": request.next_of(len(people)),
        }


def list_ids(store: Store, actor: Actor, request: OfCohort) -> Fields:
    """The patient ids under members, undecided, added and removed."""
    with store.write() as tx:
        run = finished_run(tx, actor, request)
        lists = lists_of(tx, run)
        names = dict[UUID, str]()
        people = list({person for name in LISTS for person in lists[name]})
        for listed in pages_of(people):
            page = _nameable(tx, listed)
            names |= {person: own.name for person, own in people_of(tx, page).items()}
            record_disclosure(tx, actor, run, page, "cohort.read", list="ids")
            tx.forget_keys()
    return {name: [names[person] for person in lists[name] if person in names] for name in LISTS}


def finished_run(tx: Transaction, actor: Actor, request: OfCohort) -> Run:
    """A failed run is an error, and never an empty list or the list of the night before."""
    actor.require_cohort(request.cohort)
    if request.run:
        this = select(runs).where(runs.c.id == request.run, runs.c.cohort == request.cohort)
        run = tx.execute(this).first()
    else:
        run = latest_run(tx, request.cohort, ENDED)
    if run is None:
        raise NotFoundError("the cohort has no such run, or none has ended yet")
    if run.state not in FINISHED:
        cause = "".join(f": {one}" for one in describe_run(tx, run).get("warnings", ()))
        raise ConflictError(f"the run of {run.date} has no lists; its state is {run.state}{cause}")
    if run.lists is None:
        raise ConflictError(f"the lists of the run of {run.date} have expired")
    # Renewing a protocol opens its earlier runs again.
    newest = cohort_of(tx, latest_run(tx, run.cohort) or run)
    if newest.expires and newest.expires < tx.now.date():
        raise ForbiddenError(f"cohort {run.cohort} expired on {newest.expires}")
    return run


def pages_of(people: Sequence[UUID]) -> list[list[UUID]]:
    """An empty list has one page too, so that reading it is recorded."""
    return list(chunked(people, PAGE)) or [[]]


def changes_in(lists: dict[str, list[UUID]]) -> dict[UUID, str]:
    return {person: change for change in ("added", "removed") for person in lists[change]}


def disclosed(
    tx: Transaction,
    actor: Actor,
    run: Run,
    people: Sequence[UUID],
    changes: dict[UUID, str],
    kind: Kind,
    **body: Any,
) -> list[Fields]:
    """Their verdicts."""
    people = _nameable(tx, people)
    tx.load_keys(people)
    own = run_patients.c
    stored = select(own.patient_id, own.sealed).where(own.run_id == run.id)
    sealed = dict(tx.execute(stored.where(tx.among(own.patient_id, people))).all())
    # A removed patient whose notes were all withdrawn has no verdict of its own.
    gone = people_of(tx, (person for person in people if person not in sealed))
    rows = [
        (
            tx.key(person).unseal(sealed[person], f"verdict in {run.id}")
            if person in sealed
            else {"patient_id": gone[person].name, "verdict": "out", "notes": 0, "criteria": []}
        )
        | {"change": changes.get(person), "patient": str(person)}
        for person in people
    ]
    record_disclosure(tx, actor, run, people, kind, **body)
    return rows


def record_disclosure(
    tx: Transaction, actor: Actor, run: Run, people: Iterable[UUID], kind: Kind, **body: Any
) -> None:
    body |= {"run": run.id, **cohort_of(tx, run).purpose_fields()}
    write_record(tx, kind, actor.name, body, patients=people, cohort=run.cohort)


def _nameable(tx: Transaction, people: Sequence[UUID]) -> list[UUID]:
    """Not those who have been erased since the run, or have opted out."""
    now = person_ids(tx, people)
    opted_out = marked(tx, "opt_out", now.values())
    return [person for person in people if person in now and now[person] not in opted_out]
