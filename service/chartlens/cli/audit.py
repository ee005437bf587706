"""The audit log, of the service or of the embedded store."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import Out, validated
from .output import SOME_FAILED, destination, paged, say, write_lines

if TYPE_CHECKING:
    from chartlens.settings import Settings
    from chartlens.store.database import Store

app = typer.Typer(name="audit", help="Verify and search the audit log.", no_args_is_help=True)
Embedded = Annotated[
    bool, typer.Option("--embedded", help="Use the embedded store even if a service is set up.")
]
Day = Annotated[str | None, typer.Option(help="A day in UTC, or a time with its offset.")]


@app.command()
def verify(embedded: Embedded = False) -> None:
    """Check every record, the Merkle tree and the signed checkpoints. Exit 0 only if whole."""
    from chartlens.audit.verify import verify
    from chartlens.settings import load_settings

    report = verify(_store(load_settings(), embedded))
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
    from chartlens.audit.search import Query, search
    from chartlens.client import Client
    from chartlens.jobs.embedded import local_actor
    from chartlens.settings import load_settings

    settings = load_settings()
    source = Client(settings) if settings.token and not embedded else _store(settings, embedded)

    def page(after: int) -> dict[str, Any]:
        query = validated(Query, **filters, after=after)
        if isinstance(source, Client):
            return source.search_audit(query.model_dump(mode="json"))
        return search(source, local_actor().name, query)

    with destination(out) as file:
        write_lines(file, paged(page, "records"))


def _store(settings: "Settings", embedded: bool) -> "Store":
    from chartlens.store.opening import embedded_store, service_store

    if settings.database_url and not embedded:
        return service_store(settings)
    return embedded_store(settings.home)
