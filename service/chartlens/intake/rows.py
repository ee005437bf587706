"""Rows of any table become notes here, so CSV, xlsx, Parquet and JSON Lines agree."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

from chartlens.errors import InputError
from chartlens.intake import bodies, codes, dates, identity
from chartlens.intake.records import Note, ReadOptions, State
from chartlens.intake.text import decode

_NULLS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "(null)", "none", "\\n"})
_NULL_TEXTS = frozenset({"NA", "N/A", "#N/A", "NaN", "NULL", "null", "\\N"})  # "None" is a finding
_FALSE = frozenset({"", "0", "false", "f", "no", "n", "normal", "u", "l", "m", "unrestricted"})
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
_STATUS_WORDS: dict[State, str] = {
    "final": "final finalized finalised signed current active complete completed ok verified "
    "authenticated authverified cosigned attested addendum addended appended published",
    "amended": "amended corrected revised modified edited",
    "preliminary": "preliminary prelim draft unsigned incomplete inprogress pending pended partial",
    "superseded": "superseded replaced obsolete",
    "retracted": "retracted enteredinerror inerror erroneous cancelled canceled deleted void "
    "voided withdrawn",
}
_STATES = {word: state for state, words in _STATUS_WORDS.items() for word in words.split()}
_USUAL_WIDTHS = frozenset({250, 254, 255, 256, 500, 512, 1000, 1024})


class Row(NamedTuple):
    place: str
    cells: Mapping[str, object]  # by field, as `columns.locate` names them
    error: str | None = None


def pick(cells: Sequence[object], positions: Mapping[str, int]) -> dict[str, object]:
    return {field: cells[at] if at < len(cells) else None for field, at in positions.items()}


def notes(rows: Sequence[Row], options: ReadOptions) -> Iterator[Note]:
    if not rows:
        raise InputError("the table has a header and no notes")
    order = options.date_order or dates.order_shown(
        row.cells.get(field)
        for row in rows
        if not row.error
        for field in ("date", "birth_date", "updated")
    )
    if any("line" in row.cells for row in rows):
        rows = _joined(rows)
    for row in rows:
        yield _note(row, options, order)


def _note(row: Row, options: ReadOptions, order: dates.Order | None) -> Note:
    cells = {field: scalar(value) for field, value in row.cells.items() if field != "text"}
    note_id = identity.note_id(options, cells.get("note_id", ""))
    patient = identity.patient_id(options, cells.get("patient_id", ""))
    known = Note(row.place, note_id, patient)
    if row.error:
        return replace(known, error=row.error)
    try:
        if is_rounded(note_id.id) or is_rounded(patient.id):
            raise InputError("a spreadsheet has rounded an id; export the column as text")
        state = _state(cells)
        if state == "retracted":
            with suppress(InputError):
                known = replace(known, updated=dates.moment(cells.get("updated"), "updated", order))
            return replace(known, state=state)
        if "text" not in row.cells:
            raise InputError("the text is missing")
        earlier = cells.get("replaces")
        return Note(
            row.place,
            note_id,
            patient,
            text=bodies.from_string(_text(row.cells["text"])),
            date=dates.day(cells.get("date"), "date", order),
            sex=codes.sex(cells.get("sex", "")),
            birth_date=dates.day(cells.get("birth_date"), "birth_date", order),
            state=state,
            updated=dates.moment(cells.get("updated"), "updated", order),
            replaces=(identity.note_id(options, earlier),) if earlier else (),
            restricted=cells.get("restricted", "").lower() not in _FALSE,
            labels=_labels(row.cells.get("labels")),
            weights=_weights(row.cells.get("weights")),
        )
    except InputError as error:
        return replace(known, error=str(error))


def is_rounded(number: str) -> bool:
    return bool(_ROUNDED.fullmatch(number))


def scalar(value: object) -> str:
    """A cell as a person would type it; empty for the usual spellings of "no value"."""
    if value is None or isinstance(value, dict | list):
        return ""
    if isinstance(value, float) and abs(value) >= 2**53:
        return f"{value:E}"  # its last digits are lost
    if isinstance(value, float | Decimal) and value == value and value % 1 == 0:
        value = int(value)
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    if text.startswith('="') and text.endswith('"'):  # how exports make Excel keep leading zeros
        text = text[2:-1]
    return "" if text.lower() in _NULLS else text


def _text(value: object) -> str:
    if isinstance(value, dict | list | bool):
        raise InputError("the text is not a string")
    if isinstance(value, bytes):
        return decode(value)
    if not isinstance(value, str):
        return scalar(value)
    return "" if len(value) < 9 and value.strip() in _NULL_TEXTS else value


def _state(cells: Mapping[str, str]) -> State:
    if cells.get("is_error", "").lower() not in _FALSE:
        return "retracted"
    word = re.sub(r"[\W_]+", "", cells.get("status", "")).lower() or "final"
    if word not in _STATES:
        raise InputError(
            f"the status is not a word for {', '.join(_STATUS_WORDS)}; "
            "if the column means something else, leave it out with --column status="
        )
    return _STATES[word]


def _weights(value: object) -> dict[str, float]:
    with suppress(ValueError, InputError):
        weights = {question: float(text) for question, text in _labels(value).items()}
        if all(0 < weight < 1e12 for weight in weights.values()):
            return weights
    raise InputError("label_weights is not a JSON object of positive numbers")


def _labels(value: object) -> dict[str, str]:
    if not isinstance(value, dict | list) and not scalar(value):
        return {}
    with suppress(ValueError, TypeError, RecursionError):
        pairs = json.loads(value) if isinstance(value, str) else value
        return {
            str(question): ("no", "yes")[label] if isinstance(label, bool) else text.lower()
            for question, label in dict(pairs).items()  # type: ignore[arg-type]
            if label is not None and (text := str(label).strip())
        }
    raise InputError('labels is not a JSON object such as {"diabetes": "yes"}')


def _joined(rows: Sequence[Row]) -> list[Row]:
    """One row per note, from a table that splits notes over numbered rows."""
    groups: dict[str | int, list[Row]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(scalar(row.cells.get("note_id")) or index, []).append(row)
    lengths = [len(text) for row in rows if isinstance(text := row.cells.get("text"), str)]
    longest = max(lengths, default=0)
    is_width = (
        longest >= 1900 or longest in _USUAL_WIDTHS or (longest > 60 and lengths.count(longest) > 2)
    )
    joined = []
    for group in groups.values():
        try:
            joined.append(_join(group, longest if is_width else None))
        except InputError as error:
            joined.append(group[0]._replace(error=str(error)))
    return joined


def _join(group: list[Row], width: int | None) -> Row:
    if broken := next((row for row in group if row.error), None):
        return broken
    if len({scalar(row.cells.get("patient_id")) for row in group} - {""}) > 1:
        raise InputError("the rows of this note name different patients")
    cells: dict[str, object] = {}
    pieces: dict[int, str] = {}
    for row in group:
        if _state({field: scalar(value) for field, value in row.cells.items()}) == "retracted":
            return row
        number = scalar(row.cells.get("line")) or "1"
        if not (number.isdecimal() and len(number) < 10):
            raise InputError("line is not a whole number; leave it out with --column line=")
        piece = _text(row.cells.get("text"))
        if pieces.setdefault(int(number), piece) != piece:
            raise InputError("two rows of this note have the same line number and different text")
        cells |= {field: value for field, value in row.cells.items() if scalar(value)}
    if min(pieces) > 1 or max(pieces) - min(pieces) + 1 != len(pieces):
        raise InputError("a numbered row of this note is missing; send all its rows in one file")

    ordered = [pieces[number] for number in sorted(pieces)]
    is_rtf = ordered[0].lstrip().startswith("{\\rtf")
    parts = ordered[:1]
    for before, piece in pairwise(ordered):
        # A piece that fills the column was cut, perhaps inside a word. A shorter one is a line.
        runs_on = is_rtf or len(before) == width or before[-1:].isspace() or piece[:1].isspace()
        parts.append(piece if runs_on else "\n" + piece)
    return Row(group[0].place, cells | {"text": "".join(parts)})
