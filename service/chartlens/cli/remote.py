"""Commands that talk to the service at CHARTLENS_URL, with CHARTLENS_TOKEN."""

import json
import time
from typing import TYPE_CHECKING, Annotated, Any, Literal
from uuid import UUID, uuid4

import typer

from . import options
from .output import destination, exit_for, paged, progress_bar, say, summarise
from .table import write_results

if TYPE_CHECKING:
    from chartlens.client import Client

QUIET_SECONDS = 300
app = typer.Typer()
Batch = Annotated[UUID, typer.Argument(help="The id that `submit` printed.", metavar="BATCH")]
Wait = Annotated[bool, typer.Option("--wait", help="Follow the batch until it ends.")]


@app.command()
def submit(
    files: options.Files,
    policy: Annotated[str, typer.Option(help="A policy that the service has.")] = "comorbidities",
    questions: options.Questions = None,
    reference: Annotated[
        str | None, typer.Option(help="The idempotency key: a resend under it is the same batch.")
    ] = None,
    priority: Annotated[
        Literal["urgent", "normal", "backfill"], typer.Option(help="Its place in the queue.")
    ] = "normal",
    wait: Wait = False,
    columns: options.Columns = None,
    date_order: options.DateOrder = None,
    source: options.Source = "",
    authority: options.Authority = "",
) -> None:
    """Read, encrypt and upload notes as one batch. Prints the batch's id."""
    from chartlens.intake.wire import to_parts
    from chartlens.policy.loading import mapping_in

    client, reference = connect(), reference or uuid4().hex
    phrases = questions and mapping_in(questions)
    parts = list(to_parts(options.read_files(files, columns, date_order, source, authority)))
    request = {"reference": reference, "parts": len(parts), "policy": policy, "questions": phrases}
    batch_id = client.create(request | {"priority": priority})["id"]
    print(batch_id, flush=True)
    with progress_bar() as bar:
        task = bar.add_task("Uploading", total=len(parts))
        for number in client.upload(batch_id, reference, parts):
            bar.update(task, completed=number)
    found = _follow(client, batch_id) if wait else client.status(batch_id)
    summarise(found)
    exit_for(found)


@app.command()
def status(batch: Batch, wait: Wait = False) -> None:
    """A batch's state and counts, as JSON."""
    client = connect()
    found = _follow(client, str(batch)) if wait else client.status(str(batch))
    print(json.dumps(found, indent=1))
    summarise(found)
    exit_for(found)


@app.command()
def results(
    batch: Batch,
    errors: Annotated[
        bool, typer.Option("--errors", help="Only skipped and failed notes.")
    ] = False,
    readings: Annotated[bool, typer.Option(help="Include each prompt's trajectory.")] = True,
    wait: Wait = False,
    table: options.Table = False,
    out: options.Out = None,
) -> None:
    """A batch's results so far, one row per note and question."""
    client = connect()
    batch_id = str(batch)
    with destination(out) as file:
        found = _follow(client, batch_id) if wait else client.status(batch_id)
        rows = paged(
            lambda at: client.results(batch_id, at, errors=errors, readings=readings or table)
        )
        write_results(file, rows, table=table, to_file=out is not None)
    summarise(found)
    if found["counts"]["pending"] or found["missing_parts"]:
        say("The batch has not ended, so these results are not complete; --wait waits for it.")
    exit_for(found)


@app.command()
def cancel(batch: Batch) -> None:
    """Skip the notes that are not screened yet. Answers already given stay."""
    summarise(connect().cancel(str(batch)))


def connect() -> "Client":
    from chartlens.client import Client
    from chartlens.settings import load_settings

    return Client(load_settings())


def _follow(client: "Client", batch_id: str) -> dict[str, Any]:
    started = moved = time.monotonic()
    before = None
    with progress_bar() as bar:
        task = bar.add_task("Screening", total=None)
        while True:
            found = client.status(batch_id)
            now = time.monotonic()
            counts = found["counts"]
            ended = counts["received"] - counts["pending"]
            bar.update(task, total=counts["received"], completed=ended)
            if found["state"] not in {"receiving", "screening"}:
                return found
            if counts != before:
                before, moved = counts, now
            elif now - moved > QUIET_SECONDS:
                say("No progress: other batches are ahead, or no `chartlens worker` is running.")
                moved = float("inf")
            time.sleep(min(5, 0.2 + (now - started) / 20))
