"""The way in: tells a file's format from its content and hands it to that format's reader."""

import gzip
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from chartlens.errors import InputError, TooLargeError
from chartlens.intake import bodies, delimited, identity, jsonfile
from chartlens.intake.attachments import resolve
from chartlens.intake.checks import checked, storable
from chartlens.intake.columns import NoHeaderError
from chartlens.intake.limits import MAX_EXPANDED_BYTES, MAX_LOCAL_EXPANDED_BYTES, MAX_PART_BYTES
from chartlens.intake.records import Binary, Note, Patient, ReadOptions, Record
from chartlens.intake.text import decode

_JSON = re.compile(r'[\s\0\x1e]*(\{\s*["}]|\[\s*[{\[\]])|.*[\r\n]+\{".*\}\s*$', re.MULTILINE)
_ABOUT_THE_FOLDER = frozenset({"readme", "license", "licence", "source", "thumbs", "desktop"})


def read_bytes(data: bytes, options: ReadOptions) -> Iterator[Record]:
    """One file as the API receives it. A fault of the whole file is raised before any record."""
    if len(data) > MAX_PART_BYTES:
        raise TooLargeError(
            f"the part is larger than {MAX_PART_BYTES // 2**20} MiB; "
            "send it with `chartlens submit`, which splits it"
        )
    return iter(_records(data, options, MAX_EXPANDED_BYTES))


def read_paths(paths: Sequence[Path], options: ReadOptions) -> Iterator[Note | Patient]:
    """Files and folders. Notes that wait for an attachment, and unreadable files, come last."""
    binaries: dict[str, Binary] = {}
    waiting: list[Note] = []
    failures: list[tuple[str, InputError]] = []
    found_any = False
    for path, folder in _files(paths):
        name = os.fsencode(path.relative_to(folder)).decode(errors="replace")
        try:
            records = _local_records(path, name, folder, options)
        except InputError as error:
            failures.append((name, error))
            continue
        for record in records:
            if isinstance(record, Binary):
                binaries[record.key] = record
                continue
            found_any = True
            if isinstance(record, Note):
                record = replace(record, place=f"{name}, {record.place}" if record.place else name)
                if record.attachments:
                    waiting.append(record)
                    continue
            yield record
    if not found_any:
        if not failures:
            raise InputError("no notes were found; check that the export includes documents")
        name, first = failures[0]
        others = f" (and {len(failures) - 1} more could not be read)" if failures[1:] else ""
        kind = TooLargeError if isinstance(first, TooLargeError) else InputError
        raise kind(f"{name}: {first}{others}")
    yield from (resolve(note, binaries) for note in waiting)
    yield from (Note(name, error=str(error)) for name, error in failures)


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each file, with the folder that its name is relative to."""
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            yield path, path.parent
            continue
        denied: list[OSError] = []
        for parent, folders, names in os.walk(path, onerror=denied.append):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            for name in sorted(names):
                is_about = Path(name).stem.lower() in _ABOUT_THE_FOLDER and not name.endswith("csv")
                if not is_about and not name.startswith((".", "~$")):
                    yield Path(parent, name), path
        # Opening these fails in turn, which reports them.
        yield from ((Path(error.filename), path.parent) for error in denied)


def _local_records(path: Path, name: str, folder: Path, options: ReadOptions) -> list[Record]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"the file cannot be opened: {error.strerror}") from None
    # LOOSE
    return _records(data, options, MAX_LOCAL_EXPANDED_BYTES)


def _records(data: bytes, options: ReadOptions, max_expanded: int) -> list[Record]:
    records: list[Record] = []
    try:
        for record in _read(data, options, max_expanded):
            if isinstance(record, Note):
                records.append(checked(record))
            elif not isinstance(record, Patient):
                records.append(record)
            elif ids := storable(record.ids):
                records.append(replace(record, ids=ids))
    except InputError:
        raise
    except Exception as error:
        # A parser's own message may quote the file, so only its kind is passed on.
        kind = type(error).__name__
        raise InputError(f"the file is damaged or cut off ({kind}); export it again") from None
    return records


def _read(data: bytes, options: ReadOptions, max_expanded: int) -> Iterator[Record]:
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data, max_expanded)
    # BINARY
    text = decode(data)
    if not text or text.isspace():
        raise InputError("the file is empty")
    if _JSON.match(text, 0, 100_000):
        return jsonfile.read(text, options)
    return delimited.read(text, options)


def _gunzip(data: bytes, limit: int) -> bytes:
    unpacked = io.BytesIO()
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        while block := stream.read(2**20):
            if unpacked.tell() + len(block) > limit:
                raise TooLargeError(f"the file unpacks to more than {limit // 2**20} MiB; split it")
            unpacked.write(block)
    return unpacked.getvalue()
