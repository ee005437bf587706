"""The audit log, of the service or of the embedded store."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from chartlens.errors import TamperedError

from . import options
from .door import Embedded, Why, door, open_store, store_door
from .filters import Day, filtered
from .loading import load_rereader
from .options import Out, bytes_of
from .output import SOME_FAILED, destination, printable, say, write_lines

app = typer.Typer(
    name="audit", help="Search, prove and verify the audit log.", no_args_is_help=True
)
Readings = Annotated[bool, typer.Option("--readings", help="Add each prompt's trajectory.")]
Earlier = Annotated[Path | None, typer.Option(help="A checkpoint that was kept from before.")]


@app.command()
@filtered
def search(
    filters: Any, readings: Readings = False, embedded: Embedded = False, out: Out = None
) -> None:
    """Records that match every filter, as JSON Lines."""
    with door(embedded) as way:
        way.download("audit/export", out, **filters, format="jsonl", readings=readings)


@app.command()
@filtered
def export(
    filters: Any,
    form: Annotated[str, typer.Option("--format", help="csv, jsonl or fhir.")] = "csv",
    embedded: Embedded = False,
    out: Out = None,
) -> None:
    """The same records as CSV, as JSON Lines for a SIEM, or as FHIR AuditEvent."""
    with door(embedded) as way:
        way.download("audit/export", out, **filters, format=form)


@app.command()
def note(
    version: Annotated[str, typer.Argument(help="From a record, a verdict or the review queue.")],
    reason: Why,
    cohort: Annotated[str | None, typer.Option(help="An analyst opens a note for one.")] = None,
    embedded: Embedded = False,
) -> None:
    """Open a note's text. It takes the role reader, and is recorded with the reason."""
    with door(embedded) as way:
        write_lines(
            sys.stdout, [way.call("notes/open", version=version, reason=reason, cohort=cohort)]
        )


@app.command()
def fairness(
    since: Day = None, until: Day = None, embedded: Embedded = False, out: Out = None
) -> None:
    """Flip, answer, review and override rates for a period, as JSON. The console prints it."""
    with door(embedded) as way, destination(out) as file:
        print(json.dumps(way.call("audit/fairness", since=since, until=until), indent=1), file=file)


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
    for one in report.restores:
        first, last = one["lost"]
        print(f"A restore at {one['time']} lost the records at positions {first} to {last}.")


@app.command()
@filtered
def replay(
    filters: Any,
    reread: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Also read the notes again with this model.")
    ] = None,
    dtype: options.Dtype = None,
    embedded: Embedded = False,
) -> None:
    """Derive every decision again from its stored trajectory. Exit 0 only if all follow."""
    from chartlens.audit.replay import Tally, replay_log
    from chartlens.audit.search import Filters
    from chartlens.messages import validated

    wanted = validated(Filters, filters)
    tally = Tally()
    with store_door(embedded) as way:
        again = load_rereader(reread, dtype or way.settings.dtype) if reread else None
        for problem in replay_log(way.store, way.actor.name, wanted, tally, again):
            print(printable(problem))
    print(f"Notes: {', '.join(f'{count:,} {name}' for name, count in vars(tally).items())}.")
    if tally.wrong or (reread and not tally.reread):
        raise typer.Exit(SOME_FAILED)


@app.command()
def key(embedded: Embedded = False) -> None:
    """The public keys that sign checkpoints, for an outsider."""
    with door(embedded) as way:
        print(*way.call("audit/state")["public_keys"], sep="\n")


@app.command()
def checkpoint(embedded: Embedded = False) -> None:
    """The last signed checkpoint. Whoever keeps it can later tell if the past was rewritten."""
    with door(embedded) as way:
        sys.stdout.buffer.write((way.call("audit/state")["checkpoint"] or "").encode())


@app.command()
@filtered
def bundle(
    filters: Any, earlier: Earlier = None, embedded: Embedded = False, out: Out = None
) -> None:
    """Matching records' headers, each with its inclusion proof, for an outsider to check."""
    size = earlier and "".join(_text(earlier).split("\n")[1:2])
    with door(embedded) as way:
        way.download("audit/bundle", out, **filters, earlier=size)


@app.command()
def check(
    bundle: Path,
    key: Annotated[Path, typer.Option(help="A file with what `audit key` printed.")],
    earlier: Earlier = None,
) -> None:
    """Check a bundle offline, with the public key alone. Exit 0 only if it holds."""
    from chartlens.audit.checkpoint import Verifier
    from chartlens.audit.offline import check_bundle

    verifier = Verifier(_text(key).split())
    kept = _text(earlier).strip() + "\n" if earlier else None
    try:
        with options.opened(bundle) as lines:
            count, size = check_bundle(lines, verifier, kept)
    except TamperedError as error:
        say(f"The bundle does NOT hold: {error}.")
        raise typer.Exit(SOME_FAILED) from None
    extended = " It extends the earlier checkpoint." if earlier else ""
    print(f"The bundle holds. It proves {count:,} of the signed log's {size:,} records.{extended}")


@app.command()
def restore(reason: Why, embedded: Embedded = False) -> None:
    """After restoring a backup: record what was lost, and repeat the erasures made since."""
    from chartlens.jobs.embedded import local_actor
    from chartlens.lifecycle.restoring import begin_epoch
    from chartlens.settings import load_settings

    store = open_store(load_settings(), embedded)
    write_lines(sys.stdout, [begin_epoch(store, local_actor().name, reason)])


def _text(path: Path) -> str:
    from chartlens.intake.text import decode

    return decode(bytes_of(path)).replace("\r\n", "\n")
