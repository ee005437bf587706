"""What every note must pass, whatever its format."""

import datetime as dt
from dataclasses import replace
from typing import TypeVar

from chartlens.intake.limits import MAX_ID_CHARS, MAX_NOTE_CHARS
from chartlens.intake.records import Note, NoteId, PatientId

Id = TypeVar("Id", NoteId, PatientId)


def checked(note: Note) -> Note:
    """Clean a note's strings, and set `error` if it cannot be stored. Idempotent."""
    note_id = _identifier(note.id)
    patient = _identifier(note.patient)
    replaces = [target for target in map(_identifier, note.replaces) if target]
    retracted = note.state == "retracted"
    text = "" if retracted else clean(note.text)

    error = note.error
    if note_id is None:
        error = error or "the note id is missing"
    elif patient is None and not retracted:
        error = error or "the patient id is missing"
    elif not all(map(fits, (note_id, *replaces))) or (patient and not fits(patient)):
        error = error or f"an id is longer than {MAX_ID_CHARS} characters"
    elif len(text) > MAX_NOTE_CHARS:
        error = error or f"the text is longer than {MAX_NOTE_CHARS:,} characters; split the note"

    updated = note.updated
    if updated and updated.utcoffset() is None:
        updated = updated.replace(tzinfo=dt.UTC)
    return replace(
        note,
        # An id past the limit is kept on no record: it is most often text in the wrong column.
        id=note_id if note_id and fits(note_id) else None,
        patient=patient if patient and fits(patient) else None,
        aliases=tuple(alias for alias in storable(note.aliases) if alias != patient),
        replaces=tuple(dict.fromkeys(old for old in replaces if old != note_id and fits(old))),
        text="" if error or text.isspace() else text,
        updated=updated,
        attachments=() if error or retracted else tuple(map(clean, note.attachments)),
        labels={clean(question): clean(label) for question, label in note.labels.items()},
        error=error,
    )


def storable(ids: tuple[PatientId, ...]) -> tuple[PatientId, ...]:
    """The patient ids that can be stored, cleaned, each once."""
    return tuple(dict.fromkeys(one for one in map(_identifier, ids) if one and fits(one)))


def fits(identifier: NoteId | PatientId) -> bool:
    return max(map(len, identifier)) <= MAX_ID_CHARS


def clean(text: str) -> str:
    """Text that PostgreSQL and a tokeniser accept, with one kind of line ending."""
    text = text.replace("\0", "")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text
    # Passing through UTF-16 joins surrogate pairs and marks the halves that have no partner.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _identifier(identifier: Id | None) -> Id | None:
    if identifier is None:
        return None
    namespace, value = (clean(part).strip() for part in identifier)
    return type(identifier)(namespace, value) if value else None
