"""Excel workbooks. Every visible sheet that has the columns is read."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.utils.datetime import from_excel
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser

from chartlens.errors import InputError
from chartlens.intake import columns, rows
from chartlens.intake.limits import MAX_TITLE_ROWS, check_expanded
from chartlens.intake.records import Note, ReadOptions

warnings.filterwarnings("ignore", module="openpyxl")  # its warnings quote cells

_CELL_CAPACITY = 32_767
_EXACT_DIGITS = 10**15
_SERIAL_DAYS = (367, 73_050)  # 1901 to 2099

Cells = dict[int, Any]  # a row's filled cells, by position


def read(data: bytes, options: ReadOptions, max_expanded: int) -> Iterator[Note]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        check_expanded(sum(member.file_size for member in archive.infolist()), max_expanded)
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise InputError("this zip archive is not an xlsx workbook; unpack or convert it")
    book = openpyxl.load_workbook(
        io.BytesIO(data), read_only=True, data_only=True, keep_links=False, rich_text=True
    )
    table: list[rows.Row] = []
    problems: list[columns.NoHeaderError] = []
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for number, sheet in enumerate(sheets, 1):
        try:
            table += _sheet(sheet, f"sheet {number}, " if len(sheets) > 1 else "", options)
        except columns.NoHeaderError as error:
            problems.append(error)
    if len(problems) == len(sheets):
        raise max(problems, key=lambda error: error.is_table)
    return rows.notes(table, options)


def _sheet(sheet: Any, prefix: str, options: ReadOptions) -> Iterator[rows.Row]:
    filled = _filled_rows(sheet)
    top = list(islice(filled, MAX_TITLE_ROWS + 1))
    names = [
        [cells[at].value if at in cells else None for at in range(max(cells) + 1)]
        for _, cells in top
    ]
    index, positions = columns.find_header(names, options)
    for number, cells in (*top[index + 1 :], *filled):
        values: dict[str, object] = dict.fromkeys(positions)
        error = None
        for field, at in positions.items():
            try:
                values[field] = _value(field, cells[at]) if at in cells else None
            except InputError as problem:
                error = str(problem)
        if any(values[field] != names[index][at] for field, at in positions.items()):
            yield rows.Row(f"{prefix}row {number}", values, error)


def _filled_rows(sheet: Any) -> Iterator[tuple[int, Cells]]:
    # openpyxl's public streaming rows drop the formatting of inline strings, strike-through too.
    book = sheet.parent
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
            rich_text=True,
        )
        for number, row in parser.parse():
            cells = {
                cell["column"] - 1: ReadOnlyCell(sheet, **cell)
                for cell in row
                if cell["value"] is not None and str(cell["value"]).strip()
            }
            if cells:
                yield number, cells


def _value(field: str, cell: Any) -> object:
    value = cell.value
    if cell.data_type == "e" and value != "#N/A":
        raise InputError(f"the {field} cell holds a formula's error; store it as text")
    if isinstance(value, str | CellRichText):
        if len(str(value)) == _CELL_CAPACITY:
            raise InputError("the text fills its cell, so Excel has cut it short; export as CSV")
        return unescape(_standing(cell) if field == "text" else str(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if field in ("date", "birth_date", "updated"):
        is_serial = _SERIAL_DAYS[0] <= value <= _SERIAL_DAYS[1] and not 1900 <= value <= 2100
        return from_excel(value, cell.parent.parent.epoch) if is_serial else value
    if abs(value) >= _EXACT_DIGITS:
        return f"{value:E}"  # Excel keeps fifteen digits
    if value % 1 == 0 and re.fullmatch("0+", cell.number_format):
        return f"{int(value):0{len(cell.number_format)}}"
    return value


def _standing(cell: Any) -> str:
    """The cell's text without what is struck through. A run's own font outranks the cell's."""
    runs = cell.value if isinstance(cell.value, CellRichText) else [cell.value]
    return "".join(
        str(run)
        for run in runs
        if not (run.font if isinstance(run, TextBlock) else cell.font).strike
    )
