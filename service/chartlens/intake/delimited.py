"""CSV and its relatives with semicolons, tabs or bars."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chartlens.errors import InputError
from chartlens.intake import columns, rows
from chartlens.intake.limits import MAX_TITLE_ROWS
from chartlens.intake.records import Note, ReadOptions

_DELIMITERS = ",;\t|"
_LINE = re.compile(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+")
_BARE_CR = re.compile(r"\r(?!\n)")
# What database clients print around their results.
_DECORATION = re.compile(r"[-+=\s]*|\(\d+ rows?( affected)?\)\s*")
_MAX_HEADER_CHARS = 50_000

csv.field_size_limit(2**31 - 1)  # a note's length is checked later, so that it fails alone


class _Parsed(NamedTuple):
    number: int
    cells: list[str]
    error: str | None = None


def read(text: str, options: ReadOptions) -> Iterator[Note]:
    lines = _lines(text.replace("\0", ""))
    return rows.notes(_Table(lines, *_header(lines, options)).rows(), options)


def has_header(start: str, options: ReadOptions) -> bool:
    """Whether this text starts as a table does, even one that lacks a column."""
    try:
        _header(_lines(start), options)
    except InputError as error:
        return not isinstance(error, columns.NoHeaderError) or error.is_table
    return True


def header_candidates(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each of the first lines, split by each delimiter that it holds."""
    for at, line in enumerate(lines[: MAX_TITLE_ROWS + 1]):
        for mark in _DELIMITERS:
            if mark in line:
                cells = csv.reader(
                    [line[:_MAX_HEADER_CHARS]], delimiter=mark, skipinitialspace=True
                )
                yield at, mark, next(cells)


def _header(lines: list[str], options: ReadOptions) -> tuple[int, str, dict[str, int]]:
    """The header's line, its delimiter, and the positions of its fields."""
    tries = list(header_candidates(lines))
    index, positions = columns.find_header((cells for _, _, cells in tries), options)
    return *tries[index][:2], positions


def _lines(text: str) -> list[str]:
    if _BARE_CR.search(text):
        return _LINE.findall(re.sub(r"(?<!\r)\r{2,9}\n", "\n", text).replace("\r\n", "\n"))
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


class _Table:
    def __init__(
        self, lines: list[str], top: int, delimiter: str, positions: Mapping[str, int]
    ) -> None:
        self.lines, self.top, self.delimiter, self.positions = lines, top, delimiter, positions
        self.padded = f"{delimiter} " in lines[top]
        self.header = self._loose(top)
        self.width = max(at for at, name in enumerate(self.header) if name.strip()) + 1
        # Each broken quote means reading some lines again. The budget keeps that linear.
        self.budget = 10 * sum(map(len, lines)) + 10_000_000

    def rows(self) -> list[rows.Row]:
        parsed = [row for row in self._parse() if row.error or self._holds_data(row.cells)]
        usual = Counter(len(row.cells) for row in parsed).most_common(1)
        found = []
        for index, (number, cells, error) in enumerate(parsed):
            following = parsed[index + 1] if index + 1 < len(parsed) else None
            if not error and self._misshapen(cells, usual[0][0], following):
                error = (
                    f"the row has {len(cells)} cells and the header {self.width}; "
                    "put quotes around text that holds delimiters or line breaks"
                )
            picked = rows.pick(cells, self.positions)
            if error:
                # From the text onwards the cells may have slipped, and hold prose.
                picked = {
                    field: value
                    for field, value in picked.items()
                    if self.positions[field] < self.positions["text"]
                }
            found.append(rows.Row(f"row {number}", picked, error))
        return found

    def _holds_data(self, cells: list[str]) -> bool:
        return cells != self.header and not all(map(_DECORATION.fullmatch, cells))

    def _misshapen(self, cells: list[str], usual: int, following: _Parsed | None) -> bool:
        if len(cells) >= self.width:
            if any(cell.strip() for cell in cells[self.width :]):
                return True
            text_is_last = self.positions["text"] == self.width - 1
            return not text_is_last and len(cells) not in (self.width, len(self.header), usual)
        if any(self.positions[field] >= len(cells) for field in columns.REQUIRED):
            return True
        # Spreadsheets leave out empty cells at the end of a row. So does a cut or broken line.
        if following is None:
            return not self.lines[-1].endswith(("\n", "\r"))
        return not self._starts_row(following.cells)

    def _parse(self) -> Iterator[_Parsed]:
        at, number = self.top + 1, self.top + 2
        while at < len(self.lines):
            cells, end = self._strict(at)
            if cells is not None:
                yield _Parsed(number, cells)
            elif literal := self._unquoted(at):
                end = at + 1
                yield _Parsed(number, literal)
            else:
                end = self._next_row(at + 1)
                error = (
                    f"a quote is stray or never closed in lines {at + 1} to {end}; check that "
                    "the file is whole, and that quotes inside text are doubled"
                )
                yield _Parsed(number, self._loose(at), error)
            at, number = end, number + 1

    def _strict(self, at: int) -> tuple[list[str] | None, int]:
        """The row that starts at this line, or None if its quotes are broken; and its end."""
        source = map(self.lines.__getitem__, range(at, len(self.lines)))
        reader = csv.reader(
            source, delimiter=self.delimiter, skipinitialspace=self.padded, strict=True
        )
        try:
            return next(reader), at + reader.line_num
        except csv.Error:
            end = at + reader.line_num
        self.budget -= sum(map(len, self.lines[at:end]))
        if self.budget < 0:
            raise InputError("too many rows have unbalanced quotes; export the table again")
        return None, end

    def _loose(self, at: int) -> list[str]:
        line = [self.lines[at]]
        return next(csv.reader(line, delimiter=self.delimiter, skipinitialspace=self.padded))

    def _unquoted(self, at: int) -> list[str] | None:
        """A line in which quotes are plain characters, as in a TSV that starts with a quotation."""
        line = self.lines[at]
        cells = line.rstrip("\r\n").split(self.delimiter)
        balanced = all(cell.count('"') % 2 == 0 for cell in cells)
        is_whole = at + 1 == len(self.lines) or self._starts_row(self._loose(at + 1))
        literal = self.delimiter in "\t|" and len(cells) == len(self.header)
        return cells if literal and balanced and is_whole else None

    def _next_row(self, start: int) -> int:
        """Skip the rest of a broken row's text, so that no sentence in it is taken for a row."""
        for at in range(start, len(self.lines)):
            if self._starts_row(self._loose(at)):
                return at
            cells, _ = self._strict(at)
            if cells and self._starts_row(cells):
                return at
        return len(self.lines)

    def _starts_row(self, cells: Sequence[str]) -> bool:
        if any(self.positions[field] >= len(cells) for field in columns.REQUIRED):
            return False
        ids = [cells[self.positions[field]] for field in ("note_id", "patient_id")]
        if self.padded and not any(character.isdigit() for character in "".join(ids)):
            return False
        return any(ids) and not any(" " in cell for cell in ids)
