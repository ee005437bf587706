"""A note's sentences, and which of them a question's words attended to."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Span = tuple[int, int]

RUNNER_UP = 0.6  # of the best sentence's score; below it, a sentence is not cited

# A line that starts in lower case continues a wrapped sentence.
_BREAK = re.compile(r"(?<=[.!?])[ \t]+(?=[A-Z0-9\"(\[])|\n(?![ \t]*[a-z])")
_NO_END = re.compile(r"(?:\b(?:Mrs?|Ms|Dr|St|vs|[A-Za-z]\.[A-Za-z])|^\s*\d+)\.$")


def sentences(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Those of text[start:end], without the space around them."""
    end = len(text) if end is None else end
    edges = [start]
    for gap in _BREAK.finditer(text, start, end):
        if gap[0] == "\n" or not _NO_END.search(
            text[max(edges[-1], gap.start() - 9) : gap.start()]
        ):
            edges.append(gap.end())
    spans = []
    for first, last in zip(edges, [*edges[1:], end], strict=True):
        if words := (piece := text[first:last]).strip():
            first += len(piece) - len(piece.lstrip())
            spans.append((first, first + len(words)))
    return spans


def cited(attention: NDArray[np.floating], edges: Sequence[int], most: int) -> tuple[int, ...]:
    """Sentence numbers, best first. Sentence i has the tokens from edges[i] to edges[i + 1].
    A plain sum would favour long sentences, and a mean short ones."""
    sums = np.diff(np.concatenate([[0], np.cumsum(attention)])[list(edges)])
    scores = sums / np.sqrt(np.maximum(np.diff(edges), 1))
    best = np.argsort(-scores, kind="stable")[:most]
    return tuple(int(at) for at in best if scores[at] >= RUNNER_UP * scores[best[0]])
