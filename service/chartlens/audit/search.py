"""Searching the log. A search is itself recorded, with the patients whose data it showed."""

import json
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import AwareDatetime, Field
from sqlalchemy import ColumnElement, exists, select

from chartlens.actors import Actor
from chartlens.decision import altas, tgs
from chartlens.messages import Fields, Paged, PatientName, Position, Request
from chartlens.policy.schema import Name
from chartlens.store.database import LOG_KEY, Store, Transaction
from chartlens.store.patients import macs_named, named
from chartlens.store.tables import (
    audit_decisions,
    audit_leaves,
    audit_patients,
    audit_policies,
    audit_records,
    erased_patients,
    models,
)

from . import decisions
from .records import Header, Kind, checked_header, open_body, write_record
from .screening import answer_rows

Day = Annotated[date, Field(gt=date(1900, 1, 1), lt=date(9000, 1, 1))]
Moment = Annotated[
    AwareDatetime, Field(gt=datetime(1900, 1, 1, tzinfo=UTC), lt=datetime(9000, 1, 1, tzinfo=UTC))
]
LOG_READS: tuple[Kind, ...] = ("audit.read", "audit.exported")
GROUPS: dict[str, tuple[Kind, ...]] = {
    "decisions": (
        *("note.screened", "note.failed", "note.withdrawn", "note.reinstated"),
        *("answer.confirmed", "answer.overridden"),
    ),
    "disclosures": ("results.read", "cohort.read", "cohort.exported", "note.opened", *LOG_READS),
    "log-reads": LOG_READS,
}


class Period(Request):
    """A date is a whole day in UTC; `until` includes its day."""

    since: Day | Moment | None = None
    until: Day | Moment | None = None


class Filters(Period):
    """All that are given must hold."""

    kind: Literal[Kind, "decisions", "disclosures", "log-reads"] | None = None
    actor: str | None = Field(default=None, pattern=r"^[^\x00]{1,300}$")
    patient: PatientName | None = None
    batch: UUID | None = None
    record: UUID | None = None
    model: Name | None = Field(default=None, description="Its name, or its digest.")
    policy: Name | None = Field(default=None, description="NAME, NAME@VERSION, or a digest.")
    question: Name | None = None
    route: Literal[tgs.Route, altas.Route] | None = None
    changed: bool | None = Field(default=None, description="A correction was released.")
    steered: bool | None = Field(default=None, description="TGS gave another answer.")
    flipped: bool | None = Field(default=None, description="A probe moved the answer.")

    @property
    def per_answer(self) -> Fields:
        return self.model_dump(include={"question", "route", *decisions.FLAGS}, exclude_none=True)

    def as_recorded(self) -> Fields:
        """The patient sought is named by surrogate, so that the record outlives no identifier."""
        asked = self.model_dump(mode="json", exclude={"patient"}, exclude_defaults=True)
        return asked | {"by_patient": bool(self.patient)}


class Query(Filters, Paged):
    newest_first: bool = False
    readings: bool = Field(default=False, description="With each prompt's trajectory.")
    through: Position | None = Field(default=None, description="The last serial to consider.")


def search(store: Store, actor: Actor, query: Query, kind: Kind = "audit.read") -> Fields:
    """Records that match every filter, a page at a time. None holds a note's text."""
    actor.require("auditor")
    serial = audit_records.c.serial
    with store.write() as tx:
        page = select(serial).where(*conditions(tx, query)).limit(query.limit + 1)
        if query.newest_first:
            page = page.where(serial < (query.after or 2**63 - 1)).order_by(serial.desc())
        else:
            page = page.where(serial > query.after).order_by(serial)
        page = page.where(serial <= query.through) if query.through is not None else page
        serials = tx.execute(page).scalars().all()
        rows = tx.execute(
            select(audit_records, audit_leaves.c.position)
            .outerjoin(audit_leaves, audit_leaves.c.serial == serial)
            .where(tx.among(serial, serials[: query.limit]))
            .order_by(serial.desc() if query.newest_first else serial)
        ).all()
        headers = [checked_header(tx, row) for row in rows]
        keys = tx.load_keys(UUID(header["key"]) for header in headers)
        records = [
            {"serial": row.serial, "position": row.position, **header}
            | {"body": _body(tx, header, row.body, query) if UUID(header["key"]) in keys else None}
            for row, header in zip(rows, headers, strict=True)
        ]
        body = {"query": query.as_recorded(), "records": len(records)}
        write_record(tx, kind, actor.name, body, patients={*keys - {LOG_KEY}, *_sought(tx, query)})
    return {"records": records, "next": records[-1]["serial"] if serials[query.limit :] else None}


def conditions(tx: Transaction, query: Filters) -> list[ColumnElement[bool]]:
    record = audit_records.c
    equal = ((record.batch_id, query.batch), (record.id, query.record), (record.actor, query.actor))
    found: list[ColumnElement[bool]] = [column == value for column, value in equal if value]
    if query.kind:
        found.append(record.kind.in_(GROUPS.get(query.kind, [query.kind])))
    if query.since:
        found.append(record.time >= _instant(query.since))
    if query.until:
        found.append(record.time < _instant(query.until, days=1))
    if query.model:
        keys = tx.execute(select(models.c.model).where(models.c.name == query.model)).scalars()
        found.append(record.model_digest.in_([query.model, *(key.split("/")[0] for key in keys)]))
    if query.policy:
        found.append(record.policy_digest.in_(_policy_digests(tx, query.policy)))
    if query.patient:
        about = tx.among(audit_patients.c.patient_id, _sought(tx, query))
        found.append(exists().where(audit_patients.c.serial == record.serial, about))
    if query.per_answer:
        wanted = decisions.has_line(query.per_answer)
        found.append(exists().where(audit_decisions.c.serial == record.serial, wanted))
    return found


def _sought(tx: Transaction, query: Filters) -> list[UUID]:
    """An erased patient's records can still be found, and no longer be opened."""
    if not query.patient:
        return []
    erased = tx.among(erased_patients.c.identifier_mac, macs_named(tx, query.patient))
    former = tx.execute(select(erased_patients.c.patient_id).where(erased)).scalars()
    return [*named(tx, query.patient), *former]


def _policy_digests(tx: Transaction, wanted: str) -> list[str]:
    def names(fields: Fields) -> tuple[str, str]:
        return fields["name"], f"{fields['name']}@{fields.get('version')}"

    rows = tx.execute(select(audit_policies))
    return [wanted, *(row.digest for row in rows if wanted in names(json.loads(row.document)))]


def _instant(moment: date | datetime, days: int = 0) -> datetime:
    if isinstance(moment, datetime):
        return moment
    return datetime.combine(moment + timedelta(days), time(), UTC)


def _body(tx: Transaction, header: Header, sealed: bytes, query: Query) -> dict[str, Any]:
    body = open_body(tx, header, sealed)
    wanted = query.per_answer
    if header["kind"] != "note.screened":
        return body
    matching = {
        own["question"]: own for own in header["decisions"] if decisions.matches(own, wanted)
    }
    body["answers"] = [own for own in body["answers"] if own["question"] in matching]
    rows = [matching[row["question"]] | row for row in answer_rows(body, readings=query.readings)]
    return {k: v for k, v in body.items() if k not in {"centres", "fingerprints"}} | {
        "answers": rows
    }
