"""How identifiers are named, and which are safe to merge patients on. A merge cannot be undone."""

import re
from collections.abc import Iterable, Sequence

from chartlens.intake.records import NoteId, PatientId, ReadOptions

RECORD_NUMBER_TYPES = frozenset({"MR", "MRN"})  # HL7 table 0203, and its usual misspelling

# Numbers that relatives share, that clerks make up, or that name a visit and not a person.
_UNSAFE_TYPES = frozenset({"SS", "SSN", "DL", "PPN", "AN", "VN", "MA", "MC", "MB", "SN", "TAX"})
_UNSAFE_AUTHORITY = re.compile(
    r"2\.16\.840\.1\.113883\.4\.(1|2|3|6|330|572|927)(\.\d+)*"
    r"|http://hl7\.org/fhir/sid/(us-|passport).*|ssn?|(us)?ssa",
    re.IGNORECASE,
)
_NOBODY = re.compile(r"[0\W]*|x+|n/?a|ni|unk(nown)?|null|none|temp|tbd|pending", re.IGNORECASE)
_MADE_UP = re.compile(r"9{4}[9\W]*|(\d)\1{6,}|123456789")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def namespace(name: str) -> str:
    """One spelling for an OID or UUID, whether HL7 v2, C-CDA or FHIR wrote it."""
    bare = re.sub(r"(?i)^urn:(oid|uuid):", "", name.strip())
    return bare.lower() if _UUID.fullmatch(bare) else bare


def note_id(options: ReadOptions, value: str, *source: str) -> NoteId:
    return NoteId("/".join(part for part in (options.source, *source) if part), value)


def addendum_id(parent: NoteId, mark: str) -> NoteId:
    """For an addendum that came under its parent's number, and must not overwrite it."""
    return NoteId(parent.source, f"{parent.id}+addendum-{mark}")


def patient_id(options: ReadOptions, value: str, authority: str = "") -> PatientId:
    return PatientId(namespace(authority or options.authority), value)


def identifies(patient: PatientId, kind: str = "") -> bool:
    """Whether a number of this kind is one person's and nobody else's."""
    return not (
        kind.upper() in _UNSAFE_TYPES
        or _UNSAFE_AUTHORITY.fullmatch(patient.authority)
        or _NOBODY.fullmatch(patient.id.strip())
        or _MADE_UP.fullmatch(patient.id.strip())
    )


def record_numbers(typed: Iterable[tuple[PatientId, str]]) -> tuple[PatientId, ...]:
    """Those (identifier, kind) pairs that are medical record numbers with a named authority."""
    return tuple(
        patient
        for patient, kind in typed
        if kind.upper() in RECORD_NUMBER_TYPES and patient.authority and identifies(patient)
    )


def choose(
    typed: Sequence[tuple[PatientId, str]],
) -> tuple[PatientId | None, tuple[PatientId, ...]]:
    """The identifier that names a note's patient, and its aliases.

    A number that is unsafe to merge on is used only when there is no other, and gets no aliases.
    """
    if numbers := record_numbers(typed):
        return numbers[0], numbers[1:]
    usable = [pair for pair in typed if not _NOBODY.fullmatch(pair[0].id.strip())]
    usable.sort(key=lambda pair: not identifies(*pair))
    return (usable[0][0] if usable else None), ()
