"""Result rows and reports for people to read."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import IO, TYPE_CHECKING, Any

from .output import printable, write_lines

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from chartlens_workers.evaluation.tables import Table as Figures

Row = Mapping[str, Any]
HEADINGS = ("Question", "Answer", "Margin", "Sure", "By", "Route", "TGS", "Flips")
MIN_WIDTH = 140


def write_results(file: IO[str], rows: Iterable[Row], *, table: bool, to_file: bool) -> None:
    """A table goes to standard output; a file always gets JSON Lines."""
    if table:
        rows = list(rows)
        _print_table(rows)
    if to_file or not table:
        write_lines(file, rows)


def _print_table(rows: Iterable[Row]) -> None:
    console = _console()
    for _, group in groupby(rows, lambda row: (row["place"], row["note_id"])):
        answers = list(group)
        note = answers[0]
        title = f"Note {note['note_id']}, patient {note['patient_id']}"
        if note["status"] != "ok":
            console.print(printable(f"{title}: {note['status']}, {note['reason']}"), end="\n\n")
            continue
        table = _table(HEADINGS, right=["Margin", "Sure"])
        for row in answers:
            table.add_row(*_cells(row), style="bold" if row["answer"] == "yes" else None)
        console.print(printable(title), style="bold")
        console.print(table)


def _cells(row: Row) -> tuple[str, ...]:
    routes = (
        reading["route"]
        for reading in row["readings"]
        if (reading["variant"], reading["window"]) == ("plain", row["window"])
    )
    return (
        row["question"],
        row["answer"] + (f" ({row['best_guess']}?)" if row["review_reason"] else ""),
        f"{row['score']:+.1f}",
        "unvalidated" if row["probability"] is None else f"{min(row['probability'], 0.99):.0%}",
        row["decided_by"],
        next(routes),
        row["corrected_answer"],
        ", ".join(probe["name"] for probe in row["probes"] if probe["flipped"]),
    )


def print_report(
    file: IO[str], summary: Iterable[str], tables: Iterable["Figures"], findings: Iterable[str]
) -> None:
    console = _console(file)
    console.print(*summary, "", sep="\n")
    for figures in tables:
        table = _table(figures.headings, right=figures.headings[1:])
        for row in figures.rows:
            table.add_row(*(f"{value}\n{interval}".strip() for value, interval in row))
        console.print(figures.title, style="bold")
        console.print(table, *filter(None, [figures.note and f"{figures.note}\n"]))
    console.print(*findings, sep="\n")


def _console(file: IO[str] | None = None) -> "Console":
    from rich.console import Console

    console = Console(file=file, markup=False, emoji=False, highlight=False)
    console.width = max(console.width, MIN_WIDTH)  # a narrower one would cut names and figures
    return console


def _table(headings: Iterable[str], right: Iterable[str]) -> "Table":
    from rich import box
    from rich.table import Column, Table

    columns = (Column(name, justify="right" if name in right else "left") for name in headings)
    return Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
