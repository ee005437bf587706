"""Structured facts about patients, such as a laboratory value. The latest of each is kept."""

import datetime as dt
from collections.abc import Iterable, Iterator
from typing import Annotated
from uuid import UUID

from more_itertools import chunked
from pydantic import Field
from sqlalchemy import select

from chartlens.actors import Actor
from chartlens.audit.records import write_record
from chartlens.intake.records import Patient, Sex
from chartlens.messages import Fields, PatientName, Request, validated
from chartlens.policy.schema import Name
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.patients import erased_among, identifiers_named, register
from chartlens.store.tables import facts

MAX_ROWS = 500
REQUEST_BYTES = 2**19  # half of what the API takes
Fact = tuple[str, dt.date | None]


class FactRow(Request):
    patient_id: PatientName
    date: dt.date | None = None
    sex: Sex | None = None
    birth_date: dt.date | None = None
    values: dict[Name, Annotated[str, Field(min_length=1, max_length=200)] | float] = {}


class FactRows(Request):
    rows: list[FactRow] = Field(max_length=MAX_ROWS)


def in_requests(rows: list[Fields]) -> list[list[Fields]]:
    """Checks every row, and splits them so that the API takes each request."""
    sizes = (len(validated(FactRow, row).model_dump_json()) for row in rows)
    fitting = REQUEST_BYTES // max(sizes, default=1)
    return list(chunked(rows, max(1, min(MAX_ROWS, fitting))))


def load_facts(store: Store, actor: Actor, request: FactRows) -> Fields:
    """Store facts. One replaces an earlier one of its name, unless that has a later date."""
    actor.require("submitter")
    with store.write() as tx:
        tx.lock(Lock.INTAKE)
        ids = identifiers_named(tx, {row.patient_id for row in request.rows})
        erased = erased_among(tx, ids.values())
        rows = [(ids[row.patient_id], row) for row in request.rows]
        rows = [(identifier, row) for identifier, row in rows if identifier not in erased]
        patient_of, _ = register(
            tx, [Patient((i,), row.sex, row.birth_date, renames=False) for i, row in rows]
        )
        known: dict[UUID, dict[str, Fact]] = {patient: {} for patient in patient_of.values()}
        for patient, name, fact in facts_of(tx, known):
            known[patient][name] = fact
        for identifier, row in rows:
            for name, value in row.values.items():
                own = known[patient_of[identifier]]
                earlier = own.get(name := name.casefold(), ("", None))[1]
                if not (earlier and row.date and earlier > row.date):
                    own[name] = value if isinstance(value, str) else f"{value:.15g}", row.date
        sealed = [{"patient_id": p, "sealed": tx.key(p).seal(o, "facts")} for p, o in known.items()]
        tx.upsert(facts, sealed)
        counts = {"rows": len(rows), "erased": len(request.rows) - len(rows)}
        names = sorted({name for _, row in rows for name in row.values})
        write_record(tx, "facts.loaded", actor.name, counts | {"facts": names}, patients=known)
    return counts


def facts_of(tx: Transaction, patients: Iterable[UUID]) -> Iterator[tuple[UUID, str, Fact]]:
    for row in tx.execute(select(facts).where(tx.among(facts.c.patient_id, patients))).all():
        for name, (value, date) in tx.key(row.patient_id).unseal(row.sealed, "facts").items():
            yield row.patient_id, name, (value, date and dt.date.fromisoformat(date))
