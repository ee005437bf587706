"""The text of a note's body, whatever it is wrapped in.

Senders often state the wrong media type, so the content decides wherever it can. Parsers are
imported when their format is met, which keeps start-up fast.
"""

import base64
import re
from typing import NamedTuple

from chartlens.errors import InputError, TooLargeError
from chartlens.intake.limits import MAX_WRAPPINGS
from chartlens.intake.text import decode

_RTF = re.compile(r"\s*\{\\rtf")
_CDA = re.compile(r"<(\w+:)?ClinicalDocument[\s>]")
_HTML = re.compile(
    r"<(!doctype html|html[\s>]|br\s*/?>|/(p|div|span|font|b|i|u|s|del|strike|li|td|pre|h\d)>)",
    re.IGNORECASE,
)
_PICTURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")
_CHARSET = re.compile(r"charset\s*=\s*[\"']?([\w.:-]+)", re.IGNORECASE)
# Labels that senders put on UTF-8 and Windows-1252 alike, and that `decode` tells apart.
_USUAL_CHARSETS = re.compile(r"utf-?8|(us-)?ascii|iso-?8859-1|latin-?1|(windows-|cp)1252", re.I)
_PREFERENCE = ("plain", "html", "xml", "rtf", "pdf")


class Body(NamedTuple):
    text: str
    restricted: bool = False  # a wrapped document carries its own label


class PictureError(InputError):
    pass


def rank(media_type: str) -> int:
    """Lower for the formats from which text comes out more faithfully."""
    name = media_type.lower()
    return next((at for at, kind in enumerate(_PREFERENCE) if kind in name), len(_PREFERENCE))


def unbase64(encoded: str) -> bytes:
    compact = "".join(encoded.split())
    try:
        # Chunks that were encoded one by one leave padding in the middle.
        chunks = [chunk for chunk in compact.split("=") if chunk]
        return b"".join(
            base64.b64decode(chunk + "=" * (-len(chunk) % 4), altchars=b"-_", validate=True)
            for chunk in chunks
        )
    except ValueError:
        raise InputError("the attachment is not valid base64") from None


def in_charset(data: bytes, charset: str | None) -> str:
    """Text in the character set that its sender declared."""
    if not charset or _USUAL_CHARSETS.fullmatch(charset):
        return decode(data)
    try:
        return data.decode(charset).removeprefix("\ufeff")
    except (LookupError, ValueError):
        raise InputError("the text is not in its declared character set; send UTF-8") from None


def from_bytes(data: bytes, media_type: str = "", wrappings: int = 0) -> Body:
    """Read an attachment. `wrappings` counts the documents that it lies inside."""
    if wrappings > MAX_WRAPPINGS:
        raise TooLargeError(f"documents are wrapped in each other more than {MAX_WRAPPINGS} deep")
    kind = media_type.lower()
    if not data:
        return Body("")
    if b"%PDF-" in data[:1024]:
        from chartlens.intake import pdf

        return Body(pdf.to_text(data))
    if data[:64].lstrip().startswith(b"{\\rtf"):
        # Bytes above ASCII are in the document's own code page, as escaped ones are.
        escaped = re.sub(rb"[\x80-\xff]", lambda byte: b"\\'%x" % byte[0][0], data)
        return Body(from_string((data if b"\\bin" in data else escaped).decode("latin-1")))
    if data.startswith(_PICTURES) or kind.startswith("image"):
        raise PictureError("the attachment is a scan or picture with no text; run OCR on it first")
    if data.startswith(_ARCHIVES) or re.search("pdf|audio|video|dicom|word|json", kind):
        raise InputError("the attachment is not plain text, HTML, RTF, PDF or C-CDA; convert it")

    declared = _CHARSET.search(kind)
    if not declared and "html" in kind:
        declared = _CHARSET.search(data[:1024].decode("latin-1"))
    if is_cda(data[:20_000].replace(b"\0", b"").decode("latin-1")):
        from chartlens.intake import ccda

        return ccda.body(ccda.parse(data), wrappings)
    text = in_charset(data, declared[1] if declared else None)
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", text[:2000])) > 20:
        raise InputError("the attachment is binary data in an unknown format; convert it to text")
    return Body(from_string(text, is_html="html" in kind or "xml" in kind))


def from_string(text: str, is_html: bool = False) -> str:
    """Read a body that arrived as text, such as a table's cell."""
    if _RTF.match(text):
        from chartlens.intake import rtf

        return rtf.to_text(text)
    if "<" in text and (is_html or _HTML.search(text)):
        from chartlens.intake import html

        return html.to_text(text)
    return text


def is_cda(start: str) -> bool:
    return start.lstrip("\xef\xbb\xbf\xff\xfe \t\r\n").startswith("<") and bool(_CDA.search(start))
