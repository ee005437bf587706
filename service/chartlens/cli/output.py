"""Data goes to standard output or `--out`; progress and messages go to standard error."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import typer

from chartlens.errors import InputError

if TYPE_CHECKING:
    from rich.progress import Progress

SOME_FAILED, NOTHING_DONE = 1, 2


def say(message: str) -> None:
    print(message, file=sys.stderr)


def printable(text: str) -> str:
    """An id or a reply must not be able to send commands to the terminal."""
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)


@contextmanager
def destination(out: Path | None, inputs: Iterable[Path] = ()) -> Iterator[IO[str]]:
    """Opened before the work starts, so that a bad path costs no time. An earlier file of that
    name stays until the new one is whole, and only its owner can read the new one."""
    if out is None:
        yield sys.stdout
        return
    if out.is_dir() or out.resolve() in {path.resolve() for path in inputs}:
        raise InputError(f"{out} is a folder or one of the input files")
    from chartlens.vault.keyring import private_opener

    # A pipe or a device, such as /dev/stdout, is written in place.
    in_place = out.is_symlink() or (out.exists() and not out.is_file())
    partial = out if in_place else out.with_name(f"{out.name}.{os.getpid()}.partial")
    try:
        file = open(partial, "w", encoding="utf-8", opener=private_opener)  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    try:
        with file:
            yield file
        partial.replace(out)
    finally:
        if not in_place:
            partial.unlink(missing_ok=True)


def write_lines(file: IO[str], rows: Iterable[Mapping[str, Any]]) -> None:
    file.writelines(json.dumps(row, default=str) + "\n" for row in rows)


def paged(page_after: Callable[[int], Mapping[str, Any]], key: str = "rows") -> Iterator[Any]:
    after = 0
    while after is not None:
        page = page_after(after)
        yield from page[key]
        after = page["next"]


def progress_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        *progress.Progress.get_default_columns(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
    )


def summarise(status: Mapping[str, Any], *, screened: bool = True) -> None:
    """Every note of a batch, by outcome and reason."""
    counts = status["counts"]
    outcomes = [f"{counts['answered']:,} answered"] if screened else []
    if counts["pending"] or not screened:
        outcomes.append(f"{counts['pending']:,} to screen")
    outcomes += [f"{counts[name]:,} {name}" for name in ("skipped", "failed")]
    noun = "note" if counts["received"] == 1 else "notes"
    say(f"{counts['received']:,} {noun}: {', '.join(outcomes)}.")
    for reason in sorted(status["reasons"].values(), key=lambda reason: -reason["notes"]):
        share = f"{reason['notes']:,} of {counts['received']:,}"
        say(f"  {share} {reason['state']}: {reason['message']}")
    if "unvalidated" in status.get("validation", ()):
        say("These answers are unvalidated: no labels have measured this model and prompt.")
    for one in (status.get("drift") or {}).get("departures", ()):
        say(
            f"Drift in {printable(one['question'])}: {one['measure']} is {one['batch']:.0%} here, "
            f"and {one['validation']:.0%} in the validation."
        )


def exit_for(status: Mapping[str, Any]) -> None:
    if status["counts"]["failed"] or status["state"] in {"cancelled", "expired"}:
        raise typer.Exit(SOME_FAILED)
