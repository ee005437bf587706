"""The way in: tells a file's format from its content and hands it to that format's reader."""

import gzip
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from chartlens.errors import InputError, TooLargeError
from chartlens.intake import bodies, delimited, hl7, jsonfile, loose
from chartlens.intake.attachments import resolve
from chartlens.intake.checks import checked, clean, storable
from chartlens.intake.limits import (
    MAX_EXPANDED_BYTES,
    MAX_LOCAL_EXPANDED_BYTES,
    MAX_PART_BYTES,
    check_expanded,
)
from chartlens.intake.records import Binary, Note, Patient, ReadOptions, Record
from chartlens.intake.text import decode

_START_BYTES = 200_000
# The last two branches are JSON Lines whose first line is damaged.
_JSON = re.compile(r'[\s\x1e]*+(\{\s*["}]|\[\s*[{\[\]]|[^\r\n,;\t|]*+[\r\n]++\{"|\{.*+\n\{")')
_HL7 = re.compile(r"\s*(MSH|FHS|BHS)[^\w\s]{4}")
_XML = re.compile(r"\s*<[?!A-Za-z]")
_BARE_BODY = re.compile(r"\s*(%PDF-|\{\\rtf|<!doctype html|<html)", re.IGNORECASE)
_LOOSE_NOTES = {
    ".txt": "text/plain",
    ".htm": "text/html",
    ".html": "text/html",
    ".xhtml": "text/html",
    ".rtf": "text/rtf",
    ".pdf": "application/pdf",
}
_ABOUT_THE_FOLDER = frozenset({"readme", "license", "licence", "source", "thumbs", "desktop"})


def read_bytes(data: bytes, options: ReadOptions) -> Iterator[Record]:
    """One file as the API receives it. A fault of the whole file is raised before any record."""
    if len(data) > MAX_PART_BYTES:
        raise TooLargeError(
            f"the part is larger than {MAX_PART_BYTES // 2**20} MiB; "
            "send it with `chartlens submit`, which splits it"
        )
    return iter(_records(_read(data, options, MAX_EXPANDED_BYTES)))


def read_paths(paths: Sequence[Path], options: ReadOptions) -> Iterator[Note | Patient]:
    """Files and folders. Notes that wait for an attachment, and unreadable files, come last."""
    binaries: dict[str, Binary] = {}
    waiting: list[Note] = []
    failures: list[tuple[str, InputError]] = []
    found_any = False
    for path, folder in listed_files(paths):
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


def listed_files(paths: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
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
    media_type = _LOOSE_NOTES.get(path.suffix.lower())
    if media_type is None or (media_type == "text/plain" and _is_export(data, options)):
        return _records(_read(data, options, MAX_LOCAL_EXPANDED_BYTES))
    return _records(loose.read(data, media_type, Path(name), folder, options))


def _is_export(data: bytes, options: ReadOptions) -> bool:
    """Whether a .txt file holds many notes, as database clients and interface engines write."""
    start = start_of(data)
    if _HL7.match(start) or _JSON.match(start) or bodies.is_cda(start):
        return True
    return delimited.has_header(start, options)


def _records(source: Iterator[Record]) -> list[Record]:
    records: list[Record] = []
    try:
        for record in source:
            if isinstance(record, Note):
                records.append(checked(record))
            elif isinstance(record, Binary):
                records.append(replace(record, key=clean(record.key), text=clean(record.text)))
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
    start = start_of(data)
    if data.startswith(b"PK\x03\x04"):
        from chartlens.intake import xlsx

        yield from _bounded(xlsx.read(data, options, max_expanded), max_expanded)
    elif data.startswith(b"PAR1"):
        from chartlens.intake import parquet

        yield from parquet.read(data, options, max_expanded)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("this is an old or password-protected Office file; save it as xlsx or CSV")
    elif _BARE_BODY.match(start):
        raise InputError(
            "a PDF, RTF or HTML file names no note or patient; name it .pdf, .rtf or .html and "
            "use the command line, or send it as a FHIR attachment"
        )
    elif _HL7.match(start):
        yield from hl7.read(data, options)
    elif _XML.match(start):
        from chartlens.intake import ccda

        yield from ccda.read(data, options)
    elif not start.strip() and len(data) <= _START_BYTES:
        raise InputError("the file is empty")
    elif _JSON.match(start):
        yield from jsonfile.read(decode(data), options)
    else:
        yield from delimited.read(decode(data), options)


def start_of(data: bytes) -> str:
    """The ASCII characters at the start of a file, which are enough to tell its format."""
    return data[:_START_BYTES].replace(b"\0", b"").decode("ascii", "ignore")


def _bounded(notes: Iterator[Note], limit: int) -> Iterator[Note]:
    """A workbook stores a repeated text once, so its notes can outgrow its unpacked size."""
    size = 0
    for note in notes:
        size += len(note.text)
        check_expanded(size, limit)
        yield note


def _gunzip(data: bytes, limit: int) -> bytes:
    unpacked = io.BytesIO()
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        while block := stream.read(2**20):
            check_expanded(unpacked.tell() + len(block), limit)
            unpacked.write(block)
    return unpacked.getvalue()
