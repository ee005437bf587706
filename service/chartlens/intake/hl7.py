"""HL7 v2: documents (MDM), reports (ORU), and what ADT says of patients."""

import codecs
import datetime as dt
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile

from chartlens.errors import InputError
from chartlens.intake import codes, dates, hl7_syntax, hl7_text, identity
from chartlens.intake.hl7_syntax import Segment
from chartlens.intake.records import Note, NoteId, Patient, PatientId, ReadOptions, Record, State
from chartlens.intake.text import decode

_Panel = tuple[Segment, Segment, list[Segment]]  # ORC, OBR, and the segments that follow

_ADDENDA = ("T05", "T06")
_EDITS = ("T07", "T08")
_REPLACEMENTS = ("T09", "T10")
_MERGES = ("A34", "A40")
_UNSIGNED = ("DI", "DO", "IN", "IP", "PA")  # TXA-17
_RESULT_STATES: dict[str, State] = {  # OBR-25
    **dict.fromkeys("XDW", "retracted"),
    **dict.fromkeys("OISAPRN", "preliminary"),
    **dict.fromkeys("CM", "amended"),
}


def read(data: bytes, options: ReadOptions) -> Iterator[Record]:
    recoded = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if recoded:
        data = decode(data).encode()
    found = False
    for number, (raw, fault) in enumerate(hl7_syntax.split(data.lstrip(b" \t")), 1):
        found = True
        place = f"message {number}"
        try:
            if not raw:
                raise InputError(fault)
            segments = hl7_syntax.segments(raw, recoded)
            if not fault and hl7_syntax.ends_inside_text(raw, segments):
                fault = "the message is cut off inside its text"
            yield from _Message(segments, place, options, fault).records()
        except InputError as error:
            yield Note(place, error=str(error))
    if not found:
        raise InputError("the HL7 batch holds no messages")


class _Message:
    def __init__(
        self, segments: list[Segment], place: str, options: ReadOptions, fault: str | None
    ) -> None:
        self.segments, self.place, self.options, self.fault = segments, place, options, fault
        self.header = header = segments[0]
        self.kind = header.get(9).upper()
        self.event = (header.get(9, 2) or self._first("EVN").get(1)).upper()
        self.facility = _authority(header.repeats(4)[0]) or _authority(header.repeats(3)[0])

    def records(self) -> Iterator[Record]:
        if self.kind == "MDM":
            yield self._document()
        elif self.kind == "ORU":
            yield from self._reports()
        elif self.fault:
            raise InputError(self.fault)
        elif self.kind == "ADT":
            yield from self._patients()
        elif self.kind != "ACK":
            raise InputError("MSH-9 is not MDM, ORU or ADT; filter other messages out of the feed")

    def _document(self) -> Note:
        txa = self._first("TXA")
        number, scope = _entity(txa, 12)
        parent_number, parent_scope = _entity(txa, 13)
        own = self._note_id(number, "MDM", scope)
        parent = self._note_id(parent_number, "MDM", parent_scope or scope)
        if self.event in _ADDENDA and number and parent_number in ("", number):
            own = identity.addendum_id(own, self.header.get(10) or self.header.get(7))
        observations = [one for one in self.segments if one.name == "OBX"]
        note = Note(
            self.place,
            own,
            state=self._document_state(txa, observations),
            replaces=(parent,) if self.event in _REPLACEMENTS else (),
            restricted=codes.restricts(txa.get(18)),
        )
        body = list(dropwhile(lambda one: one.name != "OBX", self.segments))
        written = txa.get(4) or txa.get(6) or txa.get(7) or self.header.get(7)
        changed = self._first("EVN").get(2) or self.header.get(7)
        return self._filled(note, self._first("PID"), body, written, changed)

    def _document_state(self, txa: Segment, observations: list[Segment]) -> State:
        completion = txa.get(17).upper()
        availability = txa.get(19).upper()
        if self.event == "T11" or availability == "CA" or _all_withdrawn(observations):
            return "retracted"
        if availability == "OB":
            return "superseded"
        if completion in _UNSIGNED or (availability == "UN" and not completion):
            return "preliminary"
        return "amended" if self.event in _EDITS else "final"

    def _reports(self) -> Iterator[Note]:
        """One note for each order. Panels that share an order number are one report."""
        reports: dict[tuple[str, NoteId], tuple[Segment, list[_Panel]]] = {}
        pid = orc = blank = self._first("")
        body: list[Segment] = []
        for segment in self.segments:
            if segment.name == "PID":
                pid, body = segment, []
            elif segment.name == "ORC":
                orc = segment
            elif segment.name == "OBR":
                numbers = (_entity(one, field) for field in (3, 2) for one in (segment, orc))
                number, scope = next((one for one in numbers if one[0]), (self.header.get(10), ""))
                key = (pid.raw(3), self._note_id(number, "ORU", scope))
                body = []
                reports.setdefault(key, (pid, []))[1].append((orc, segment, body))
                orc = blank
            else:
                body.append(segment)
        if not reports:
            raise InputError(self.fault or "the ORU message has no OBR segment")
        for (_, note_id), (pid, panels) in reports.items():
            yield self._report(note_id, pid, panels)

    def _report(self, note_id: NoteId, pid: Segment, panels: list[_Panel]) -> Note:
        standing = [panel for panel in panels if _result_state(*panel) != "retracted"]
        states = {_result_state(*panel) for panel in standing or panels}
        order: tuple[State, ...] = ("retracted", "preliminary", "amended", "final")
        state = next(state for state in order if state in states)
        obr = panels[0][1]
        sent = self.header.get(7)
        note = Note(
            self.place,
            note_id,
            state=state,
            restricted=any(codes.restricts(orc.get(28)) for orc, _, _ in panels),
        )
        body = [segment for _, _, segments in standing for segment in segments]
        # A cancellation often repeats the time of the report that it cancels.
        changed = sent if state == "retracted" else obr.get(22) or sent
        return self._filled(note, pid, body, obr.get(7) or obr.get(22) or sent, changed)

    def _filled(
        self, note: Note, pid: Segment, body: Sequence[Segment], written: str, changed: str
    ) -> Note:
        patient, aliases = identity.choose(self._typed(pid, 3) or self._typed(pid, 2))
        note = replace(note, patient=patient, aliases=aliases)
        try:
            note = replace(note, updated=self._time(changed))
            if note.state == "retracted":
                return note
            if self.fault:
                raise InputError(self.fault)
            text, restricted = hl7_text.gather(body, comments_suffice=self.kind == "ORU")
            return replace(
                note,
                text=text,
                restricted=note.restricted or restricted,
                date=dates.day(written, "the document's date"),
                sex=codes.sex(pid.get(8)),
                birth_date=dates.day(pid.get(7), "PID-7"),
            )
        except InputError as error:
            return note if note.state == "retracted" else replace(note, error=str(error))

    def _patients(self) -> Iterator[Patient]:
        pid = self._first("")
        is_merge = self.event in _MERGES
        if is_merge and not self._first("MRG").raw(1):
            raise InputError("the merge names no prior patient in MRG-1")
        for segment in self.segments:
            if segment.name == "PID":
                pid = segment
            if segment.name != ("MRG" if is_merge else "PID"):
                continue
            ids = self._certain(pid, 3, "")
            if is_merge:
                prior = self._certain(segment, 1, ids[0].authority) if ids else ()
                if not prior:
                    raise InputError("the merge lacks a record number in PID-3 or MRG-1")
                ids += prior
            born = None
            with suppress(InputError):  # a bad birth date must not cost the merge
                born = dates.day(pid.get(7), "PID-7")
            yield Patient(ids, codes.sex(pid.get(8)), born)

    def _certain(self, segment: Segment, number: int, default: str) -> tuple[PatientId, ...]:
        typed = [one for one in self._typed(segment, number, default) if identity.identifies(*one)]
        patient, aliases = identity.choose(typed)
        return (patient, *aliases) if patient else ()

    def _typed(
        self, segment: Segment, number: int, default: str = ""
    ) -> list[tuple[PatientId, str]]:
        """A list of CX values. A number without an authority is the sending facility's own."""
        typed: list[tuple[PatientId, str]] = []
        for parts in segment.repeats(number):
            value, _, _, assigner, kind = (*parts, "", "", "", "")[:5]
            authority = _authority(assigner.split(segment.syntax.subcomponent))
            if authority.upper() in identity.RECORD_NUMBER_TYPES:  # the kind, one place early
                authority, kind = "", authority
            if not authority and typed and kind.upper() in identity.RECORD_NUMBER_TYPES:
                kind = ""  # a further number of unknown origin may be another site's
            authority = authority or default or self.options.authority or self.facility
            if value := segment.syntax.unescape(value).strip().strip('"'):
                typed.append((identity.patient_id(self.options, value, authority), kind))
        return typed

    def _time(self, value: str) -> dt.datetime | None:
        """A time without an offset is in the zone of MSH-7."""
        found = dates.moment(value, "the message's time")
        if found is None or found.tzinfo:
            return found
        sent = dates.moment(self.header.get(7), "MSH-7")
        return found.replace(tzinfo=sent.tzinfo if sent else None)

    def _note_id(self, number: str, kind: str, scope: str) -> NoteId:
        return identity.note_id(self.options, number, self.facility, kind, scope)

    def _first(self, name: str) -> Segment:
        found = (segment for segment in self.segments if segment.name == name)
        return next(found, None) or Segment([name], self.header.syntax)


def _result_state(orc: Segment, obr: Segment, body: list[Segment]) -> State:
    observations = [one for one in body if one.name == "OBX"]
    if orc.get(1) in ("CA", "OC", "CR") or _all_withdrawn(observations):
        return "retracted"
    if code := obr.get(25).upper():
        return _RESULT_STATES.get(code, "final")
    statuses = set(map(hl7_text.status, observations))
    if statuses & set("PRIS"):
        return "preliminary"
    return "amended" if "C" in statuses else "final"


def _all_withdrawn(observations: list[Segment]) -> bool:
    return bool(observations) and all(map(hl7_text.is_withdrawn, observations))


def _authority(parts: list[str]) -> str:
    """An HD value. Its universal id is preferred, being what C-CDA and FHIR use."""
    return identity.namespace("".join(parts[1:2]).strip() or "".join(parts[:1]))


def _entity(segment: Segment, number: int) -> tuple[str, str]:
    """An EI value's id and namespace. Some senders put the id in a later component."""
    parts = [segment.syntax.unescape(part).strip() for part in segment.repeats(number)[0]]
    if parts[0]:
        return parts[0], _authority(parts[1:3])
    return "".join(parts[2:3]) or "".join(parts[1:2]), ""
