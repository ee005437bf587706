"""Writing and opening audit records. A record is a clear header and an encrypted body."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal, NamedTuple
from uuid import UUID, uuid4

from pydantic_core import from_json
from sqlalchemy import Row, select

from chartlens import __version__
from chartlens.canonical import canonical
from chartlens.errors import TamperedError
from chartlens.store.database import LOG_KEY, Transaction
from chartlens.store.tables import audit_decisions, audit_patients, audit_records, unsealed_records

from . import decisions
from .merkle import record_leaf

FORMAT = 1
Header = dict[str, Any]
Kind = Literal[
    "batch.created",
    "part.received",
    "batch.cancelled",
    "batch.expired",
    "note.screened",
    "note.failed",
    "note.withdrawn",
    "note.reinstated",
    "patient.merged",
    "results.read",
    "audit.read",
    "request.refused",
    "token.created",
    "token.revoked",
    "policy.approved",
    "policy.withdrawn",
    "facts.loaded",
    "schedule.set",
    "schedule.removed",
    "run.started",
    "run.ended",
    "cohort.read",
    "cohort.exported",
    "answer.confirmed",
    "answer.overridden",
    "note.opened",
    "audit.exported",
    "patient.marked",
    "patient.erased",
    "text.expired",
    "run.expired",
    "key.rotated",
    "key.retired",
    "log.restored",
]


class Draft(NamedTuple):
    header: Header
    body: bytes


def write_record(
    tx: Transaction, kind: Kind, actor: str, body: Mapping[str, Any], **header: Any
) -> int:
    """In the caller's transaction: if this fails, so does the act. Gives the record's serial."""
    return write_drafts(tx, [draft(tx, kind, actor, body, **header)])[0]


def draft(
    tx: Transaction,
    kind: Kind,
    actor: str,
    body: Mapping[str, Any],
    *,
    key: UUID = LOG_KEY,
    batch: UUID | None = None,
    patients: Iterable[UUID] = (),
    record_id: UUID | None = None,
    **clear: Any,
) -> Draft:
    """`clear` is no patient data."""
    record_id = record_id or uuid4()
    header = {
        **clear,
        "format": FORMAT,
        "id": str(record_id),
        "kind": kind,
        "time": tx.now.isoformat(),
        "actor": actor,
        "software": __version__,
        "key": str(key),
        "batch": batch and str(batch),
        "patients": sorted(set(map(str, patients))),
    }
    return Draft(header, tx.key(key).seal(body, f"audit record {record_id}", pad=256))


def write_drafts(tx: Transaction, drafts: Sequence[Draft]) -> list[int]:
    if not drafts:
        return []
    rows = []
    for header, body in drafts:
        text = canonical(header)
        mac = tx.keyring.record_mac(leaf_of(text, body))
        rows.append({"header": text, "body": body, "mac": mac} | search_columns(header))
    serials = tx.insert_numbered(audit_records, rows)
    numbered = [(serial, own.header) for serial, own in zip(serials, drafts, strict=True)]
    tx.insert(audit_patients, [row for pair in numbered for row in patient_rows(*pair)])
    tx.insert(audit_decisions, [row for pair in numbered for row in decision_rows(*pair)])
    tx.insert(unsealed_records, [{"serial": serial} for serial in serials])
    return serials


def records_at(tx: Transaction, serials: Iterable[int]) -> Iterator[Row[Any]]:
    serial = audit_records.c.serial
    return iter(tx.execute(select(audit_records).where(tx.among(serial, serials)).order_by(serial)))


def records_of_kind(tx: Transaction, *kinds: Kind) -> Iterator[tuple[Header, dict[str, Any]]]:
    query = select(audit_records).where(audit_records.c.kind.in_(kinds)).order_by("serial")
    return (open_record(tx, row) for rows in tx.stream(query, 500) for row in rows)


def restore_summary(header: Header) -> dict[str, Any]:
    """Of a `log.restored` record: when it was, and which positions it lost."""
    return {name: header[name] for name in ("time", "epoch", "lost")}


def open_record(tx: Transaction, row: Any) -> tuple[Header, dict[str, Any]]:
    header = checked_header(tx, row)
    return header, open_body(tx, header, row.body)


def checked_header(tx: Transaction, row: Any) -> Header:
    if not tx.keyring.wrote(leaf_of(row.header, row.body), row.mac):
        raise TamperedError(f"audit record {row.serial} was changed; run `chartlens audit verify`")
    header: Header = from_json(row.header)
    return header


def open_body(tx: Transaction, header: Header, sealed: bytes) -> dict[str, Any]:
    body: dict[str, Any] = tx.key(UUID(header["key"])).unseal(
        sealed, f"audit record {header['id']}"
    )
    return body


def leaf_of(header: str, body: bytes) -> bytes:
    return record_leaf(header, sha256(body).digest())


def search_columns(header: Header) -> dict[str, Any]:
    return {
        "id": UUID(header["id"]),
        "time": datetime.fromisoformat(header["time"]),
        "kind": header["kind"],
        "actor": header["actor"],
        "batch_id": header["batch"] and UUID(header["batch"]),
        "policy_digest": header.get("policy"),
        "model_digest": header.get("model"),
    }


def patient_rows(serial: int, header: Header) -> list[dict[str, Any]]:
    return [{"serial": serial, "patient_id": UUID(patient)} for patient in header["patients"]]


def decision_rows(serial: int, header: Header) -> list[dict[str, Any]]:
    found = header.get("decisions")
    return [{"serial": serial, "lines": decisions.lines(found)}] if found else []
