"""The service's processes."""

import os
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from .door import store_door
from .loading import require_workers
from .options import Dtype, Model
from .output import say

if TYPE_CHECKING:
    from chartlens.settings import Settings
    from chartlens.store.database import Store

app = typer.Typer()


@app.command()
def init(
    token: Annotated[bool, typer.Option(help="Print a first token, if there is none.")] = True,
) -> None:
    """Make the keys, the schema and the first token. Run it again after an upgrade."""
    from chartlens.access import TokenRequest, create_token, list_tokens
    from chartlens.jobs.embedded import local_actor

    _, store = open_service(create=True)
    say(f"The database is ready. Back up {store.keyring.folder}: without it nothing can be read.")
    if token and not list_tokens(store):
        actor = local_actor()
        request = TokenRequest.model_validate(
            {"name": "admin", "roles": actor.roles, "cohorts": actor.cohorts}
        )
        say(f"This token has every role, lasts {request.days:.0f} days and is shown only now:")
        print(create_token(store, actor.name, request)["token"])


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs TLS.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8470,
    scheduler: Annotated[bool, typer.Option(help="Run the scheduler in this process.")] = True,
) -> None:
    """Run the API and the console."""
    from chartlens.api.service import Service
    from chartlens.server import serve

    settings, store = open_service()
    serve(Service(store, settings), host, port, scheduler=scheduler)


@app.command()
def console(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8471,
    browser: Annotated[bool, typer.Option(help="Open the link in a browser.")] = True,
) -> None:
    """Open the console on the embedded store, for you alone. Prints a link that works once."""
    import secrets
    import webbrowser
    from threading import Thread

    from chartlens.api.service import Service
    from chartlens.server import serve

    def invite() -> None:
        print(link := f"http://127.0.0.1:{port}/console/sign-in?invitation={secret}", flush=True)
        if browser:
            Thread(target=webbrowser.open, args=[link], daemon=True).start()

    with store_door(embedded=True) as way:
        plain = way.settings.model_copy(
            update={"tls_cert": None, "tls_key": None, "tls_client_ca": None}
        )
        service = Service(way.store, plain, {secret := secrets.token_urlsafe(32)})
        serve(service, "127.0.0.1", port, scheduler=True, ready=invite)


@app.command()
def scheduler() -> None:
    """Wake workers, seal the log, run cohorts and apply retention, apart from the API."""
    from chartlens.scheduler import scheduling

    settings, store = open_service()
    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    with scheduling(store, settings):
        signal.sigwait(stops)


@app.command()
def worker(model: Model = None, dtype: Dtype = None) -> None:
    """Run a Celery worker. Start one for each GPU, with CUDA_VISIBLE_DEVICES."""
    require_workers()
    from chartlens_workers.models import locate

    # The process that holds the model is spawned, and reads its settings afresh.
    chosen = {"CHARTLENS_MODEL": model, "CHARTLENS_DTYPE": dtype}
    os.environ.update({name: value for name, value in chosen.items() if value})
    settings, store = open_service()
    store.engine.dispose()
    locate(settings.model)
    from chartlens_workers.tasks import app as celery

    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    celery.worker_main(["--quiet", "worker", *alone])


def open_service(*, create: bool = False) -> tuple["Settings", "Store"]:
    from chartlens.logs import configure_logging
    from chartlens.settings import load_settings
    from chartlens.store.opening import service_store

    configure_logging()
    settings = load_settings()
    return settings, service_store(settings, create=create)
