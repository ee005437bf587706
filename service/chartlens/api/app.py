"""The API as an application: bearer tokens in, JSON out."""

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from chartlens import __version__
from chartlens.access import authenticate
from chartlens.actors import Actor
from chartlens.errors import ChartlensError

from . import batches, monitoring, operations, tokens
from .gate import Entrance, guarded
from .service import Service


def api_app(service: Service) -> FastAPI:
    app = guarded(service, Entrance(_identify, _refuse, {}), title="Chartlens", version=__version__)
    for routes in (operations, batches, tokens, monitoring):
        app.include_router(routes.router)
    return app


def _identify(service: Service, request: Request) -> Actor | None:
    if request.scope["path"] in monitoring.PUBLIC:
        return None
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return authenticate(service.store, secret.strip() if scheme.lower() == "bearer" else "")


def _refuse(_request: Request, error: ChartlensError) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if error.status == 401 else None
    return JSONResponse({"code": error.code, "message": str(error)}, error.status, headers)
