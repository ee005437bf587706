"""JSON and JSON Lines, which hold either FHIR resources or plain rows."""

import json
from collections.abc import Iterator
from typing import Any

from chartlens.errors import InputError, TooLargeError
from chartlens.intake import columns, fhir, rows
from chartlens.intake.limits import MAX_NESTING
from chartlens.intake.records import ReadOptions, Record

_DECODER = json.JSONDecoder(strict=False)  # a raw tab inside a string has only one meaning
_EXPORT_LOG = {"exportId", "eventId"}  # these two are of FHIR Bulk Data
_EXPORT_MANIFEST = {"transactionTime", "output"}
_TOO_DEEP = f"the JSON is nested more than {MAX_NESTING} deep"


def read(text: str, options: ReadOptions) -> Iterator[Record]:
    table: list[rows.Row] = []
    positions: dict[tuple[str, ...], dict[str, int]] = {}
    is_export = False
    for place, value in placed_values(text.replace("\0", "")):
        if isinstance(value, InputError):
            table.append(rows.Row(place, {}, str(value)))
        elif not isinstance(value, dict):
            table.append(rows.Row(place, {}, "this is not a JSON object"))
        elif "resourceType" in value:
            is_export = True
            yield from fhir.read(value, place, options)
        elif value.keys() >= _EXPORT_LOG or value.keys() >= _EXPORT_MANIFEST:
            is_export = True
        else:
            keys = tuple(value)
            if keys not in positions:
                positions[keys] = columns.locate(keys, options)
            table.append(rows.Row(place, rows.pick(list(value.values()), positions[keys])))

    if not is_export:
        if not table:
            raise InputError("the file holds no notes")
        if not positions:
            raise InputError(f"{table[0].place}: {table[0].error}")
        found = {field for one in positions.values() for field in one}
        if "status" in found and "text" not in found and "text" not in options.columns:
            notes = list(rows.notes(table, options))
            if all(note.state == "retracted" for note in notes):
                yield from notes
                return
        if missing := columns.absent(found, options):
            raise columns.NoHeaderError(missing)
    if table:
        yield from rows.notes(table, options)


def placed_values(text: str) -> Iterator[tuple[str, object]]:
    """Each value with its place, or the error that stands where a value should."""
    lines = text.split("\n" if "\n" in text.strip() else "\r")
    filled = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
    # In an indented document no line at the margin is a whole object.
    if len(filled) > 1 and _has_object_lines(filled):
        for number, line in filled:
            try:
                values = _documents(line, number)
            except InputError as error:
                values = [error]
            for value in values:
                yield f"line {number}", value
        return
    documents = _documents(text, 1)
    items = [item for document in documents for item in _items(document)]
    if len(filled) == 1 and len(items) == 1 and items[0] is documents[0]:
        yield f"line {filled[0][0]}", items[0]
    else:
        yield from ((f"item {number}", item) for number, item in enumerate(items, 1))


def _has_object_lines(filled: list[tuple[int, str]]) -> bool:
    first, last = filled[0][1].strip(), filled[-1][1].strip()
    if first in ("{", "[") or (first[0], last[-1]) == ("[", "]") or first.endswith((":[", " [")):
        return False
    return first.endswith("}") or any(
        line.startswith("{") and line.rstrip().endswith("}") for _, line in filled[:100]
    )


def _documents(text: str, first_line: int) -> list[object]:
    """The JSON values in `text`, which may follow one another."""
    values: list[object] = []
    at = 0
    try:
        while True:
            while at < len(text) and text[at] in " \t\r\n,\ufeff\x1a\x1e":
                at += 1
            if at == len(text):
                return values
            value, end = _DECODER.raw_decode(text, at)
            if text.count("{", at, end) + text.count("[", at, end) > MAX_NESTING:
                _check_nesting(value)
            values.append(value)
            at = end
    except RecursionError:
        raise TooLargeError(_TOO_DEEP) from None
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(f"the JSON is damaged or cut off at line {line}") from None


def _check_nesting(value: object) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        level = [one for one in level if isinstance(one, dict | list)]
        if not level:
            return
        level = [
            child for one in level for child in (one.values() if isinstance(one, dict) else one)
        ]
    raise TooLargeError(_TOO_DEEP)


def _items(document: object) -> list[object]:
    """The rows of an array, or of an object that only wraps one."""
    if isinstance(document, dict) and "resourceType" not in document:
        for key in ("notes", "data", "rows", "records"):
            if isinstance(document.get(key), list) and "text" not in document:
                return list(document[key])
    return document if isinstance(document, list) else [document]
