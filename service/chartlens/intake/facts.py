"""A CSV file of structured facts: a row names a patient, and each other column is a fact."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

from chartlens.errors import InputError
from chartlens.intake import codes, columns, dates, delimited, identity, rows
from chartlens.intake.records import ReadOptions
from chartlens.intake.text import decode

FIELDS = ("patient_id", "date", "sex", "birth_date")
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))")  # 1,234 could be either


def read(data: bytes, options: ReadOptions) -> Iterator[dict[str, Any]]:
    lines = io.StringIO(decode(data), newline=None).readlines()
    line, mark, cells, found = _header(lines, options)
    top = line + 1
    table = csv.reader(lines[top:], delimiter=mark, skipinitialspace=True, strict=True)
    header = [name.strip() for name in cells]
    positions = {field: at for field, at in found.items() if field in FIELDS}
    names = {at: name for at, name in enumerate(header) if name and at not in positions.values()}
    if len(set(names.values())) < len(names):
        raise InputError("two columns have one name; rename one of them")
    try:
        filled = [(top + table.line_num, cells) for cells in table if any(map(str.strip, cells))]
    except csv.Error:
        raise InputError(f"row {top + table.line_num}: a quote is stray or never closed") from None
    order = options.date_order or dates.order_shown(c for _, cells in filled for c in cells)
    for number, cells in filled:
        own = {field: rows.scalar(cell) for field, cell in rows.pick(cells, positions).items()}
        try:
            if any(map(str.strip, cells[len(header) :])):
                raise InputError("there are more cells than in the header; put text in quotes")
            if not own["patient_id"] or rows.is_rounded(own["patient_id"]):
                raise InputError("patient_id is empty, or a spreadsheet has rounded it")
            days = {name: dates.day(own.get(name), name, order) for name in ("date", "birth_date")}
        except InputError as error:
            raise InputError(f"row {number}: {error}") from None
        values = {name: _value(cells[at]) for at, name in names.items() if at < len(cells)}
        stated = days | {
            "sex": codes.sex(own.get("sex", "")),
            "values": {name: value for name, value in values.items() if value},
        }
        if any(stated.values()):
            yield stated | {"patient_id": str(identity.patient_id(options, own["patient_id"]))}


def _header(lines: list[str], options: ReadOptions) -> tuple[int, str, list[str], dict[str, int]]:
    for top, mark, cells in delimited.header_candidates(lines):
        if "patient_id" in (found := columns.locate(cells, options)):
            return top, mark, cells, found
    raise InputError("no header row has patient_id and a fact; save the table as CSV")


def _value(cell: str) -> str:
    text = "none" if cell.strip().lower() == "none" else rows.scalar(cell)  # "none" is a finding
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
