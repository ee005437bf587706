"""The first page, the batches, and the API's reference."""

from fastapi import APIRouter, Response

from .pages import This, go_to, sections

router = APIRouter()


@router.get("/")
def home(visit: This) -> Response:
    return go_to(f"/{next(iter(sections(visit.actor)))}")


@router.get("/batches")
def batches(visit: This, after: str = "") -> Response:
    return visit.page("batches", **visit.call("batches/list", after=after, limit=20), after=after)


@router.get("/batches/live")
def batch_rows(visit: This, after: str = "") -> Response:
    return visit.page("batch-rows", **visit.call("batches/list", after=after, limit=20))


@router.get("/api")
def reference(visit: This) -> Response:
    return visit.page("api", schema=visit.request.app.state.api_schema())
