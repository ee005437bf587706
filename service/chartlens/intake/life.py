"""A note's life: what is screened, and which version stands, whatever the order of arrival."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args
from uuid import UUID

from .records import Note, State

Withdrawal = Literal["replaced", "retracted"]

REASONS = {
    "empty": "the note has no text",
    "preliminary": "the note is preliminary",
    "retracted": "the note was retracted (entered in error or cancelled)",
    "superseded": "the note is superseded; set admit.superseded in the policy to screen it",
    "restricted": "the note is restricted; set admit.restricted in the policy to screen it",
    "replaced": "the note was replaced by a later version",
    "duplicate": "the batch already holds this note: it is a duplicate",
    "erased": "the patient was erased; `chartlens patients readmit` lets new notes in",
    "cancelled": "the batch was cancelled",
    "expired": "the batch expired before it was complete",
    "unreadable": "the note could not be read",
    "conflict": "the batch already holds a different note with this note_id; make the ids unique",
    "crashed": "screening failed on every attempt; see the worker's log",
    "model": "the model could not read the note",
}


@dataclass(frozen=True)
class Version:
    id: UUID
    patient: UUID
    state: State
    updated: datetime | None
    arrived: tuple[datetime, int]


def unordered(version: Note | Version) -> bool:
    """Nothing but its arrival says whether it comes before or after another version."""
    return version.state == "final" and version.updated is None


def skip_reason(note: Note, refusal: str | None) -> str | None:
    """`refusal` is the policy's."""
    if note.state in {"retracted", "preliminary"}:
        return note.state
    return refusal or (None if note.text.strip() else "empty")


def is_version(note: Note) -> bool:
    """A draft, or a notification with no text, takes no earlier version's place."""
    if note.error or note.state == "preliminary":
        return False
    return note.state in {"retracted", "superseded"} or bool(note.text.strip())


def replaces_others(note: Note) -> bool:
    return not note.error and note.state not in {"preliminary", "retracted"}


def withdrawals(versions: Sequence[Version], replaced: bool) -> dict[UUID, Withdrawal | None]:
    """For all versions of one note, why each no longer stands. At most one does."""
    live = [version for version in versions if version.state != "retracted"]
    outcome: dict[UUID, Withdrawal | None] = {
        version.id: "retracted" if version.state == "retracted" else "replaced"
        for version in versions
    }
    if live:
        timed = all(version.updated for version in live)
        latest = max(live, key=lambda v: (timed and v.updated, _rank(v), v.arrived))
        if any(v.state == "retracted" and _retracts(v, latest, live) for v in versions):
            return dict.fromkeys(outcome, "retracted")
        if not replaced:
            outcome[latest.id] = None
    return outcome


def _rank(version: Version) -> int:
    return get_args(State).index(version.state)


def _retracts(retraction: Version, latest: Version, live: Sequence[Version]) -> bool:
    """A retraction is final, unless it cleared the wrong chart and the note was refiled."""
    if retraction.patient == latest.patient:
        return True
    if retraction.updated and latest.updated:
        return retraction.updated > latest.updated
    return all(version.patient != retraction.patient for version in live)
