"""The console as an application: a session's cookie in, HTML out."""

from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles

from chartlens.access import resume_session
from chartlens.actors import Actor
from chartlens.api.gate import Entrance, guarded
from chartlens.api.service import Service
from chartlens.errors import ChartlensError, UnauthenticatedError

from . import auditing, cohorts, overview, signing_in
from .pages import COOKIE, ROOT, Visit, go_to

PUBLIC = (f"{ROOT}/sign-in", f"{ROOT}/static/")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Referrer-Policy": "no-referrer",
}


def console_app(service: Service, api_schema: Callable[[], dict[str, Any]]) -> FastAPI:
    app = guarded(service, Entrance(_identify, _refuse, HEADERS), openapi_url=None)
    app.state.api_schema = api_schema
    for pages in (signing_in, overview, cohorts, auditing):
        app.include_router(pages.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    return app


def _identify(service: Service, request: Request) -> Actor | None:
    if (path := request.scope["path"]).startswith(PUBLIC):
        return None
    if COOKIE not in request.cookies:
        raise UnauthenticatedError("no session")
    idle = timedelta(minutes=service.settings.idle_minutes)
    active = not path.endswith("/live")
    return resume_session(service.store, request.cookies[COOKIE], idle, active=active)


def _refuse(request: Request, error: ChartlensError) -> Response:
    if error.status in {401, 429} and not request.scope["path"].startswith(PUBLIC):
        return go_to("/sign-in")
    return Visit(request, {}).page("error", error.status, error=error)
