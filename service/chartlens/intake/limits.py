"""Input past these limits is refused before it is read."""

from chartlens.errors import TooLargeError

MAX_PART_BYTES = 16 * 2**20  # one part's plaintext
MAX_NOTE_CHARS = 2_000_000
MAX_ID_CHARS = 256
MAX_EXPANDED_BYTES = 128 * 2**20  # what a gzip, xlsx or Parquet part, or an attachment, unpacks to
MAX_LOCAL_EXPANDED_BYTES = 4 * 2**30  # the same for a file on the user's own disk
MAX_NESTING = 200  # JSON, XML and HTML elements, and RTF groups
MAX_WRAPPINGS = 3  # documents inside documents, such as a PDF in a C-CDA in a FHIR attachment
MAX_PDF_PAGES = 1_000
MAX_PDF_CONTENT_BYTES = 32 * 2**20  # all of a PDF but its pictures, unpacked
MAX_TITLE_ROWS = 50  # rows above a table's header


def check_expanded(size: int, limit: int) -> None:
    if size > limit:
        raise TooLargeError(f"the file unpacks to more than {limit // 2**20} MiB; split it")
