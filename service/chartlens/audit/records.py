"""Writing and opening audit records. A record is a clear header and an encrypted body."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple
from uuid import UUID, uuid4

from sqlalchemy import Row

from chartlens import __version__
from chartlens.canonical import canonical
from chartlens.errors import TamperedError
from chartlens.store.database import LOG_KEY, Transaction
from chartlens.store.tables import audit_decisions, audit_patients, audit_records, unsealed_records

from .merkle import leaf_hash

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
]


class Written(NamedTuple):
    serial: int
    id: UUID


def write_record(
    tx: Transaction,
    kind: Kind,
    actor: str,
    body: Mapping[str, Any],
    *,
    key: UUID = LOG_KEY,
    batch: UUID | None = None,
    patients: Iterable[UUID] = (),
    **clear: Any,
) -> Written:
    """In the caller's transaction: if this fails, so does the act. `clear` is no patient data."""
    record_id = uuid4()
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
    text, sealed = canonical(header), tx.key(key).seal(body, f"audit record {record_id}", pad=256)
    row = {"header": text, "body": sealed, "mac": tx.keyring.record_mac(leaf_of(text, sealed))}
    insert = audit_records.insert().returning(audit_records.c.serial)
    serial: int = tx.execute(insert, row | search_columns(header)).scalar_one()
    tx.insert(audit_patients, patient_rows(serial, header))
    tx.insert(audit_decisions, decision_rows(serial, header))
    tx.execute(unsealed_records.insert(), {"serial": serial})
    return Written(serial, record_id)


def open_record(tx: Transaction, row: Row[Any]) -> tuple[Header, dict[str, Any]]:
    if not tx.keyring.wrote(leaf_of(row.header, row.body), row.mac):
        raise TamperedError(f"audit record {row.serial} was changed; run `chartlens audit verify`")
    header = json.loads(row.header)
    return header, tx.key(UUID(header["key"])).unseal(row.body, f"audit record {header['id']}")


def leaf_of(header: str, body: bytes) -> bytes:
    """Over the ciphertext, so that a leaf can be checked after its patient's key is gone."""
    return leaf_hash(header.encode() + b"\n" + body)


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
    return [
        {"serial": serial, "route": route, **{k: d[k] for k in ("question", "changed", "flipped")}}
        for d in header.get("decisions", ())
        for route in d["routes"]
    ]
