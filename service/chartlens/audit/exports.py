"""A search's records as a stream: CSV, JSON Lines, or FHIR R4 AuditEvent."""

from collections.abc import Iterator
from typing import Literal

from pydantic_core import to_json
from sqlalchemy import func, select

from chartlens.actors import Actor
from chartlens.messages import Download, Fields
from chartlens.spreadsheets import csv_for_excel, json_lines
from chartlens.store.database import Store
from chartlens.store.tables import audit_records

from .search import GROUPS, Filters, Query, search

PAGE = 200
COLUMNS = (
    *("serial", "time", "kind", "actor", "cohort", "patient_id", "note_id", "question", "answer"),
    *("original_answer", "corrected_answer", "decided_by", "routes", "changed", "steered"),
    *("flipped", "patients", "batch", "model", "policy", "id", "details"),
)
DICOM = "http://dicom.nema.org/resources/ontology/DCM"


class AuditExport(Filters):
    format: Literal["csv", "jsonl", "fhir"] = "csv"
    readings: bool = False


def export_records(store: Store, actor: Actor, request: AuditExport) -> Download:
    """Every record that matches, up to now. Each page is recorded before it is written."""
    actor.require("auditor")
    with store.read() as tx:
        last = tx.execute(select(func.max(audit_records.c.serial))).scalar() or 0

    def pages() -> Iterator[list[Fields]]:
        after = 0
        while after is not None:
            query = Query(
                **request.model_dump(exclude={"format"}), after=after, limit=PAGE, through=last
            )
            page = search(store, actor, query, "audit.exported")
            yield page["records"]
            after = page["next"]

    if request.format == "jsonl":
        return Download("jsonl", json_lines(pages()))
    if request.format == "fhir":
        events = (list(map(_event, page)) for page in pages())
        return Download("ndjson", json_lines(events))
    rows = ([row for record in page for row in _rows(record)] for page in pages())
    return Download("csv", csv_for_excel(rows, COLUMNS))


def _rows(record: Fields) -> Iterator[Fields]:
    """One for each answer, or else one for the record."""
    body = record["body"]
    shared = record | {"patients": len(record["patients"])}
    if record["kind"] == "note.screened" and body:
        shared |= {"patient_id": body["patient_id"], "note_id": body["note_id"]}
        yield from (shared | own | {"routes": " ".join(own["routes"])} for own in body["answers"])
    else:
        yield shared | {"details": "erased" if body is None else to_json(body).decode()}


def _event(record: Fields) -> Fields:
    kind, body = record["kind"], record["body"] or {}
    if kind.endswith(".exported"):
        code, display = "110106", "Export"
    elif kind in GROUPS["log-reads"]:
        code, display = "110101", "Audit Log Used"
    elif kind == "request.refused" or kind.startswith(("token.", "key.")):
        code, display = "110113", "Security Alert"
    elif record["patients"]:
        code, display = "110110", "Patient Record"
    else:
        code, display = "110100", "Application Activity"
    reads = kind in GROUPS["disclosures"]
    event = {
        "resourceType": "AuditEvent",
        "id": record["id"],
        "type": {"system": DICOM, "code": code, "display": display},
        "subtype": [{"system": "urn:chartlens:record-kind", "code": kind}],
        "action": "R" if reads else "D" if kind.endswith((".erased", ".expired")) else "E",
        "recorded": record["time"],
        "outcome": "4" if kind in {"request.refused", "note.failed"} else "0",
        "outcomeDesc": body.get("message"),
        "purposeOfEvent": [
            {"text": body[k]} for k in ("protocol", "purpose", "reason") if body.get(k)
        ],
        "agent": [{"who": {"display": record["actor"]}, "requestor": True}],
        "source": {"observer": {"display": f"Chartlens {record['software']}"}},
        "entity": [
            {
                "what": {
                    "type": "Patient",
                    "identifier": {"system": "urn:chartlens:surrogate", "value": one},
                }
            }
            for one in record["patients"]
        ],
    }
    return {name: value for name, value in event.items() if value}
