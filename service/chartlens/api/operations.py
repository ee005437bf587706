"""A route for each shared operation. All are POSTs, so that no patient id is ever in a URL."""

from itertools import chain
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from chartlens.messages import Download
from chartlens.operations import OPERATIONS, Operation, request_type

from .service import Caller, TheService

router = APIRouter(prefix="/v1")


def respond(result: Any, headers: dict[str, str] | None = None) -> Response:
    if not isinstance(result, Download):
        return Response(to_json(result), media_type="application/json")
    first = next(result.chunks, b"")  # so that an early fault is still an error with a status
    return StreamingResponse(chain([first], result.chunks), 200, headers, result.media_type)


def _mount(path: str, operation: Operation) -> None:
    def route(service: TheService, actor: Caller, request: Any) -> Response:
        return respond(operation(service.store, actor, request))

    route.__annotations__["request"] = request_type(operation)
    router.post(f"/{path}", name=operation.__name__, description=operation.__doc__)(route)


for entry in OPERATIONS.items():
    _mount(*entry)
