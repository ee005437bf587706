"""A file that is one note's body and nothing else, so that its ids must come from its name."""

from collections.abc import Iterator
from pathlib import Path

from chartlens.intake import bodies, identity
from chartlens.intake.records import Note, ReadOptions


def read(
    data: bytes, media_type: str, name: Path, folder: Path, options: ReadOptions
) -> Iterator[Note]:
    """`name` is the file's path below `folder`."""
    scope = folder.resolve().name
    own = name.with_suffix("").as_posix()
    number, marked, _ = name.stem.partition("__")
    if marked and number:
        patient = identity.patient_id(options, number)
    else:
        # 123.txt need not be patient 123, and a subfolder may be a year as well as a person.
        patient = identity.patient_id(options, own, f"file:{scope}")
    note_id = identity.note_id(options, own, f"file:{scope}")
    text, restricted = bodies.from_bytes(data, media_type)
    yield Note("", note_id, patient, text=text, restricted=restricted)
