"""What every request passes: authentication, a size limit, and one way out for errors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import structlog
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from sqlalchemy import exc
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chartlens.access import record_refusal
from chartlens.actors import Actor
from chartlens.errors import (
    BusyError,
    ChartlensError,
    InputError,
    NotFoundError,
    TooLargeError,
    UnauthenticatedError,
    UnavailableError,
    explain,
)

from .service import Service

JSON_LIMIT = (2**20, "a request's body may hold 1 MiB; notes go in encrypted parts")
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
log = structlog.get_logger()


@dataclass(frozen=True)
class Entrance:
    """What differs between the API and the console."""

    identify: Callable[[Service, Request], Actor | None]  # None on a public path; or it raises
    refuse: Callable[[Request, ChartlensError], Response]
    headers: Mapping[str, str]


def guarded(service: Service, entrance: Entrance, **options: Any) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(docs_url=None, redoc_url=None, **options)
    app.state.service = service
    app.add_middleware(Gate, service=service, entrance=entrance)
    app.add_exception_handler(RequestValidationError, _as_our_error)
    app.add_exception_handler(HTTPException, _as_our_error)
    return app


class Gate:
    """Stands before the router, so that no route can be added without authentication."""

    def __init__(self, app: ASGIApp, service: Service, entrance: Entrance) -> None:
        self._app, self._service, self._entrance = app, service, entrance

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        started = False

        async def send_guarded(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started = True
                MutableHeaders(scope=message).update(HEADERS | dict(self._entrance.headers))
            await send(message)

        try:
            await self._admit(request, receive, send_guarded)
        except ClientDisconnect:
            pass
        except Exception as error:
            if (shown := _shown(error)).status >= 500:
                log.exception("a request failed", action="request", route=_route(scope))
            if started:  # the connection breaks, so that a cut download never looks whole
                raise
            response = self._entrance.refuse(request, shown)
            if isinstance(shown, BusyError):
                response.headers["Retry-After"] = str(shown.retry_after)
            await response(scope, receive, send_guarded)

    async def _admit(self, request: Request, receive: Receive, send: Send) -> None:
        state, service = request.state, self._service
        state.actor, state.body_limit = None, JSON_LIMIT
        try:
            state.actor = await run_in_threadpool(self._entrance.identify, service, request)
            await self._app(request.scope, _limited(request, receive), send)
        except ChartlensError as error:
            address = request.client.host if request.client else ""
            stranger = state.actor is None or isinstance(error, UnauthenticatedError)
            excess = service.throttle.excess(address) if stranger and error.status < 500 else 0
            shown = BusyError("too many failed requests from here") if excess > 0 else error
            if shown.status < 500 and excess <= 1:
                name = state.actor.name if state.actor else "(unknown)"
                asked = f"{_route(request.scope)} from {address}"
                await run_in_threadpool(record_refusal, service.store, name, asked, shown)
            if shown is error:
                raise
            raise shown from None


def _limited(request: Request, receive: Receive) -> Receive:
    """A route that takes more than JSON sets `state.body_limit` before it reads."""
    size = 0

    def check(length: int) -> None:
        limit, message = request.state.body_limit
        if length > limit:
            raise HTTPException(413, message)  # the one error that FastAPI's parser lets through

    async def counted() -> Message:
        nonlocal size
        check(int(request.headers.get("content-length", 0)))
        message = await receive()
        size += len(message.get("body", b""))
        check(size)
        return message

    return counted


def _route(scope: Scope) -> str:
    """The route's pattern, never the path: a client may have put anything there."""
    route: Any = scope.get("route")
    pattern = getattr(route, "path", "") or " (no route)"
    return f"{scope['method']} {scope.get('root_path', '')}{pattern}"


def _shown(error: Exception) -> ChartlensError:
    if isinstance(error, exc.OperationalError | exc.TimeoutError):
        return UnavailableError("the database cannot be reached; try again")
    if isinstance(error, ChartlensError):
        return error
    return ChartlensError("the request failed; the service's log says where")


async def _as_our_error(_request: Request, error: Any) -> NoReturn:
    """For the gate to record and answer. FastAPI's own answer would quote the request."""
    if isinstance(error, RequestValidationError):
        raise InputError(explain(error.errors()))
    if error.status_code in {404, 405}:
        raise NotFoundError("no route has this path and method; /openapi.json lists them")
    raise (TooLargeError if error.status_code == 413 else InputError)(error.detail)
