"""Schedules, and runs in this process."""

import datetime as dt
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID

import typer

from chartlens.errors import ConflictError, InputError

from .door import Door, Embedded, StoreDoor, door, store_door
from .loading import load_reader, work_through
from .output import SOME_FAILED, say, write_lines

if TYPE_CHECKING:
    from chartlens.cohorts.embedded import Screen

app = typer.Typer(name="schedule", help="When cohorts run.", no_args_is_help=True)


@app.command("set")
def set_schedule(
    cohort: str,
    cron: Annotated[str, typer.Option(help="Such as '0 2 * * *'.")],
    zone: Annotated[str, typer.Option(help="Such as America/Chicago.")],
    wait_minutes: Annotated[int, typer.Option(help="For batches in progress.")] = 60,
    screen_minutes: Annotated[int, typer.Option(help="Then, for its own notes.")] = 360,
    embedded: Embedded = False,
) -> None:
    """Give a cohort its schedule. Prints it, with the next slot."""
    patience = {"wait_minutes": wait_minutes, "screen_minutes": screen_minutes}
    with door(embedded) as way:
        made = way.call("schedules/set", cohort=cohort, cron=cron, zone=zone, **patience)
    write_lines(sys.stdout, [made])


@app.command("list")
def list_all(embedded: Embedded = False) -> None:
    """Each schedule with its next slot."""
    with door(embedded) as way:
        write_lines(sys.stdout, way.call("schedules/list")["schedules"])


@app.command()
def remove(cohort: str, embedded: Embedded = False) -> None:
    """Stop scheduling a cohort."""
    with door(embedded) as way:
        way.call("schedules/remove", cohort=cohort)


@app.command()
def due() -> None:
    """Make the embedded store's runs that are due. Call it from a timer, as often as you like."""
    from chartlens.cohorts.embedded import run_due

    with store_door(embedded=True) as way, _alone(way, None, None) as (_, screen):
        ended = [_described(way, run) for run in run_due(way.store, screen)]
    write_lines(sys.stdout, ended)
    if any(run["state"] != "done" for run in ended):
        raise typer.Exit(SOME_FAILED)


def run_here(
    way: StoreDoor, name: str, date: str | None, model: str | None, dtype: str | None
) -> Any:
    from chartlens.cohorts.definition import load_cohort
    from chartlens.cohorts.embedded import run_cohort

    cohort, policy = load_cohort(name, way.settings.policy_dir)
    cohort.narrowed(policy)
    try:
        day = dt.date.fromisoformat(date) if date else None
    except ValueError:
        raise InputError("--date takes a day as YYYY-MM-DD") from None
    with _alone(way, model, dtype) as (key, screen):
        return _described(way, run_cohort(way.store, cohort, policy, day, key, screen))


def _described(way: Door, run: Any) -> Any:
    return way.call("cohorts/runs", cohort=run.cohort, run=run.id)["runs"][0]


@contextmanager
def _alone(
    way: StoreDoor, model: str | None, dtype: str | None
) -> Iterator[tuple[str | None, "Screen"]]:
    """Locks the store for runs. Gives the model's key, and a way to screen with that model.
    Unless one is named, the model is the last that screened here. It loads only if it must."""
    from filelock import FileLock, Timeout

    from chartlens.store.answers import current_model, model_key

    store, settings = way.store, way.settings
    with store.read() as tx:
        last = current_model(tx)
    key, chosen = last and last.model, (model or settings.model, dtype or settings.dtype)
    if last:
        used = last.locator, last.model.partition("/")[2]
        chosen = model or used[0], dtype or (settings.dtype if model else used[1])
    reader = cache(partial(load_reader, *chosen))
    if model or dtype:
        key = model_key(reader().model.digest, reader().model.precision)

    def screen(batch_id: UUID) -> None:
        say("Some notes lack answers under this policy and model.")
        work_through(store, reader(), settings, batch_id)

    try:
        with FileLock(settings.home / "runs.lock", timeout=0):
            yield key, screen
    except Timeout:
        raise ConflictError("another run is still going on this store") from None
