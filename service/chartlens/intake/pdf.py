"""PDF bodies with a text layer. pypdf checks the file and reads its form; PDFium its pages."""

import io
import logging
from contextlib import closing
from threading import Lock

import pypdfium2
from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError, LimitReachedError
from pypdf.generic import IndirectObject, StreamObject

from chartlens.errors import InputError, TooLargeError
from chartlens.intake.limits import (
    MAX_NOTE_CHARS,
    MAX_PDF_CONTENT_BYTES,
    MAX_PDF_PAGES,
    check_expanded,
)
from chartlens.intake.pdf_strikes import drawn_lines, marked_lines, standing_text

logging.getLogger("pypdf").setLevel(logging.CRITICAL + 1)  # its warnings quote the document
_PDFIUM = Lock()  # it is not thread-safe


def to_text(data: bytes) -> str:
    try:
        reader = PdfReader(io.BytesIO(data))
        _check_size(reader)
        with _PDFIUM, closing(pypdfium2.PdfDocument(data)) as document:
            parts = [*_pages(document, reader), *_fields(reader)]
    except InputError:
        raise
    except FileNotDecryptedError:
        raise InputError("the PDF needs a password; send it without one") from None
    except LimitReachedError:
        raise TooLargeError("the PDF unpacks to more than a note can; split it") from None
    except Exception:
        raise InputError("the PDF is damaged or cut off") from None
    return "\n\n".join(filter(None, parts))


def _check_size(reader: PdfReader) -> None:
    """PDFium would unpack streams of any size. It never unpacks a picture to read text."""
    if len(reader.pages) > MAX_PDF_PAGES:
        raise TooLargeError(f"the PDF has more than {MAX_PDF_PAGES:,} pages; split it")
    size = 0
    for generation, numbers in list(reader.xref.items()):
        for number in list(numbers):
            found = IndirectObject(number, generation, reader).get_object()
            if isinstance(found, StreamObject) and found.get("/Subtype") != "/Image":
                size += len(found.get_data())
                check_expanded(size, MAX_PDF_CONTENT_BYTES)


def _pages(document: pypdfium2.PdfDocument, reader: PdfReader) -> list[str]:
    texts: list[str] = []
    has_layer = False
    for number, (page, structure) in enumerate(zip(document, reader.pages, strict=True), 1):
        with closing(page):
            characters = page.get_textpage()
            if characters.get_text_range().strip():
                has_layer = True
            elif any(page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])):
                raise InputError(
                    f"page {number} of the PDF is a scan with no text; run OCR on it first"
                )
            texts.append(standing_text(characters, [*drawn_lines(page), *marked_lines(structure)]))
        if sum(map(len, texts)) > MAX_NOTE_CHARS:
            raise TooLargeError(f"the PDF holds more than {MAX_NOTE_CHARS:,} characters; split it")
    if not has_layer:
        raise InputError("the PDF is a scan or has no text layer; run OCR on it first")
    return texts


def _fields(reader: PdfReader) -> list[str]:
    return [
        f"{field.get('/TU') or name}: {value.removeprefix('/')}"
        for name, field in (reader.get_fields() or {}).items()
        if isinstance(value := field.get("/V"), str) and value
    ]
