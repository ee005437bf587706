"""The API and the console behind one port."""

import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext

import structlog
import uvicorn
from starlette.applications import Starlette
from starlette.responses import RedirectResponse
from starlette.routing import Mount, Route

from .api.app import api_app
from .api.service import Service
from .console.app import console_app
from .errors import SetupError
from .scheduler import scheduling
from .settings import is_loopback

log = structlog.get_logger()


def application(service: Service, *, scheduler: bool) -> Starlette:
    @asynccontextmanager
    async def lifespan(_app: Starlette) -> AsyncIterator[None]:
        with scheduling(service.store, service.settings) if scheduler else nullcontext():
            yield

    api = api_app(service)
    home = [Route(path, lambda _: RedirectResponse("/console/")) for path in ("/", "/console")]
    mounts = [Mount("/console", console_app(service, api.openapi)), Mount("", api)]
    return Starlette(routes=[*home, *mounts], lifespan=lifespan)


def serve(
    service: Service,
    host: str,
    port: int,
    *,
    scheduler: bool,
    ready: Callable[[], object] = lambda: None,
) -> None:
    settings = service.settings
    if not (settings.tls_cert or is_loopback(host)):
        raise SetupError(f"listening on {host} needs TLS; set CHARTLENS_TLS_CERT and _TLS_KEY")
    config = uvicorn.Config(
        application(service, scheduler=scheduler),
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        ssl_ca_certs=settings.tls_client_ca and str(settings.tls_client_ca),
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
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
    ready()
    uvicorn.Server(config).run([listener])
