"""Tables for other programs. In each, a value stays the text that it was."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import to_json

Pages = Iterable[Sequence[Mapping[str, Any]]]

# What Excel would take for a formula, or would read as a number or a date and so rewrite.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n']")
_REWRITTEN = re.compile(
    r"0\d+|\d{12,}|\d+e[+-]?\d+|\d*[.,]\d+|\d+(\s*[-/:.]\s*\d+){1,2}|(\d+[- /]?)?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[- /]?\d*|true|false",
    re.IGNORECASE,
)


def json_lines(pages: Pages) -> Iterator[bytes]:
    for page in pages:
        yield b"".join(to_json(row) + b"\n" for row in page)


def csv_for_excel(pages: Pages, columns: Sequence[str]) -> Iterator[bytes]:
    """UTF-8 with a byte-order mark. Text that Excel would not leave alone gets an apostrophe."""
    rows = ([[_as_text(row.get(name)) for name in columns] for row in page] for page in pages)
    return _csv(rows, [_as_text(name) for name in columns], "\ufeff")


def plain_csv(pages: Pages, columns: Sequence[str]) -> Iterator[bytes]:
    """For a database's loader. Only a formula is defused."""
    rows = ([[_defused(row.get(name)) for name in columns] for row in page] for page in pages)
    return _csv(rows, columns, "")


def workbook(pages: Pages, columns: Sequence[str]) -> Iterator[bytes]:
    """Built in memory: no patient's row may reach a temporary file."""
    import xlsxwriter

    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(file := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        rows = ([row.get(name) for name in columns] for page in pages for row in page)
        for at, cells in enumerate([columns, *rows]):
            for column, cell in enumerate(cells):
                write = sheet.write_number if isinstance(cell, int) else sheet.write_string
                write(at, column, cell if isinstance(cell, int) else str(cell or ""))
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    yield file.getvalue()


def parquet(pages: Pages, columns: Sequence[str]) -> Iterator[bytes]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [row for page in pages for row in page]
    table = pa.table({name: [row.get(name) for row in rows] for name in columns})
    typed = [pa.field(f.name, pa.string()) if f.type == pa.null() else f for f in table.schema]
    pq.write_table(table.cast(pa.schema(typed)), file := io.BytesIO())
    yield file.getvalue()


def _csv(pages: Iterable[list[list[Any]]], header: Sequence[str], mark: str) -> Iterator[bytes]:
    """The header goes out with the first page, so that a refusal comes before any bytes."""
    file = io.StringIO()
    file.write(mark)
    (writer := csv.writer(file)).writerow(header)
    for page in pages:
        writer.writerows(page)
        yield file.getvalue().encode()
        file.seek(0)
        file.truncate()
    yield file.getvalue().encode()


def _defused(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _as_text(value: Any) -> Any:
    rewritten = isinstance(value, str) and _REWRITTEN.fullmatch(value.strip())
    return f"'{value}" if rewritten else _defused(value)
