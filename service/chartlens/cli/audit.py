"""The audit log, of the service or of the embedded store."""

from typing import Annotated

import typer

from .door import Embedded, door, open_store
from .options import Out
from .output import SOME_FAILED, destination, say, write_lines

app = typer.Typer(name="audit", help="Verify and search the audit log.", no_args_is_help=True)
Day = Annotated[str | None, typer.Option(help="A day in UTC, or a time with its offset.")]


@app.command()
def verify(embedded: Embedded = False) -> None:
    """Check every record, the Merkle tree and the signed checkpoints. Exit 0 only if whole."""
    from chartlens.audit.verify import verify
    from chartlens.settings import load_settings

    report = verify(open_store(load_settings(), embedded))
    for problem in report.problems:
        print(problem)
    if report.problems:
        say("The audit log is NOT whole.")
        raise typer.Exit(SOME_FAILED)
    print(
        f"The audit log is whole. Sealed records: {report.sealed:,}; "
        f"awaiting their seal: {report.unsealed:,}; signed checkpoints: {report.checkpoints:,}."
    )


@app.command()
def search(
    batch: str | None = None,
    patient: Annotated[str | None, typer.Option(help="As results give it.")] = None,
    question: str | None = None,
    route: Annotated[
        str | None, typer.Option(help="reinforce, oppose, unchanged; for ALTAS, greedy or correct.")
    ] = None,
    changed: Annotated[bool | None, typer.Option(help="A correction was released.")] = None,
    steered: Annotated[bool | None, typer.Option(help="TGS gave another answer.")] = None,
    flipped: Annotated[bool | None, typer.Option(help="A probe moved the answer.")] = None,
    kind: Annotated[str | None, typer.Option(help="Such as note.screened.")] = None,
    actor: str | None = None,
    since: Day = None,
    until: Day = None,
    embedded: Embedded = False,
    out: Out = None,
) -> None:
    """Records that match every filter, as JSON Lines. With CHARTLENS_TOKEN, through the API."""
    filters = {name: value for name, value in locals().items() if name not in {"embedded", "out"}}
    with door(embedded) as way, destination(out) as file:
        write_lines(file, way.pages("audit/search", "records", **filters))
