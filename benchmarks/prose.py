"""Synthetic notes of a usual length, no two alike."""

import csv
import random
import re

from tests.hospital import ROOT

NOTE_CHARS = 3000


def notes(count):
    """Yields (note id, patient id, text); a patient has five notes."""
    with (ROOT / "examples/notes.csv").open() as file:
        words = re.findall("[A-Za-z0-9]+", " ".join(row["text"] for row in csv.DictReader(file)))
    pick = random.Random(0)
    lines = [" ".join(pick.choices(words, k=14))[:74].ljust(74, ".") for _ in range(5000)]
    for at in range(count):
        yield f"n{at}", f"p{at // 5}", "\n".join(pick.choices(lines, k=NOTE_CHARS // 75))
