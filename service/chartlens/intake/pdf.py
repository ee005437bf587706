"""PDF bodies with a text layer."""

import io
import logging

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError

from chartlens.errors import InputError, TooLargeError
from chartlens.intake.limits import MAX_NOTE_CHARS, MAX_PDF_PAGES

logging.getLogger("pypdf").setLevel(logging.CRITICAL + 1)  # its warnings quote the document


def to_text(data: bytes) -> str:
    try:
        return _read(PdfReader(io.BytesIO(data)))
    except InputError:
        raise
    except FileNotDecryptedError:
        raise InputError("the PDF needs a password; send it without one") from None
    except Exception:
        raise InputError("the PDF is damaged or cut off") from None


def _read(reader: PdfReader) -> str:
    if len(reader.pages) > MAX_PDF_PAGES:
        raise TooLargeError(f"the PDF has more than {MAX_PDF_PAGES:,} pages; split it")
    pages: list[str] = []
    for number, page in enumerate(reader.pages, 1):
        text = page.extract_text().strip()
        if not text and len(page.images):
            raise InputError(
                f"page {number} of the PDF is a scan with no text; run OCR on it first"
            )
        if _has_strike_marks(page):
            raise InputError(
                f"page {number} of the PDF has struck-out text that cannot be told from the rest; "
                "send the note as HTML, RTF or plain text"
            )
        pages.append(text)
        if sum(map(len, pages)) > MAX_NOTE_CHARS:
            raise TooLargeError(f"the PDF holds more than {MAX_NOTE_CHARS:,} characters; split it")
    fields = reader.get_fields() or {}
    pages += (
        f"{field.get('/TU') or name}: {value.removeprefix('/')}"
        for name, field in fields.items()
        if isinstance(value := field.get("/V"), str) and value
    )
    if not any(pages):
        raise InputError("the PDF is a scan or has no text layer; run OCR on it first")
    return "\n\n".join(filter(None, pages))


def _has_strike_marks(page: PageObject) -> bool:
    marks = (mark.get_object() for mark in page.annotations or ())
    return any(isinstance(mark, dict) and mark.get("/Subtype") == "/StrikeOut" for mark in marks)
