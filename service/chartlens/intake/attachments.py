"""Notes whose text travels in another record of the batch."""

from collections.abc import Mapping
from dataclasses import replace

from chartlens.intake.checks import checked
from chartlens.intake.records import Binary, Note

NOT_FETCHED = (
    "the text is given only by a link, and links are never fetched; "
    "send the content inline, or its Binary resource in the same batch"
)


def resolve(note: Note, binaries: Mapping[str, Binary]) -> Note:
    """Take the text of the best attachment that arrived and could be read."""
    if not note.attachments:
        return checked(note)
    arrived = [binaries[key] for key in note.attachments if key in binaries]
    text = next((one.text for one in arrived if not one.error and one.text.strip()), "")
    error = next((one.error for one in arrived if one.error), None)
    if not error and len(arrived) < len(note.attachments):
        error = NOT_FETCHED
    if text or note.state == "retracted":
        error = None
    return checked(replace(note, text=text, attachments=(), error=note.error or error))
