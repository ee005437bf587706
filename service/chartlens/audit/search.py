"""Searching the log. A search is itself recorded, with the patients whose answers it showed."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, exists, select

from chartlens.actors import Actor
from chartlens.decision import altas, tgs
from chartlens.policy.schema import Name
from chartlens.store.database import Store, Transaction
from chartlens.store.patients import named
from chartlens.store.tables import audit_decisions, audit_leaves, audit_patients, audit_records

from . import decisions
from .records import Header, Kind, open_record, write_record
from .screening import answer_rows

Day = Annotated[date, Field(lt=date.max)]


class Query(BaseModel):
    """All given filters must hold. A date is a whole day in UTC; `until` includes its day."""

    model_config = ConfigDict(extra="forbid")

    batch: UUID | None = None
    patient: str | None = Field(default=None, min_length=1, max_length=600)
    question: Name | None = None
    route: Literal[tgs.Route, altas.Route] | None = None
    changed: bool | None = None
    steered: bool | None = None
    flipped: bool | None = None
    kind: Kind | None = None
    actor: Name | None = None
    since: Day | AwareDatetime | None = None
    until: Day | AwareDatetime | None = None
    after: int = Field(default=0, ge=0, lt=2**63)
    limit: int = Field(default=50, ge=1, le=500)

    @property
    def per_answer(self) -> dict[str, Any]:
        return self.model_dump(include={"question", "route", *decisions.FLAGS}, exclude_none=True)


def search(store: Store, actor: Actor, query: Query) -> dict[str, Any]:
    """Records that match every filter, oldest first."""
    actor.require("auditor")
    serial = audit_records.c.serial
    with store.write() as tx:
        patients = named(tx, query.patient) if query.patient else None
        rows = tx.execute(
            select(audit_records, audit_leaves.c.position)
            .outerjoin(audit_leaves, audit_leaves.c.serial == serial)
            .where(serial > query.after, *_filters(tx, query, patients))
            .order_by(serial)
            .limit(query.limit + 1)
        ).all()
        records = [
            {"serial": row.serial, "position": row.position, **_shown(*open_record(tx, row), query)}
            for row in rows[: query.limit]
        ]
        shown = [UUID(p) for r in records if "answers" in r["body"] for p in r["patients"]]
        # The patient sought is named by surrogate, so that this record outlives no identifier.
        asked = query.model_dump(mode="json", exclude={"patient"}, exclude_defaults=True)
        write_record(
            tx,
            "audit.read",
            actor.name,
            {"query": asked | {"by_patient": patients is not None}, "records": len(records)},
            patients=[*shown, *(patients or ())],
        )
    return {"records": records, "next": records[-1]["serial"] if len(rows) > query.limit else None}


def _filters(
    tx: Transaction, query: Query, patients: list[UUID] | None
) -> list[ColumnElement[bool]]:
    record = audit_records.c
    equal = ((record.batch_id, query.batch), (record.kind, query.kind), (record.actor, query.actor))
    filters: list[ColumnElement[bool]] = [column == value for column, value in equal if value]
    if query.since:
        filters.append(record.time >= _instant(query.since))
    if query.until:
        filters.append(record.time < _instant(query.until, days=1))
    if patients is not None:
        about = tx.among(audit_patients.c.patient_id, patients)
        filters.append(exists().where(audit_patients.c.serial == record.serial, about))
    if query.per_answer:
        wanted = decisions.has_line(query.per_answer)
        filters.append(exists().where(audit_decisions.c.serial == record.serial, wanted))
    return filters


def _instant(moment: date | datetime, days: int = 0) -> datetime:
    if isinstance(moment, datetime):
        return moment
    return datetime.combine(moment + timedelta(days), time(), UTC)


def _shown(header: Header, body: dict[str, Any], query: Query) -> dict[str, Any]:
    if header["kind"] != "note.screened":
        return header | {"body": body}
    wanted = query.per_answer
    matching = {own["question"] for own in header["decisions"] if decisions.matches(own, wanted)}
    answers = [row for row in answer_rows(body) if row["question"] in matching]
    return header | {
        "body": {k: v for k, v in body.items() if k != "centres"} | {"answers": answers}
    }
