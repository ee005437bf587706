"""Replacements in a text, kept as offsets so that a place in the note can be found again."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def replacing(
    pattern: re.Pattern[str], text: str, new: str | Callable[[re.Match[str]], str | None]
) -> list[Edit]:
    """An edit of each match's group `it`, unless `new` gives None."""
    found = ((m, new if isinstance(new, str) else new(m)) for m in pattern.finditer(text))
    return [Edit(*match.span("it"), word) for match, word in found if word is not None]


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """Of two that overlap, the earlier stays."""
    kept: list[Edit] = []
    for edit in sorted(edits):
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
    return kept


def edited(text: str, edits: Sequence[Edit]) -> str:
    resumed = [0, *(edit.end for edit in edits)]
    pieces = (text[at : edit.start] + edit.text for at, edit in zip(resumed, edits, strict=False))
    return "".join(pieces) + text[resumed[-1] :]


def moved(places: Sequence[int], edits: Sequence[Edit]) -> list[int]:
    """Where each place, which is outside every edit, lies in the edited text."""
    growth = np.cumsum([0, *(len(edit.text) - edit.end + edit.start for edit in edits)])
    before = np.searchsorted([edit.end for edit in edits], places, side="right")
    return [place + int(growth[count]) for place, count in zip(places, before, strict=True)]
