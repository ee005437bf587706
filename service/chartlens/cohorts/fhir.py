"""A run as FHIR R4 resources. Patients and notes are referred to by identifier."""

import re
from collections.abc import Iterable
from urllib.parse import quote
from uuid import uuid5

from pydantic_core import to_json

from chartlens.messages import Download, Fields
from chartlens.policy.schema import REVIEW
from chartlens.spreadsheets import json_lines

from .plan import Plan, Run
from .snapshot import cited_answers


def group(pages: Iterable[list[Fields]], run: Run, plan: Plan) -> Download:
    """Members only."""
    members = [{"entity": _patient(r)} for page in pages for r in page if r["verdict"] == "in"]
    partial = ", partial" if run.state == "partial" else ""
    resource = {
        "resourceType": "Group",
        "id": str(run.id),
        "type": "person",
        "actual": True,
        "name": f"{run.cohort}, version {plan.cohort.version}, {run.date}{partial}",
        "quantity": len(members),
    }
    content = to_json(resource | ({"member": members} if members else {}))
    return Download("json", iter([content + b"\n"]))


def observations(pages: Iterable[list[Fields]], run: Run, plan: Plan) -> Download:
    """The answers behind the verdicts. Only one that a person has reviewed is final."""

    def observation(row: Fields, answer: Fields) -> Fields:
        value = "dataAbsentReason" if answer["answer"] == REVIEW else "valueCodeableConcept"
        note = _reference("DocumentReference", answer["source"], answer["note_id"])
        fields = {
            "resourceType": "Observation",
            "id": str(uuid5(run.id, f"{answer['version']} {answer['question']}")),
            "status": "final" if answer["reviewed_by"] else "preliminary",
            "code": {"text": plan.phrases[answer["question"]]},
            "subject": _patient(row),
            "effectiveDateTime": answer["date"],
            "issued": run.ended_at,
            value: {"text": answer["answer"]},
            "method": {"text": "chart review" if answer["reviewed_by"] else "text analysis"},
            "derivedFrom": answer["note_id"] and [note],
        }
        return {name: own for name, own in fields.items() if own}

    made = ([observation(row, a) for row in page for a in cited_answers(row)] for page in pages)
    return Download("ndjson", json_lines(made))


def _patient(row: Fields) -> Fields:
    authority, _, number = row["patient_id"].rpartition("|")
    return _reference("Patient", authority, number)


def _reference(kind: str, namespace: str | None, value: str) -> Fields:
    identifier: Fields = {"value": value}
    if namespace and re.fullmatch(r"\d(\.\d+)+", namespace):
        identifier["system"] = f"urn:oid:{namespace}"
    elif namespace and re.match(r"(https?|urn):", namespace):
        identifier["system"] = quote(namespace, safe=":/#?&=%")
    elif namespace:
        identifier["assigner"] = {"display": namespace}
    return {"type": kind, "identifier": identifier}
