"""C-CDA documents: the narrative that a clinician attested, not the coded entries."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from lxml.etree import _Element as Element

from chartlens.errors import InputError
from chartlens.intake import bodies, codes, dates, identity, layout, xmlfile
from chartlens.intake.attachments import NOT_FETCHED
from chartlens.intake.limits import MAX_EXPANDED_BYTES
from chartlens.intake.records import Note, NoteId, PatientId, ReadOptions, State

_STATES: dict[str, State] = {
    "nullified": "retracted",
    "cancelled": "retracted",
    "aborted": "retracted",
    "obsolete": "superseded",
    "active": "preliminary",
    "new": "preliminary",
}
_STRUCK_STYLE = re.compile(r"strike|line-?through|delete", re.IGNORECASE)


def read(data: bytes, options: ReadOptions) -> Iterator[Note]:
    root = parse(data)
    state = _STATES.get(_attribute(root, "statusCode", "code"), "final")
    note = Note("document 1", _note_id(_find(root, "id"), options), state=state)
    written = _attribute(root, "effectiveTime", "value")
    if state == "retracted":
        # effectiveTime is when the document was written, which says nothing of its withdrawal.
        with suppress(InputError):
            note = replace(note, patient=_patient(root, options))
        yield note
        return
    try:
        note = replace(note, patient=_patient(root, options))
        parents = (
            _note_id(parent, options)
            for related in _all(root, "relatedDocument")
            if related.get("typeCode") == "RPLC"
            for parent in _all(related, "parentDocument/id")
        )
        person = "recordTarget/patientRole/patient"
        note = replace(
            note,
            replaces=tuple(filter(None, parents)),
            date=dates.day(written, "effectiveTime"),
            updated=dates.moment(written, "effectiveTime"),
            sex=codes.sex(_attribute(root, f"{person}/administrativeGenderCode", "code")),
            birth_date=dates.day(_attribute(root, f"{person}/birthTime", "value"), "birthTime"),
        )
        if _appends_to_itself(root, note.id, options) and note.id:
            note = replace(note, id=identity.addendum_id(note.id, written))
        text, restricted = body(root)
        yield replace(note, text=text, restricted=restricted)
    except InputError as error:
        yield replace(note, error=str(error))


def parse(data: bytes) -> Element:
    root = xmlfile.parse(data)
    if layout.name(root) != "ClinicalDocument":
        raise InputError(
            "the XML is not a whole C-CDA document (ClinicalDocument); FHIR is read as JSON"
        )
    return root


def body(root: Element, wrappings: int = 0) -> bodies.Body:
    # One restricted section restricts the note, since sections are not screened apart.
    labels = root.iter("{*}confidentialityCode")
    restricted = any(codes.restricts(label.get("code", "")) for label in labels)
    if (wrapped := _find(root, "component/nonXMLBody/text")) is not None:
        inner = _unstructured(wrapped, wrappings)
        return bodies.Body(inner.text, restricted or inner.restricted)
    narrative = layout.Layout(_is_struck)
    sections = []
    for section in root.iter("{*}section"):
        title, text = (
            "" if part is None else narrative.text(part)
            for part in (_find(section, "title"), _find(section, "text"))
        )
        # A title alone could read as a finding, unless it heads further sections.
        if text or (title and _find(section, "component/section") is not None):
            sections.append(f"{title}\n{text}".strip())
    return bodies.Body("\n\n".join(sections), restricted)


def _unstructured(text: Element, wrappings: int) -> bodies.Body:
    content = "".join([text.text or "", *(child.tail or "" for child in text)])
    media_type = text.get("mediaType", "text/plain")
    if not content.strip() and _find(text, "reference") is not None:
        raise InputError(NOT_FETCHED)
    if text.get("representation") != "B64":
        return bodies.Body(bodies.from_string(content.strip(), is_html="html" in media_type))
    data = bodies.unbase64(content)
    if compression := text.get("compression"):
        data = _inflate(data, raw=compression == "DF")
    if charset := text.get("charset"):
        media_type += f"; charset={charset}"
    return bodies.from_bytes(data, media_type, wrappings + 1)


def _inflate(data: bytes, raw: bool) -> bytes:
    stream = zlib.decompressobj(-zlib.MAX_WBITS if raw else zlib.MAX_WBITS | 32)
    with suppress(zlib.error):
        unpacked = stream.decompress(data, MAX_EXPANDED_BYTES)
        if stream.eof:
            return unpacked
    raise InputError(
        f"the compressed body is damaged, or unpacks to more than {MAX_EXPANDED_BYTES // 2**20} MiB"
    )


def _is_struck(element: Element) -> bool:
    style = element.get("styleCode", "") + element.get("style", "")
    return element.get("revised") == "delete" or bool(_STRUCK_STYLE.search(style))


def _appends_to_itself(root: Element, own: NoteId | None, options: ReadOptions) -> bool:
    return any(
        related.get("typeCode") == "APND"
        and _note_id(_find(related, "parentDocument/id"), options) == own
        for related in _all(root, "relatedDocument")
    )


def _patient(root: Element, options: ReadOptions) -> PatientId | None:
    if len(_all(root, "recordTarget")) > 1:
        raise InputError("the document is about several patients; send one document for each")
    ids = filter(None, map(_identifier, _all(root, "recordTarget/patientRole/id")))
    # C-CDA does not say what kind of number an id is, so none is safe as an alias.
    typed = [(identity.patient_id(options, value, scope), "") for scope, value in ids]
    return identity.choose(typed)[0]


def _note_id(element: Element | None, options: ReadOptions) -> NoteId | None:
    found = _identifier(element)
    return identity.note_id(options, found[1], found[0]) if found else None


def _identifier(element: Element | None) -> tuple[str, str] | None:
    """Namespace and value. A root without an extension is itself the value."""
    if element is None or element.get("nullFlavor"):
        return None
    root = identity.namespace(element.get("root", ""))
    extension = element.get("extension")
    return (root, extension) if extension else ("", root)


def _all(parent: Element, path: str) -> list[Element]:
    return parent.findall("/".join("{*}" + step for step in path.split("/")))


def _find(parent: Element, path: str) -> Element | None:
    return next(iter(_all(parent, path)), None)


def _attribute(parent: Element, path: str, name: str) -> str:
    element = _find(parent, path)
    return "" if element is None else element.get(name, "")
