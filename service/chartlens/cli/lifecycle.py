"""Patients' rights, and the keys."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from chartlens.errors import InputError

from .door import Embedded, Why, door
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
    _mark("hold", **locals())


@patients.command()
def opt_out(
    reason: Why,
    ids: Ids = None,
    file: IdFile = None,
    lift: Lift = False,
    embedded: Embedded = False,
) -> None:
    """Keep these patients out of every cohort, also of runs that have ended."""
    _mark("opt_out", **locals())


@patients.command()
def readmit(reason: Why, ids: Ids = None, embedded: Embedded = False) -> None:
    """Accept new notes of erased patients again. Nothing that was erased comes back."""
    _mark("erased", reason, ids, None, True, embedded)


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
    from chartlens.jobs.embedded import local_actor
    from chartlens.lifecycle.rotation import rotate

    with door(embedded, direct=True) as way:
        assert way.store
        version = rotate(way.store, local_actor().name, kind)
        say(
            f"Made {way.store.keyring.files(kind)[version]}. Back it up, and copy it to every host."
        )


@keys.command()
def retire(kind: KeyKind, embedded: Embedded = False) -> None:
    """Delete a storage or envelope key's older versions, after wrapping all under the newest."""
    from chartlens.jobs.embedded import local_actor
    from chartlens.lifecycle.rotation import retire

    with door(embedded, direct=True) as way:
        assert way.store
        say(
            f"Deleted {kind} key versions: {retire(way.store, local_actor().name, kind) or 'none'}."
        )


def _mark(
    mark: str, reason: str, ids: list[str] | None, file: Path | None, lift: bool, embedded: bool
) -> None:
    from chartlens.intake.text import decode

    lines = decode(bytes_of(file)).splitlines() if file else []
    if not (names := [name.strip() for name in (*(ids or ()), *lines) if name.strip()]):
        raise InputError("name a patient")
    with door(embedded) as way:
        done = [
            way.call(
                "patients/mark", mark=mark, patients=names[at : at + PAGE], lift=lift, reason=reason
            )
            for at in range(0, len(names), PAGE)
        ]
    unknown = 0 if lift else sum(one["unknown"] for one in done)
    waiting = f" No stored patient has {unknown:,} of the ids; check them. The mark awaits them."
    say(f"{'Lifted' if lift else 'Set'} for {len(names):,}.{waiting * bool(unknown)}")
