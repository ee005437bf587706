"""`chartlens`. Exit 0: all done; 1: some notes failed, the rest are done; 2: nothing was done."""

import sys
from typing import Annotated

import typer

from chartlens import __version__
from chartlens.errors import ChartlensError

from . import (
    audit,
    cohorts,
    doctor,
    labelling,
    lifecycle,
    local,
    measuring,
    models,
    nightly,
    policies,
    remote,
    review,
    service,
    tokens,
)
from .output import NOTHING_DONE, say

app = typer.Typer(
    help="Screen clinical notes with a local language model, and audit every answer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
EVERYDAY = (local, cohorts, nightly, review, policies, labelling, measuring, models)
for commands in (*EVERYDAY, service, remote, tokens, audit, lifecycle, doctor):
    app.add_typer(commands.app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version)] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except Exception as error:
        from chartlens.logs import describe  # a traceback's message could quote a note

        expected = isinstance(error, ChartlensError)
        say(f"{'error' if expected else 'unexpected error'}: {describe(error)}")
        sys.exit(NOTHING_DONE)


if __name__ == "__main__":
    main()
