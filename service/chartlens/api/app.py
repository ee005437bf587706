"""The application, and the server that runs it."""

import socket
import ssl
from asyncio import Semaphore
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from typing import Any, NoReturn

import structlog
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from sqlalchemy import select
from starlette.exceptions import HTTPException

from chartlens import __version__
from chartlens.errors import InputError, NotFoundError, SetupError, TooLargeError, explain
from chartlens.scheduler import scheduling
from chartlens.settings import Settings, is_loopback
from chartlens.store.database import Store
from chartlens.wakeups import Waker

from . import batches, operations, tokens
from .gate import HEALTH, Gate
from .service import Service, TheService

UPLOADS_AT_ONCE = 2
log = structlog.get_logger()


def create_app(store: Store, settings: Settings, *, scheduler: bool) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        with scheduling(store, settings) if scheduler else nullcontext():
            yield

    # No documentation pages: they load their scripts from the internet.
    app = FastAPI(
        title="Chartlens", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.state.service = Service(store, settings, Waker(settings), Semaphore(UPLOADS_AT_ONCE))
    app.add_middleware(Gate, store=store)
    app.add_exception_handler(RequestValidationError, _as_our_error)
    app.add_exception_handler(HTTPException, _as_our_error)
    app.include_router(batches.router)
    app.include_router(tokens.router)
    app.include_router(operations.router)
    app.get(HEALTH)(health)
    return app


def health(service: TheService) -> dict[str, str]:
    """200 while the database answers, else 503. It needs no token."""
    with service.store.read() as tx:
        tx.execute(select(1))
    return {"status": "ok"}


def serve(store: Store, settings: Settings, host: str, port: int, *, scheduler: bool) -> None:
    if not (settings.tls_cert or is_loopback(host)):
        raise SetupError(f"listening on {host} needs TLS; set CHARTLENS_TLS_CERT and _TLS_KEY")
    config = uvicorn.Config(
        create_app(store, settings, scheduler=scheduler),
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
    )
    try:
        config.load()
    except (OSError, ssl.SSLError) as error:
        raise SetupError(f"cannot load the TLS certificate and key: {error}") from None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise SetupError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    log.info("listening", action="serve", host=host, port=port, tls=bool(settings.tls_cert))
    uvicorn.Server(config).run([listener])


async def _as_our_error(_request: Request, error: Any) -> NoReturn:
    """For the gate to record and answer. FastAPI's own answer would quote the request."""
    if isinstance(error, RequestValidationError):
        raise InputError(explain(error.errors()))
    if error.status_code in {404, 405}:
        raise NotFoundError("no route has this path and method; /openapi.json lists them")
    raise (TooLargeError if error.status_code == 413 else InputError)(error.detail)
