"""What every reader yields. All of it is patient data, except `error` and a place inside a file."""

import datetime as dt
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Sex = Literal["female", "male", "other"]
State = Literal["preliminary", "final", "amended", "superseded", "retracted"]
Column = Literal[
    "note_id", "patient_id", "text", "date", "sex", "birth_date", "status", "line", "updated"
]


class PatientId(NamedTuple):
    authority: str  # empty when the file names none
    id: str

    def __str__(self) -> str:
        return f"{self.authority}|{self.id}" if self.authority else self.id


class NoteId(NamedTuple):
    source: str  # the namespace in which `id` is unique; empty when the file names none
    id: str


@dataclass(frozen=True, slots=True, repr=False)
class Note:
    """One version of a note, or the reason why a row that should be one could not be read."""

    place: str  # such as "row 12" or "message 3"
    id: NoteId | None = None
    patient: PatientId | None = None
    aliases: tuple[PatientId, ...] = ()  # certainly the same person as `patient`
    text: str = ""
    date: dt.date | None = None
    sex: Sex | None = None
    birth_date: dt.date | None = None
    state: State = "final"  # entered in error and cancelled are both `retracted`
    updated: dt.datetime | None = None  # aware; orders the versions of one note
    replaces: tuple[NoteId, ...] = ()
    restricted: bool = False
    attachments: tuple[str, ...] = ()  # keys of Binary records that hold the text, best first
    labels: dict[str, str] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)  # of labels in a weighted sample
    error: str | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Patient:
    """Says that these identifiers are one person, known from now on by the first."""

    ids: tuple[PatientId, ...]
    sex: Sex | None = None
    birth_date: dt.date | None = None
    renames: bool = True  # otherwise a known patient keeps the name that results show


@dataclass(frozen=True, slots=True, repr=False)
class Binary:
    """The text of an attachment that a note elsewhere in the batch may point to."""

    key: str
    text: str = ""
    error: str | None = None


Record = Note | Patient | Binary


@dataclass(frozen=True)
class ReadOptions:
    columns: dict[Column, str] = field(default_factory=dict)  # the file's name for each field
    date_order: Literal["dmy", "mdy"] | None = None
    source: str = ""  # put before every note's own source, to keep two feeds' ids apart
    authority: str = ""  # for patient ids whose file names no authority
