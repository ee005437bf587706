"""The text of an HL7 v2 report, gathered from its OBX and NTE segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from chartlens.errors import InputError
from chartlens.intake import bodies
from chartlens.intake.attachments import NOT_FETCHED
from chartlens.intake.hl7_syntax import Segment

_PROSE = ("TX", "FT", "ST", "")
_CODED = ("CE", "CWE", "CNE")
_FILE_STARTS = ("JVBERi", "e1xydGY")  # PDF and RTF, in base64
_COVER_LINE_CHARS = 100  # text this short, beside an attachment, only points to it


@dataclass(slots=True, repr=False)
class _Payload:
    media_type: str
    encoding: str
    chunks: list[str]


def status(obx: Segment) -> str:
    return obx.get(11 + _stray_bars(obx)).upper()


def is_withdrawn(segment: Segment) -> bool:
    return segment.name == "OBX" and status(segment) in ("D", "W")


def gather(segments: Sequence[Segment], comments_suffice: bool) -> bodies.Body:
    """Measurements and codes are kept beside prose; alone, they are not a note.

    Some laboratories send a whole report as comments (NTE). In a document, they only annotate it.
    """
    standing = _standing(segments)
    names = {_label(one) for one in standing if one.name == "OBX" and _kind(one) != "ED"}
    parts: list[str] = []
    prose = comments = 0
    restricted = False
    problems: list[InputError] = []
    for (kind, label), group in groupby(standing, lambda one: (_kind(one), _label(one))):
        run = list(group)
        if kind == "ED":
            for payload in _payloads(run):
                try:
                    text, is_restricted = _open(payload)
                except InputError as error:
                    problems.append(error)
                    continue
                parts.append(text)
                prose += len(text.strip())
                restricted |= is_restricted
        elif kind == "RP":
            is_picture = all(one.get(5, 3).lower() in ("im", "image") for one in run)
            problems.append((bodies.PictureError if is_picture else InputError)(NOT_FETCHED))
        elif kind == "NTE":
            parts.append(_lines(run))
            comments += len(parts[-1].strip()) if comments_suffice else 0
        elif kind in _PROSE:
            text = bodies.from_string(_lines(run))
            prose += len(text.strip())
            # A short answer such as "Negative" means nothing without its question.
            is_answer = kind == "ST" and len(run) == 1 and len(text.split()) < 4
            labelled = label and text.strip() and (len(names) > 1 or is_answer)
            parts.append(f"{label}: {text}" if labelled else text)
        elif kind in (*_CODED, "NM", "SN"):
            parts += (f"{label}: {value}" for one in run if (value := _measurement(one)))
    for problem in problems:
        is_picture = isinstance(problem, bodies.PictureError)
        if not (prose + comments > 0 if is_picture else prose >= _COVER_LINE_CHARS):
            raise problem
    return bodies.Body("\n".join(parts).strip() if prose + comments else "", restricted)


def _standing(segments: Sequence[Segment]) -> list[Segment]:
    """Without the observations that were deleted or wrong, and the comments on them."""
    kept, withdrawn = [], False
    for segment in segments:
        if segment.name != "NTE":
            withdrawn = is_withdrawn(segment)
        if segment.name in ("OBX", "NTE") and not withdrawn:
            kept.append(segment)
    return kept


def _kind(segment: Segment) -> str:
    return "NTE" if segment.name == "NTE" else segment.get(2).upper()


def _label(segment: Segment) -> str:
    if segment.name == "NTE":
        return ""
    return segment.get(3, 2) or segment.get(3).lstrip(segment.syntax.subcomponent)


def _stray_bars(obx: Segment) -> int:
    """Prose has no units or range, so fields that follow it closely were cut from it."""
    count = 0
    while obx.raw(2) in ("TX", "FT") and obx.raw(6 + count) and not _is_status(obx, 6 + count):
        count += 1
    return count


def _is_status(obx: Segment, number: int) -> bool:
    return number == 11 and len(obx.raw(number)) == 1


def _lines(run: list[Segment]) -> str:
    """A field is not split into components: a bare ^ or & in prose is a character."""
    syntax = run[0].syntax
    values = [
        one.raw(3)
        if one.name == "NTE"
        else syntax.field.join(map(one.raw, range(5, 6 + _stray_bars(one))))
        for one in run
    ]
    is_rtf = values[0].startswith(("{\\rtf", "{\\E\\rtf"))
    is_cut = is_rtf and len({len(value) for value in values[:-1]}) == 1 and len(values[0]) >= 80
    joined = ("" if is_cut else "\n").join(values)
    return syntax.unescape(joined.replace(syntax.repeat, "\n"))


def _measurement(obx: Segment) -> str:
    if _kind(obx) in _CODED:
        values = ["".join(parts[1:2]) or parts[0] for parts in obx.repeats(5)]
    else:
        values = ["".join(parts) for parts in obx.repeats(5)]
    value = obx.syntax.unescape(", ".join(filter(None, values)))
    return f"{value} {obx.get(6)}".strip() if value else ""


def _payloads(run: list[Segment]) -> list[_Payload]:
    """The files in a run of ED segments. A long one is often cut over several."""
    payloads: list[_Payload] = []
    for obx in run:
        for parts in obx.repeats(5):
            if len(parts) == 4 and parts[2].lower() == "base64":  # the source was left out
                parts = ["", *parts]
            if len(parts) < 5:
                if payloads:
                    payloads[-1].chunks.append(obx.syntax.unescape(parts[-1]))
                else:
                    payloads.append(_Payload("", "base64", [obx.syntax.unescape(parts[-1])]))
                continue
            data = obx.syntax.unescape(obx.syntax.component.join(parts[4:]).rstrip("^"))
            kind = "image" if parts[1].upper() == "IM" else parts[1]
            payload = _Payload(f"{kind}/{parts[2]}".lower(), parts[3].lower(), [data])
            if payloads and _continues(payloads[-1], payload):
                payloads[-1].chunks.append(data)
            else:
                payloads.append(payload)
    return payloads


def _continues(earlier: _Payload, later: _Payload) -> bool:
    if earlier.media_type != later.media_type or later.chunks[0].startswith(_FILE_STARTS):
        return False
    last = earlier.chunks[-1]
    is_file = earlier.chunks[0].startswith(_FILE_STARTS) or "html" in earlier.media_type
    return is_file or (later.encoding == "base64" and not last.endswith("="))


def _open(payload: _Payload) -> bodies.Body:
    data = "".join(payload.chunks)
    if payload.encoding == "a":
        return bodies.Body(bodies.from_string(data, is_html="html" in payload.media_type))
    if payload.encoding != "hex":
        return bodies.from_bytes(bodies.unbase64(data), payload.media_type)
    try:
        decoded = bytes.fromhex(data)
    except ValueError:
        raise InputError("the attachment is not valid hexadecimal") from None
    return bodies.from_bytes(decoded, payload.media_type)
