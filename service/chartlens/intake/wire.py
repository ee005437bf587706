"""Records as JSON Lines: how `submit` sends any file, read on the sender's side, in even parts."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from chartlens.errors import InputError, explain

from .checks import checked, storable
from .records import Note, Patient

CONTENT_TYPE = "chartlens-records"
PART_BYTES = 4 * 2**20

NOTE = TypeAdapter(Note)
PATIENT = TypeAdapter(Patient)


def to_parts(records: Iterable[Note | Patient], size: int = PART_BYTES) -> Iterator[bytes]:
    """Labels, like every column that is not needed, stay with the sender."""
    part = bytearray()
    for record in records:
        if isinstance(record, Note):
            line = b"N" + NOTE.dump_json(
                record, exclude_defaults=True, exclude={"labels", "weights"}
            )
        else:
            line = b"P" + PATIENT.dump_json(record, exclude_defaults=True)
        if part and len(part) + len(line) >= size:
            yield bytes(part)
            part.clear()
        part += line + b"\n"
    yield bytes(part)


def from_part(part: bytes) -> Iterator[Note | Patient]:
    for number, line in enumerate(part.splitlines(), 1):
        try:
            record = (PATIENT if line[:1] == b"P" else NOTE).validate_json(line[1:])
        except ValidationError as error:
            raise InputError(f"line {number}: {explain(error.errors())}") from None
        if isinstance(record, Note):
            yield checked(replace(record, attachments=()))
        elif ids := storable(record.ids):
            yield replace(record, ids=ids)
