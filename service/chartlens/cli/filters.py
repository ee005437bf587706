"""The audit log's filters, as options that several commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

DAY = "A day in UTC, or a time with its offset."
Day = Annotated[str | None, typer.Option(help=DAY)]
FILTERS = {
    "kind": "Such as request.refused; or decisions, disclosures or log-reads.",
    "patient": "As results give it.",
    "actor": "A token's name, or a person's.",
    "batch": "Its id.",
    "record": "Its id.",
    "model": "Its name or digest.",
    "policy": "NAME, NAME@VERSION, or a digest.",
    "question": "Its name.",
    "route": "reinforce, oppose, unchanged; for ALTAS, greedy or correct.",
    "since": DAY,
    "until": DAY,
}
FLAGS = {
    "changed": "A correction was released.",
    "steered": "TGS gave another answer, released or not.",
    "flipped": "A probe moved the answer.",
}


def filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the search's options in place of its first parameter, which gets them."""

    @wraps(command)
    def with_filters(**given: Any) -> None:
        command({name: given.pop(name) for name in (*FILTERS, *FLAGS)}, **given)

    own = list(inspect.signature(command).parameters.values())[1:]
    for kind, helps in ((str | None, FILTERS), (bool | None, FLAGS)):
        for name, text in helps.items():
            option = typer.Option(help=text, rich_help_panel="Filters; all must hold")
            how = inspect.Parameter.KEYWORD_ONLY
            own.append(
                inspect.Parameter(name, how, default=None, annotation=Annotated[kind, option])
            )
    with_filters.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    with_filters.__annotations__ = {one.name: one.annotation for one in own}
    return with_filters
