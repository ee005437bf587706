"""The file beyond the database's reach: every checkpoint, and every erasure.

Without it a rollback is invisible, and a restore would bring erased patients back. A line is a
checkpoint as a JSON string, or an erasure as a JSON object.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from chartlens.errors import SetupError

TAIL_BYTES = 2**16


def append(path: Path, item: Any) -> None:
    """Unless it ends the file already."""
    line = f"\n{json.dumps(item)}".encode()
    try:
        # No O_CREAT: a file that went missing must be noticed, not started afresh.
        with os.fdopen(os.open(path, os.O_RDWR | os.O_APPEND), "rb+") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - len(line)))
            if file.read() != line:
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None


def length(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None


def items(path: Path, start: int, end: int) -> Iterator[Any]:
    """Between two byte offsets. A line that a crash cut short was written again after it."""
    with path.open("rb") as file:
        file.seek(start)
        for line in file:
            if (start := start + len(line)) > end + 1:
                return
            with suppress(ValueError):
                yield json.loads(line)


def last_checkpoint(path: Path) -> str | None:
    end = length(path)
    found = [one for one in items(path, max(0, end - TAIL_BYTES), end) if isinstance(one, str)]
    return found[-1] if found else None
