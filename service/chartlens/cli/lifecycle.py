"""Patients' rights, and the keys."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from chartlens.errors import InputError

from .door import Embedded, Why, door, store_door
from .options import bytes_of
from .output import say, write_lines

app = typer.Typer()
patients = typer.Typer(help="Holds, opt-outs and erasure.", no_args_is_help=True)
keys = typer.Typer(help="Rotate keys, on a host that has them.", no_args_is_help=True)
app.add_typer(patients, name="patients")
app.add_typer(keys, name="keys")

Ids = Annotated[list[str] | None, typer.Argument(help="As results give them.", metavar="ID...")]
IdFile = Annotated[Path | None, typer.Option("--file", help="More ids, one on each line.")]
Lift = Annotated[bool, typer.Option("--lift", help="Take the mark away.")]
KeyKind = Literal["storage", "envelope", "signing", "record"]
PAGE = 500


@patients.command()
def hold(
    reason: Why,
    ids: Ids = None,
    file: IdFile = None,
    lift: Lift = False,
    embedded: Embedded = False,
) -> None:
    """A legal hold: nothing of these patients expires, and they cannot be erased."""
    _mark("hold", reason, ids, file, lift, embedded)


@patients.command()
def opt_out(
    reason: Why,
    ids: Ids = None,
    file: IdFile = None,
    lift: Lift = False,
    embedded: Embedded = False,
) -> None:
    """Keep these patients out of every cohort, also of runs that have ended."""
    _mark("opt_out", reason, ids, file, lift, embedded)


@patients.command()
def readmit(reason: Why, ids: Ids = None, embedded: Embedded = False) -> None:
    """Accept new notes of erased patients again. Nothing that was erased comes back."""
    _mark("erased", reason, ids, file=None, lift=True, embedded=embedded)


@patients.command()
def erase(
    patient: str,
    reason: Why,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    embedded: Embedded = False,
) -> None:
    """Destroy a patient's notes, answers and identifiers for good."""
    if not yes:
        typer.confirm("This cannot be undone. Erase the patient?", abort=True, err=True)
    with door(embedded) as way:
        write_lines(sys.stdout, [way.call("patients/erase", patient=patient, reason=reason)])


@keys.command()
def rotate(kind: KeyKind, embedded: Embedded = False) -> None:
    """Add a new version of a key. Running processes use it at once, and still accept the old."""
    from chartlens.lifecycle.rotation import rotate

    with store_door(embedded) as way:
        version = rotate(way.store, way.actor.name, kind)
    say(f"Made {way.store.keyring.files(kind)[version]}. Back it up, and copy it to every host.")


@keys.command()
def retire(kind: KeyKind, embedded: Embedded = False) -> None:
    """Delete a storage or envelope key's older versions, after wrapping all under the newest."""
    from chartlens.lifecycle.rotation import retire

    with store_door(embedded) as way:
        versions = retire(way.store, way.actor.name, kind)
    say(f"Deleted {kind} key versions: {', '.join(map(str, versions)) or 'none'}.")
    if versions and kind == "storage":
        say("Earlier backups of the database open only with your copies of those. Make a new one.")


def _mark(
    mark: str, reason: str, ids: list[str] | None, file: Path | None, lift: bool, embedded: bool
) -> None:
    from more_itertools import chunked

    from chartlens.intake.text import decode

    lines = decode(bytes_of(file)).splitlines() if file else []
    if not (names := [name.strip() for name in (*(ids or ()), *lines) if name.strip()]):
        raise InputError("name a patient")
    with door(embedded) as way:
        done = [
            way.call("patients/mark", mark=mark, patients=some, lift=lift, reason=reason)
            for some in chunked(names, PAGE)
        ]
    say(f"{'Lifted' if lift else 'Set'} for {len(names):,}.")
    if not lift and (unknown := sum(one["unknown"] for one in done)):
        say(f"No stored patient has {unknown:,} of the ids; check them. The mark awaits them.")
