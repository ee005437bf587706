"""FHIR R4 resources in JSON: notes, their patients, and the Binary resources that hold text."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from chartlens.errors import InputError
from chartlens.intake import bodies, codes, dates, identity
from chartlens.intake.attachments import NOT_FETCHED
from chartlens.intake.records import Binary, Note, Patient, PatientId, ReadOptions, Record, State

Json = Mapping[str, Any]

_NOTE_TYPES = ("DocumentReference", "DiagnosticReport")
# In order of precedence, where status and docStatus say different things.
_STATES: dict[State, set[str]] = {
    "retracted": {"entered-in-error", "cancelled"},
    "superseded": {"superseded", "deprecated"},
    "preliminary": {"preliminary", "partial", "registered"},
    "amended": {"amended", "corrected", "appended", "modified"},
}
_REFERENCE = re.compile(r"(?:^|/)([A-Z][A-Za-z]+)/([^/?#]+)(?:/_history/[^/]+)?/?(?:\?.*)?$")
_BY_IDENTIFIER = re.compile(r"Patient\?identifier=(?:([^|&]*)\|)?([^|&]+)")
_WRONG_SHAPE = (AttributeError, TypeError, KeyError, IndexError)


def read(resource: Json, place: str, options: ReadOptions) -> Iterator[Record]:
    return _Reader(options, {}).records(resource, place)


class _Reader:
    def __init__(self, options: ReadOptions, bundle: Mapping[str, Json]) -> None:
        self.options = options
        self.bundle = bundle  # the resources beside this one, by fullUrl and by identifier

    def records(self, resource: Json, place: str) -> Iterator[Record]:
        try:
            kind = resource["resourceType"]
            if kind == "Bundle":
                yield from self._entries(resource.get("entry") or [], place)
            elif kind in _NOTE_TYPES:
                yield self._note(resource, place)
            elif kind == "Patient":
                yield self._person(resource)
            elif kind == "Binary":
                yield self._binary(resource)
        except _WRONG_SHAPE:
            yield Note(place, error="the resource does not have the shape that FHIR R4 gives it")

    def _entries(self, entries: list[Json], place: str) -> Iterator[Record]:
        index: dict[str, Json] = {}
        for entry in entries:
            with suppress(*_WRONG_SHAPE):
                resource = entry["resource"]
                if url := entry.get("fullUrl"):
                    index[url] = resource
                    resource.setdefault("id", url.rpartition("/")[2].removeprefix("urn:uuid:"))
                if resource["resourceType"] == "DocumentReference":
                    index |= {_token(one): resource for one in _identifiers(resource)}
        reader = _Reader(self.options, index)
        for number, entry in enumerate(entries, 1):
            yield from reader.records(_content(entry), f"{place}, entry {number}")

    def _note(self, resource: Json, place: str) -> Note:
        kind = resource["resourceType"]
        statuses = {str(resource.get(field)).lower() for field in ("status", "docStatus")}
        state: State = next((one for one, words in _STATES.items() if words & statuses), "final")
        note = Note(place, identity.note_id(self.options, _own_id(resource), kind), state=state)
        try:
            changed = (resource.get("meta") or {}).get("lastUpdated")
            if state != "retracted":
                changed = changed or resource.get("issued")
            note = replace(note, updated=dates.moment(changed, "lastUpdated"))
            patient, aliases = self._subject(resource)
            note = replace(note, patient=patient, aliases=aliases)
            if state == "retracted":
                return note
            note = self._described(note, resource)
            return self._with_text(note, resource)
        except InputError as error:
            problem = str(error)
        except _WRONG_SHAPE:
            problem = f"the {kind} does not have the shape that FHIR R4 gives it"
        return note if state == "retracted" else replace(note, error=problem)

    def _described(self, note: Note, resource: Json) -> Note:
        labels = [*((resource.get("meta") or {}).get("security") or ())]
        for concept in resource.get("securityLabel") or ():
            labels += [*(concept.get("coding") or ()), {"code": concept.get("text")}]
        times = (
            resource.get("date"),
            resource.get("effectiveDateTime"),
            (resource.get("effectivePeriod") or {}).get("start"),
            resource.get("issued"),
            *(one.get("creation") for one in _attachments(resource)),
            ((resource.get("context") or {}).get("period") or {}).get("start"),
        )
        targets = (
            self._earlier(link["target"])
            for link in resource.get("relatesTo") or ()
            if link.get("code") == "replaces"
        )
        return replace(
            note,
            date=dates.day(next(filter(None, times), None), "the date"),
            restricted=any(codes.restricts(label.get("code") or "") for label in labels),
            replaces=tuple(
                identity.note_id(self.options, target, "DocumentReference") for target in targets
            ),
        )

    def _earlier(self, target: Json) -> str:
        if reference := target.get("reference"):
            return self._target(reference)[1]
        found = self.bundle.get(_token(target["identifier"]))
        return _own_id(found) if found else str(target["identifier"]["value"])

    def _with_text(self, note: Note, resource: Json) -> Note:
        keys: list[str] = []
        errors: list[str] = []
        for one in sorted(_attachments(resource), key=lambda one: bodies.rank(_media_type(one))):
            url = one.get("url") or ""
            inline = one if one.get("data") else _contained(resource, url)
            if inline:
                try:
                    text, restricted = _body(inline)
                except InputError as error:
                    errors.append(str(error))
                    continue
                if text.strip():
                    return replace(note, text=text, restricted=note.restricted or restricted)
            elif url:
                kind, value = self._target(url)
                if kind == "Binary" or url.startswith("urn:uuid:"):
                    keys.append(self._key(value))
                else:
                    errors.append(NOT_FETCHED)
        if keys:
            return replace(note, attachments=tuple(keys))
        if errors:
            return replace(note, error=errors[0])
        return replace(note, text=bodies.from_string(resource.get("conclusion") or ""))

    def _subject(self, resource: Json) -> tuple[PatientId | None, tuple[PatientId, ...]]:
        subject = resource.get("subject") or {}
        reference = subject.get("reference") or ""
        typed = self._typed([subject["identifier"]] if subject.get("identifier") else [])
        if inner := _contained(resource, reference):
            # A contained resource's id means nothing outside this one note.
            kind = inner["resourceType"]
            typed = self._typed(_identifiers(inner))
        elif query := _BY_IDENTIFIER.fullmatch(unquote(reference)):
            kind = ""
            typed = [(identity.patient_id(self.options, query[2], query[1] or ""), "")]
        elif reference:
            kind, value = self._target(reference)
            if kind in ("Patient", "") and value:
                return identity.patient_id(self.options, value), identity.record_numbers(typed)
        else:
            kind = subject.get("type") or ""
        if kind not in ("Patient", ""):
            raise InputError("the subject is not a Patient")
        return identity.choose(typed)

    def _target(self, reference: str) -> tuple[str, str]:
        """The type, if it can be told, and the logical id of what a reference points to."""
        if found := self.bundle.get(reference):
            return found["resourceType"], _own_id(found)
        if match := _REFERENCE.search(reference):
            return match[1], match[2]
        bare = reference.removeprefix("urn:uuid:")
        return "", bare if re.fullmatch(r"[\w.-]+", bare) else ""

    def _typed(self, identifiers: list[Json]) -> list[tuple[PatientId, str]]:
        typed = []
        for one in identifiers:
            kinds = [code.get("code") or "" for code in (one.get("type") or {}).get("coding") or ()]
            kind = next((kind for kind in kinds if kind in identity.RECORD_NUMBER_TYPES), None)
            value = str(one.get("value") or "")
            system = one.get("system") or ""
            if value:
                # Without a system the number may not merge, so the default authority is not lent.
                kind = (kind or next(iter(kinds), "")) if system else ""
                typed.append((identity.patient_id(self.options, value, system), kind))
        return typed

    def _person(self, resource: Json) -> Patient:
        own = identity.patient_id(self.options, str(resource.get("id") or ""))
        born = None
        with suppress(InputError):  # a bad birth date must not cost the patient's identifiers
            born = dates.day(resource.get("birthDate"), "birthDate")
        numbers = identity.record_numbers(self._typed(_identifiers(resource)))
        return Patient((own, *numbers), codes.sex(resource.get("gender") or ""), born)

    def _binary(self, resource: Json) -> Binary:
        key = self._key(_own_id(resource))
        try:
            text, restricted = _body(resource)
        except InputError as error:
            return Binary(key, error=str(error))
        labels = (resource.get("meta") or {}).get("security") or ()
        if restricted or any(codes.restricts(label.get("code") or "") for label in labels):
            return Binary(key, error="the Binary is marked restricted; send it inline in its note")
        return Binary(key, text)

    def _key(self, binary_id: str) -> str:
        return "/".join(identity.note_id(self.options, binary_id, "Binary"))


def _content(entry: Any) -> Any:
    """A Bundle entry's resource. A deletion becomes a resource that was entered in error."""
    with suppress(*_WRONG_SHAPE):
        request = entry.get("request") or {}
        if request.get("method") != "DELETE":
            return entry.get("resource") or {"resourceType": None}
        match = _REFERENCE.search(request["url"])
        kind, value = match.groups() if match else (request["url"].partition("?")[0], "")
        changed = (entry.get("response") or {}).get("lastModified")
        return {
            "resourceType": kind if kind in _NOTE_TYPES else None,
            "id": value,
            "status": "entered-in-error",
            "meta": {"lastUpdated": changed},
        }
    return entry


def _own_id(resource: Json) -> str:
    values = (one.get("value") for one in _identifiers(resource))
    return str(resource.get("id") or next(filter(None, values), ""))


def _identifiers(resource: Json) -> list[Json]:
    return [
        one
        for one in (resource.get("masterIdentifier"), *(resource.get("identifier") or ()))
        if one
    ]


def _token(identifier: Json) -> str:
    return f"{identifier.get('system')}|{identifier.get('value')}"


def _attachments(resource: Json) -> list[Json]:
    contents = [content["attachment"] for content in resource.get("content") or ()]
    return [*contents, *(resource.get("presentedForm") or ())]


def _contained(resource: Json, reference: str) -> Json | None:
    inner: list[Json] = resource.get("contained") or []
    return next((one for one in inner if f"#{one.get('id')}" == reference), None)


def _media_type(attachment: Json) -> str:
    return str(attachment.get("contentType") or "")


def _body(attachment: Json) -> bodies.Body:
    return bodies.from_bytes(bodies.unbase64(attachment.get("data") or ""), _media_type(attachment))
