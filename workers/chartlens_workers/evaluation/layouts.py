"""Tells which layout labelled files have, and reads them into items."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from chartlens.errors import InputError
from chartlens.intake.files import listed_files, read_paths, start_of
from chartlens.intake.jsonfile import placed_values
from chartlens.intake.records import ReadOptions
from chartlens.intake.text import decode
from chartlens.messages import validated
from chartlens.policy.loading import DEFAULT_POLICY

from . import benchmarks, corpora
from .corpora import within
from .items import Item, note_items

_START_BYTES = 100_000
_FLAGS = re.IGNORECASE | re.MULTILINE


@dataclass(frozen=True)
class Layout:
    name: str
    policy: str  # the shipped one that fits it
    mark: str  # a pattern that only this layout's files have near their start
    reader: type[benchmarks.Record] | Callable[[Sequence[Path]], Iterable[Item]]


def _key(name: str) -> str:
    return rf'"{name}"\s*:'


def _columns(*names: str) -> str:
    """A header line that has these columns, in any order."""
    cells = "".join(rf'(?=(.*[,;\t])?[ "]*{name}[ "]*([,;\t]|\r?$))' for name in names)
    return rf"^{cells}"


_HALLU = _columns("knowledge", "ground.truth")
_TRUTHFUL = _columns("correct.answers")
_HEADER = re.compile(f"{_HALLU}|{_TRUTHFUL}", _FLAGS)

LAYOUTS = (
    Layout("PubMedQA", "pubmedqa", _key("final_decision"), benchmarks.PubMedQa),
    Layout("MedQA", "multiple-choice", _key("answer_idx"), benchmarks.MedQa),
    Layout("MedHallu", "open-questions", _HALLU, benchmarks.MedHallu),
    Layout("TruthfulQA", "open-questions", _TRUTHFUL, benchmarks.TruthfulQa),
    Layout(
        "TruthfulQA targets", "open-questions", _key("mc2_targets"), benchmarks.TruthfulQaTargets
    ),
    Layout(
        "trial criteria", "trial-eligibility", _key("expert_eligibility"), benchmarks.TrialCriterion
    ),
    Layout("social history", "drug-use", _key("drug") + r"\s*\[", benchmarks.SocialHistory),
    Layout("brat social history", "drug-use", r"\A\s*T\d+\t\w+ \d+ \d+", corpora.brat),
    Layout("i2b2 2008", DEFAULT_POLICY, r"<diseaseset|<docs>\s*<doc\b", corpora.i2b2),
    Layout("n2c2 2018", "trial-eligibility", r"<PatientMatching", corpora.n2c2),
)


@dataclass(frozen=True)
class Data:
    layout: str
    policy: str
    items: list[Item]


def read_labelled(paths: Sequence[Path]) -> Data:
    """Files in no published layout are notes with a `labels` field."""
    files = [path for path, _ in listed_files(paths)]
    marked = {path: layout for path in files if (layout := _layout_of(path))}
    if not marked:
        return Data("labelled notes", DEFAULT_POLICY, note_items(read_paths(paths, ReadOptions())))
    layout, *others = dict.fromkeys(marked.values())
    if others:
        raise InputError(f"these are {layout.name} and {others[0].name} files; give one kind")
    read = layout.reader
    if isinstance(read, type):
        if strays := [path for path in paths if path.is_file() and path not in marked]:
            raise InputError(
                f"{strays[0].name} is not in the {layout.name} layout, as the rest are"
            )
        files = list(marked)
        read = partial(_items, read)
    return Data(layout.name, layout.policy, _joined(read(files)))


def _layout_of(path: Path) -> Layout | None:
    with within(path.name), path.open("rb") as file:
        start = start_of(file.read(_START_BYTES))
    if re.search(_key("labels") + r"\s*\{", start):
        return None
    return next((one for one in LAYOUTS if re.search(one.mark, start, _FLAGS)), None)


def _items(kind: type[benchmarks.Record], files: Sequence[Path]) -> Iterator[Item]:
    for path in files:
        with within(path.name):
            records = list(_records(decode(path.read_bytes())))
        for place, record in records:
            with within(place := f"{path.name}, {place}"):
                if not isinstance(record, dict):
                    raise record if isinstance(record, InputError) else InputError("not an object")
                fields = {str(k).strip().lower().replace(" ", "_"): v for k, v in record.items()}
                yield validated(kind, fields).item(place)


def _records(text: str) -> Iterator[tuple[str, Any]]:
    if found := _HEADER.search(text[:_START_BYTES]):
        table = text[found.start() :]
        first = text.count("\n", 0, found.start()) + 2
        delimiter = max(",;\t", key=table.partition("\n")[0].count)
        header, *rows = csv.reader(io.StringIO(table, newline=""), delimiter=delimiter)
        for number, row in enumerate(rows, first):
            if not "".join(row).strip():
                continue
            if len(row) < len(header) or "".join(row[len(header) :]).strip():
                raise InputError(f"row {number} does not have one cell for each column")
            yield f"row {number}", dict(zip(header, row, strict=False))
        return
    for place, value in placed_values(text):
        if isinstance(value, dict) and all(isinstance(one, dict) for one in value.values()):
            yield from ((f"item {n}", one) for n, one in enumerate(value.values(), 1))  # by id
        else:
            yield place, value


def _joined(items: Iterable[Item]) -> list[Item]:
    """A patient's note that comes once for each question is read once for them all."""
    found: dict[object, Item] = {}
    for item in items:
        key = (item.patient, item.text) if item.patient else object()
        first = found.get(key)
        found[key] = replace(first, labels=[*first.labels, *item.labels]) if first else item
    if not found:
        raise InputError("the files hold no labelled items")
    return list(found.values())
