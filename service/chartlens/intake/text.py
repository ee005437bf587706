"""Bytes to text."""

from charset_normalizer import from_bytes

from chartlens.errors import InputError


def decode(data: bytes) -> str:
    """Read UTF-8, UTF-16 with a byte-order mark, or Windows-1252."""
    # Sampling one byte turns off the library's scoring of prose, which misjudges short clinical
    # text such as "38.5°C". The first of these encodings that fits all the bytes is taken.
    match = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return str(match)
