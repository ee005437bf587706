"""What every request passes: authentication, a size limit, and one way out for errors."""

from typing import Any

import structlog
from sqlalchemy import exc
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from chartlens.access import authenticate, record_refusal
from chartlens.errors import ChartlensError, UnavailableError
from chartlens.store.database import Store

HEALTH = "/health"
JSON_LIMIT = (2**20, "a JSON body may hold 1 MiB; notes go in encrypted parts")
log = structlog.get_logger()


class Gate:
    """Stands before the router, so that no route can be added without authentication."""

    def __init__(self, app: ASGIApp, store: Store) -> None:
        self._app, self._store = app, store

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Cache-Control"] = "no-store"
            await send(message)

        request = Request(scope)
        try:
            await self._admit(request, receive, send_uncached)
        except ClientDisconnect:
            pass
        except Exception as error:
            await _failure(error, _route(scope))(scope, receive, send_uncached)

    async def _admit(self, request: Request, receive: Receive, send: Send) -> None:
        state, name = request.state, "(unknown)"
        try:
            if request.scope["path"] != HEALTH:
                scheme, _, secret = request.headers.get("authorization", "").partition(" ")
                token = secret.strip() if scheme.lower() == "bearer" else ""
                state.actor = await run_in_threadpool(authenticate, self._store, token)
                name = state.actor.name
            state.body_limit = JSON_LIMIT
            await self._app(request.scope, _limited(request, receive), send)
        except ChartlensError as error:
            if error.status < 500:
                asked = f"{_route(request.scope)} from {request.client and request.client.host}"
                await run_in_threadpool(record_refusal, self._store, name, asked, error)
            raise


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
    return f"{scope['method']} {route.path if route else '(no route)'}"


def _failure(error: Exception, route: str) -> JSONResponse:
    if isinstance(error, exc.OperationalError | exc.TimeoutError):
        shown: ChartlensError = UnavailableError("the database cannot be reached; try again")
    elif isinstance(error, ChartlensError):
        shown = error
    else:
        shown = ChartlensError("the request failed; the service's log says where")
    if shown.status >= 500:
        log.exception("a request failed", action="request", route=route)
    headers = {"WWW-Authenticate": "Bearer"} if shown.status == 401 else None
    return JSONResponse({"code": shown.code, "message": str(shown)}, shown.status, headers)
