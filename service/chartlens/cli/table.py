"""Result rows for people to read."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import IO, Any

from .output import write_lines

Row = Mapping[str, Any]
HEADINGS = ("Question", "Answer", "Margin", "By", "Route", "TGS", "Sex probe")


def write_results(file: IO[str], rows: Iterable[Row], *, table: bool, to_file: bool) -> None:
    """A table goes to standard output; a file always gets JSON Lines."""
    if table:
        rows = list(rows)
        _print_table(rows)
    if to_file or not table:
        write_lines(file, rows)


def _print_table(rows: Iterable[Row]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    for _, group in groupby(rows, lambda row: (row["place"], row["note_id"])):
        answers = list(group)
        note = answers[0]
        title = f"Note {note['note_id']}, patient {note['patient_id']}"
        if note["status"] != "ok":
            console.print(_printable(f"{title}: {note['status']}, {note['reason']}"), end="\n\n")
            continue
        table = Table(*HEADINGS, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
        table.columns[HEADINGS.index("Margin")].justify = "right"
        for row in answers:
            table.add_row(*_cells(row), style="bold" if row["score"] > 0 else None)
        console.print(_printable(title), style="bold")
        console.print(table)


def _cells(row: Row) -> tuple[str, ...]:
    routes = (
        reading["route"]
        for reading in row["readings"]
        if (reading["variant"], reading["window"]) == ("plain", row["window"])
    )
    flipped = any(probe["flipped"] for probe in row["probes"])
    return (
        row["question"],
        row["answer"],
        f"{row['score']:+.1f}",
        row["decided_by"],
        next(routes),
        row["corrected_answer"],
        "flipped" if flipped else "stable" if row["probes"] else "",
    )


def _printable(text: str) -> str:
    """An id must not be able to send commands to the terminal."""
    return "".join(c if c.isprintable() else "\N{REPLACEMENT CHARACTER}" for c in text)
