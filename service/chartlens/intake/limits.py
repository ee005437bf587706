"""Input past these limits is refused before it is read."""

MAX_PART_BYTES = 16 * 2**20  # one part's plaintext
MAX_NOTE_CHARS = 2_000_000
MAX_ID_CHARS = 256
