"""Checking a bundle with the public key alone: no database, and no secret."""

import json
from base64 import b64decode
from collections.abc import Iterable

from chartlens.errors import TamperedError

from .checkpoint import Verifier
from .merkle import record_leaf
from .proofs import extends, includes


def check_bundle(
    lines: Iterable[bytes], verifier: Verifier, earlier: str | None
) -> tuple[int, int]:
    """Gives how many records it proves, and how many the log had. `earlier` is a checkpoint that
    the checker has kept, which this log must extend."""
    number, last, count = 1, -1, 0
    try:
        rows = (json.loads(line) for line in lines if line.strip())
        head = next(rows)
        size, root = verifier.open(head["checkpoint"])
        if earlier is not None:
            before = verifier.open(earlier)
            proof = map(b64decode, head.get("consistency", ()))
            if not extends(root, size, before.root, before.size, list(proof)):
                raise TamperedError(
                    f"it does not prove that it extends the log of size {before.size}"
                )
        for row in rows:
            number += 1
            if row == {"records": count}:
                if next(rows, None) is None:
                    return count, size
                raise TamperedError(f"line {number + 1} follows the end")
            leaf = record_leaf(row["header"], bytes.fromhex(row["body_sha256"]))
            path = list(map(b64decode, row["inclusion"]))
            if row["position"] <= last or not includes(root, size, row["position"], leaf, path):
                raise TamperedError(f"line {number} is not in the signed log, or is out of order")
            last, count = row["position"], count + 1
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration):
        raise TamperedError(f"it is damaged or lacks records, at or after line {number}") from None
    raise TamperedError("its end is cut off")
