"""The auditor's pages: search, one decision, fairness, and the log's state."""

from typing import get_args

from fastapi import APIRouter, Response

from chartlens.audit.records import Kind
from chartlens.audit.search import GROUPS
from chartlens.decision.explaining import why_routed
from chartlens.errors import NotFoundError

from .pages import This, Visit, attached, highlighted
from .plot import chart

router = APIRouter()


@router.get("/audit")
@router.post("/audit")
def search(visit: This) -> Response:
    """By POST, so that no patient id is in a URL or a browser's history."""
    filters = dict(visit.form)
    after = filters.pop("after", "")
    form = filters.pop("export", "")
    if form:
        file = visit.call("audit/export", **filters | {"format": form})
        return attached(file, "audit")
    found = visit.call(
        "audit/search", **filters | {"after": after, "newest_first": True, "limit": 25}
    )
    return visit.page("audit", **found, filters=filters, kinds=[*GROUPS, *get_args(Kind)])


@router.get("/audit/{record}")
def decision(visit: This, record: str, question: str = "") -> Response:
    return _decision(visit, record, question)


@router.post("/audit/{record}")
def with_note(visit: This, record: str, question: str = "") -> Response:
    return _decision(visit, record, question, visit.form.get("reason", ""))


def _decision(visit: Visit, record_id: str, question: str, reason: str | None = None) -> Response:
    found = visit.call("audit/search", record=record_id, kind="note.screened", readings=True)
    if not (found["records"] and (body := found["records"][0]["body"])):
        raise NotFoundError("no screened note has this record, or its patient was erased")
    answers = sorted(
        body["answers"], key=lambda own: (own["question"] != question, own["answer"] == "no")
    )
    answer, note = answers[0], None
    readings = [own for own in answer["readings"] if own["window"] == answer["window"]]
    deciding = next(own for own in readings if own["variant"] == "plain")
    if reason is not None:
        text = visit.call("notes/open", version=body["version"], reason=reason)["text"]
        note = highlighted(text, answer["evidence"])
    return visit.page(
        "decision",
        record=found["records"][0],
        answer=answer,
        deciding=deciding,
        readings={own["variant"]: own for own in readings},
        why=why_routed(deciding, any(body["sides"])),
        chart=chart(readings, deciding),
        note=note,
    )


@router.get("/fairness")
def fairness(visit: This, since: str = "", until: str = "") -> Response:
    return visit.page("fairness", report=visit.call("audit/fairness", since=since, until=until))


@router.get("/log")
def log(visit: This) -> Response:
    return visit.page("log", state=visit.call("audit/state"))


@router.post("/log")
def verified(visit: This) -> Response:
    return visit.page("log", report=visit.call("audit/verify"), state=visit.call("audit/state"))


@router.post("/log/bundle")
def bundle(visit: This) -> Response:
    return attached(visit.call("audit/bundle"), "bundle")
