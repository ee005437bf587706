"""The review queue."""

import sys
from typing import Annotated

import typer

from .cohorts import Name
from .door import Embedded, Why, door
from .options import Out
from .output import destination, write_lines

app = typer.Typer(name="review", help="Answers that a person should check.", no_args_is_help=True)
Queued = Annotated[str, typer.Option(help="As the queue gives it.")]


@app.command()
def queue(cohort: Name, embedded: Embedded = False, out: Out = None) -> None:
    """Undecided patients, likeliest members first, with the answers that could settle each."""
    with door(embedded) as way, destination(out) as file:
        write_lines(file, way.pages("review/queue", "patients", cohort=cohort, limit=200))


@app.command()
def decide(
    cohort: Name,
    version: Annotated[str, typer.Option(help="The note's, from the queue or a verdict.")],
    question: Queued,
    answer: Annotated[str, typer.Option(help="One of the policy's options.")],
    patient: Annotated[str, typer.Option(help="The patient's id.")],
    reason: Why,
    embedded: Embedded = False,
) -> None:
    """Confirm or override an answer. It outranks the model until the note changes."""
    subject = {"cohort": cohort, "patient": patient, "version": version, "question": question}
    with door(embedded) as way:
        write_lines(
            sys.stdout, [way.call("review/decide", **subject, answer=answer, reason=reason)]
        )


@app.command()
def labels(cohort: Name, embedded: Embedded = False, out: Out = None) -> None:
    """The reviewed notes, with their text, as labels for `evaluate` and `calibrate`."""
    with door(embedded) as way:
        way.download("review/labels", out, cohort=cohort)
