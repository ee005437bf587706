"""Cohorts: run them, read their lists, export them."""

import json
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from chartlens.errors import InputError

from . import options
from .door import Door, Embedded, StoreDoor, door
from .nightly import run_here
from .output import NOTHING_DONE, SOME_FAILED, destination, paged, printable, say, write_lines

app = typer.Typer(name="cohort", help="From notes to lists of patients.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The cohort's name.", metavar="COHORT")]
RunId = Annotated[str | None, typer.Option(help="By default, the latest that has ended.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
LISTS = {
    "added": "Newly in",
    "removed": "Newly out",
    "undecided": "Undecided",
    "members": "Members",
}
LIST_HELP = "members, added, removed, undecided or out."
MOST_SHOWN = 50


@app.command()
def run(
    cohort: Annotated[str, typer.Argument(help="Its name; embedded, also its file.")],
    date: Annotated[str | None, typer.Option(help="Count windows and ages from this day.")] = None,
    wait_minutes: Annotated[int, typer.Option(help="In the service, for batches.")] = 60,
    model: options.Model = None,
    dtype: options.Dtype = None,
    as_json: AsJson = False,
    embedded: Embedded = False,
    out: options.Out = None,
) -> None:
    """Screen the stored notes that lack answers, and list who is in, newly in and undecided."""
    with door(embedded) as way, destination(out) as file:
        if isinstance(way, StoreDoor) and way.store.embedded:
            ended = run_here(way, cohort, date, model, dtype)
        elif model or dtype:
            raise InputError("the service's workers decide the model; or pass --embedded")
        else:
            started = way.call("cohorts/run", cohort=cohort, date=date, wait_minutes=wait_minutes)
            ended = _follow(way, started)
        file.write(_report(way, ended, as_json))
    exit_for_run(ended)


@app.command()
def show(
    cohort: Name, run: RunId = None, as_json: AsJson = False, embedded: Embedded = False
) -> None:
    """A run's funnel and lists."""
    with door(embedded) as way:
        found = way.call("cohorts/runs", cohort=cohort, run=run, limit=2)["runs"]
        if not (ended := [one for one in found if one["ended_at"]]):
            raise InputError("the cohort has no such run, or none has ended yet")
        sys.stdout.write(_report(way, ended[0], as_json))
    exit_for_run(ended[0])


@app.command("list")
def list_all(embedded: Embedded = False) -> None:
    """Every cohort with its latest run, as JSON Lines."""
    with door(embedded) as way:
        write_lines(sys.stdout, way.call("cohorts/list")["cohorts"])


@app.command()
def runs(cohort: Name, embedded: Embedded = False) -> None:
    """A cohort's runs with their counts, newest first, as JSON Lines."""
    with door(embedded) as way:
        write_lines(sys.stdout, way.pages("cohorts/runs", "runs", cohort=cohort))


@app.command()
def patients(
    cohort: Name,
    which: Annotated[str, typer.Option("--list", help=LIST_HELP)] = "members",
    patient: Annotated[str | None, typer.Option(help="This one, in whichever list.")] = None,
    run: RunId = None,
    embedded: Embedded = False,
    out: options.Out = None,
) -> None:
    """Each patient's verdict with the answers and evidence behind it, as JSON Lines."""
    with door(embedded) as way, destination(out) as file:
        wanted = {"cohort": cohort, "list": which, "patient": patient, "limit": 500}

        def page_after(after: int) -> Any:
            nonlocal run
            page = way.call("cohorts/patients", **wanted, run=run, after=after)
            run = page["run"]["id"]  # a run that ends meanwhile must not give the later pages
            if patient and not page["patients"]:
                say("That run has no verdict on this id: it is unknown, or had no notes then.")
            return page

        write_lines(file, paged(page_after, "patients"))


@app.command()
def export(
    cohort: Name,
    form: Annotated[
        str,
        typer.Option(
            "--format",
            help="csv, xlsx, parquet, jsonl, omop-cohort, omop-note-nlp, fhir-group or "
            "fhir-observations.",
        ),
    ] = "csv",
    lists: Annotated[
        list[str] | None, typer.Option("--list", help=f"{LIST_HELP} Repeatable.")
    ] = None,
    partial: Annotated[bool, typer.Option("--partial", help="Take a partial run.")] = False,
    run: RunId = None,
    embedded: Embedded = False,
    out: options.Out = None,
) -> None:
    """A run's members, or other lists, as a file. The audit log records the disclosure."""
    with door(embedded) as way:
        wanted = {"format": form, "lists": lists or ["members"], "partial": partial}
        way.download("cohorts/export", out, cohort=cohort, run=run, **wanted)


@app.command()
def facts(
    file: Annotated[Path, typer.Argument(help="CSV: patient_id, perhaps date, a column a fact.")],
    columns: options.Columns = None,
    date_order: options.DateOrder = None,
    authority: options.Authority = "",
    embedded: Embedded = False,
) -> None:
    """Load structured facts, sex and birth dates. The whole file is checked first."""
    from chartlens.cohorts.facts import in_requests
    from chartlens.intake.facts import read

    reading = options.reading(columns, date_order, "", authority)
    try:
        requests = in_requests(list(read(options.bytes_of(file), reading)))
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None
    with door(embedded, create=True) as way:
        done = [way.call("facts/load", rows=rows) for rows in requests]
    say(f"Loaded {sum(one['rows'] for one in done):,} rows.")
    if erased := sum(one["erased"] for one in done):
        say(f"Left out {erased:,} of erased patients.")


def exit_for_run(ended: dict[str, Any]) -> None:
    for warning in ended["warnings"]:
        say(f"The run of {ended['cohort']} is {ended['state']}: {printable(warning)}.")
    for fact, count in ended.get("funnel", {}).get("facts", {}).items():
        if not count:
            say(f"No patient has the fact {fact}; `chartlens cohort facts` loads it.")
    if "unvalidated" in ended.get("validation", ()):
        say("Some answers are unvalidated: no labels have measured this model and prompt.")
    if ended["state"] != "done":
        raise typer.Exit(SOME_FAILED if ended["state"] == "partial" else NOTHING_DONE)


def _follow(way: Door, found: dict[str, Any]) -> dict[str, Any]:
    say(f"Run {found['id']} has started. It goes on if this command is stopped.")
    while not found["ended_at"]:
        time.sleep(0.5)
        (found,) = way.call("cohorts/runs", cohort=found["cohort"], run=found["id"])["runs"]
    return found


def _report(way: Door, ended: dict[str, Any], as_json: bool) -> str:
    """A failed run has no lists, not even empty ones."""
    lists = {}
    if ended["state"] != "failed":
        lists = way.call("cohorts/ids", cohort=ended["cohort"], run=ended["id"])
    if as_json:
        return json.dumps(lists | ended, indent=1) + "\n"
    lines = [f"{ended['cohort']}, {ended['date']}: {ended['state']}"]
    if lists:
        lines += _funnel(ended["funnel"])
        for name, title in LISTS.items():
            ids = lists[name]
            more = ", ..." if len(ids) > MOST_SHOWN else ""
            lines.append(f"{title} ({len(ids):,}): {', '.join(ids[:MOST_SHOWN])}{more}")
    return "".join(f"{printable(line)}\n" for line in lines)


def _funnel(funnel: dict[str, Any]) -> list[str]:
    def counted(counts: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"

    return [
        f"Sent since the run before: {counted(funnel['sent'])}.",
        f"Stored notes: {counted(funnel['notes'])}; {funnel['screened_by_run']:,} by this run.",
        "",
        f"{'In':>9} {'Undecided':>9}",
        f"{funnel['patients']['considered']:9,} {'':9}  with notes",
        *(f"{own['in']:9,} {own['undecided']:9,}  {own['criterion']}" for own in funnel["steps"]),
        "",
    ]
