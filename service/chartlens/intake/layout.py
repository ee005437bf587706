"""Lays out HTML and C-CDA narrative as lines of text.

A table row stays on one line, with its column headings. Drawing the grid instead would interleave
wrapped cells, and part a "No" from the finding that it denies.
"""

import re
from collections.abc import Callable, Iterator

from lxml.etree import _Element as Element

from chartlens.errors import TooLargeError
from chartlens.intake.limits import MAX_NESTING, MAX_NOTE_CHARS

_BLOCKS = frozenset(
    {"address", "article", "aside", "blockquote", "caption", "center", "dd", "div", "dl", "dt"}
    | {"fieldset", "footer", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "legend", "list"}
    | {"main", "ol", "p", "paragraph", "pre", "section", "table", "title", "tr", "ul"}
)
_PADDED = frozenset({"td", "th", "footnote", "option", "textarea", "label"})
_EDGE = "\x1f"  # where a block starts or ends; white space, so that strip() takes it
_PRE = re.compile(r"white-space\s*:\s*pre")
_MAX_SPAN = 50


def name(element: Element) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


class Layout:
    def __init__(self, is_left_out: Callable[[Element], bool], keep_lines: bool = False) -> None:
        self.is_left_out, self.keep_lines = is_left_out, keep_lines

    def text(self, root: Element) -> str:
        flow = self._flow(root, 0, self.keep_lines)
        lines = (" ".join(line.split()) for line in _broken(flow).split("\n"))
        return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()

    def _flow(self, element: Element, depth: int, keep_lines: bool) -> str:
        if depth > MAX_NESTING:
            raise TooLargeError(f"the markup is nested more than {MAX_NESTING} deep")
        tag = name(element)
        if not tag or self.is_left_out(element):
            return ""
        if tag == "br":
            return "\n"
        if tag == "input":
            return _control(element)
        if tag == "table" and (rows := self._rows(element)):
            return _EDGE + _EDGE.join(self._grid(rows, depth)) + _EDGE
        keep_lines = keep_lines or tag == "pre" or bool(_PRE.search(element.get("style", "")))
        parts = [_spaced(element.text, keep_lines)]
        for child in element:
            parts += self._flow(child, depth + 1, keep_lines), _spaced(child.tail, keep_lines)
        inner = "".join(parts)
        if tag in ("li", "item"):
            inner = inner.strip()
            return f"{_EDGE}- {inner}{_EDGE}" if inner else ""
        if tag == "sup" and inner[:1].isdigit():
            return "^" + inner
        if tag in _BLOCKS:
            return _EDGE + inner + _EDGE
        return f" {inner} " if tag in _PADDED else inner

    def _rows(self, parent: Element) -> list[Element] | None:
        """A table's caption and rows; None if it has text outside cells, which a grid loses."""
        rows = []
        for child in parent:
            tag = name(child)
            if tag in ("", "col", "colgroup") or self.is_left_out(child):
                continue
            if tag in ("thead", "tbody", "tfoot") and (inner := self._rows(child)) is not None:
                rows += inner
            elif tag == "caption" or (tag == "tr" and not _has_own_text(child)):
                rows.append(child)
            else:
                return None
        return None if _has_own_text(parent) else rows

    def _grid(self, rows: list[Element], depth: int) -> Iterator[str]:
        headings: list[str] = []
        unused = False  # headings that label no row may be findings themselves
        above: dict[int, tuple[str, int]] = {}
        size = 0
        for row in rows:
            cells = [row] if name(row) == "caption" else [cell for cell in row if name(cell)]
            texts = self._spread(cells, above, depth)
            size += sum(map(len, texts)) + sum(map(len, headings))
            if size > 2 * MAX_NOTE_CHARS:
                raise TooLargeError(f"the text is longer than {MAX_NOTE_CHARS:,} characters")
            flat = [" ".join(text.split()) for text in texts]
            if not any(flat):
                continue
            fits = len(flat) == len(headings)
            if _is_heading(cells):
                if unused and fits and len(set(headings)) < len(headings):  # a second tier
                    pairs = zip(headings, flat, strict=True)
                    flat = [" ".join(dict.fromkeys(pair)).strip() for pair in pairs]
                elif unused:
                    yield " | ".join(headings)
                headings, unused = flat, True
            elif len(cells) == 1 and len(set(texts)) == 1:
                yield texts[0]
            elif fits:
                pairs = zip(headings, flat, strict=True)
                yield " | ".join(f"{a.rstrip(':')}: {b}" if a else b for a, b in pairs if b)
                unused = False
            else:
                if unused:
                    yield " | ".join(headings)
                yield " | ".join(flat)
                unused = False
        if unused:
            yield " | ".join(headings)

    def _spread(
        self, cells: list[Element], above: dict[int, tuple[str, int]], depth: int
    ) -> list[str]:
        """A row's texts by column. A spanning cell is repeated in each place that it covers."""
        by_column = {column: text for column, (text, _) in above.items()}
        for column, (text, left) in list(above.items()):
            if left == 1:
                del above[column]
            else:
                above[column] = text, left - 1
        column = 0
        for cell in cells:
            text = self._flow(cell, depth + 2, False)
            for _ in range(_span(cell, "colspan")):
                while column in by_column:
                    column += 1
                by_column[column] = text
                if (down := _span(cell, "rowspan")) > 1:
                    above[column] = text, down - 1
        return [by_column.get(column, "") for column in range(max(by_column, default=-1) + 1)]


def _spaced(text: str | None, keep_lines: bool) -> str:
    return (text or "") if keep_lines else (text or "").replace("\n", " ")


def _broken(flow: str) -> str:
    first, *blocks = flow.split(_EDGE)
    return "\n".join(block.strip() for block in (first, *blocks) if block.strip())


def _control(element: Element) -> str:
    kind = element.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return " [ ] " if element.get("checked") is None else " [x] "
    return f" {element.get('value', '')} " if kind in ("text", "number", "date") else ""


def _span(cell: Element, attribute: str) -> int:
    value = cell.get(attribute, "").strip()[:4]
    return min(max(int(value), 1), _MAX_SPAN) if value.isdecimal() else 1


def _is_heading(cells: list[Element]) -> bool:
    """A row of heading cells, of which the corner may be an empty plain one."""
    if len(cells) < 2 or any(name(cell) != "th" for cell in cells[1:]):
        return False
    return name(cells[0]) == "th" or not "".join(cells[0].itertext()).strip()


def _has_own_text(element: Element) -> bool:
    return any(text and not text.isspace() for text in (element.text, *(c.tail for c in element)))
