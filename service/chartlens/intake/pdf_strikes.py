"""A PDF has no struck-through style, only a line that happens to cross some characters."""

from collections.abc import Iterator, Sequence
from ctypes import c_float
from typing import Any

import numpy as np
from pypdf import PageObject
from pypdfium2 import PdfMatrix, PdfPage, PdfTextPage, raw

Box = tuple[float, float, float, float]  # left, bottom, right, top, in points

THICKEST = 2.5
BAND = (0.3, 0.7)  # of a character's full height; an underline lies near 0.1
LEAST_COVERED = 0.5  # a line that mostly crosses no text belongs to the page's ruling


def standing_text(characters: PdfTextPage, lines: Sequence[Box]) -> str:
    text: str = characters.get_text_range()
    if lines and text:
        indices = range(characters.count_chars())
        struck = _crossed(characters, indices, lines)
        if struck.any():
            found = (chr(raw.FPDFText_GetUnicode(characters, at)) for at in indices)
            pairs = zip(found, struck, strict=True)
            text = "".join(character for character, gone in pairs if not gone)
    # PDFium marks a hyphen at the end of a line in either of these ways.
    return text.replace("\ufffe", "-").replace("\x02", "-").replace("\r\n", "\n").strip()


def drawn_lines(page: PdfPage) -> Iterator[Box]:
    for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH]):
        matrix, outer = path.get_matrix(), path.container
        while outer:
            matrix = matrix.multiply(outer.get_matrix())
            outer = outer.container
        for points in _subpaths(path, matrix):
            left, bottom, right, top = box = _bounds(points)
            if min(right - left, top - bottom) <= THICKEST < max(right - left, top - bottom):
                yield box


def marked_lines(page: PageObject) -> Iterator[Box]:
    """The boxes of a reviewer's strike-out marks, whose middle is the line."""
    for reference in page.annotations or ():
        mark = reference.get_object()
        if isinstance(mark, dict) and mark.get("/Subtype") == "/StrikeOut":
            corners = mark["/QuadPoints"] if mark.get("/QuadPoints") else mark["/Rect"]
            points = np.array(corners, dtype=float).reshape(-1, 2)
            yield from (_bounds(points[at : at + 4]) for at in range(0, len(points), 4))


def _crossed(characters: PdfTextPage, indices: range, lines: Sequence[Box]) -> Any:
    boxes = np.array([characters.get_charbox(at, loose=True) for at in indices])
    angles = np.array([raw.FPDFText_GetCharAngle(characters, at) for at in indices])
    low, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    middle = low + size / 2
    direction = np.abs(np.sin(angles)).round()
    struck = np.zeros(len(boxes), dtype=bool)
    for line in lines:
        start, end = np.reshape(line, (2, 2))
        along = int((end - start).argmax())
        across = 1 - along
        height = (start + end)[across] / 2 - low[:, across]
        crossed = (
            (direction == along)
            & (start[along] <= middle[:, along])
            & (middle[:, along] <= end[along])
            & (BAND[0] * size[:, across] < height)
            & (height < BAND[1] * size[:, across])
        )
        if size[crossed, along].sum() >= LEAST_COVERED * (end - start)[along]:
            struck |= crossed
    return struck


def _subpaths(path: Any, matrix: PdfMatrix) -> list[list[tuple[float, float]]]:
    subpaths: list[list[tuple[float, float]]] = []
    x, y = c_float(), c_float()
    for at in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, at)
        if not subpaths or raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_MOVETO:
            subpaths.append([])
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        subpaths[-1].append(matrix.on_point(x.value, y.value))
    return subpaths


def _bounds(points: Any) -> Box:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
