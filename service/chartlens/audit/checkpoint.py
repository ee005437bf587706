"""Signed statements of the tree's size and root, in the C2SP checkpoint format, and their copy."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from chartlens.errors import TamperedError


class Checkpoint(NamedTuple):
    size: int
    root: bytes


class Signer:
    """Signs with the newest key and accepts any. The first key gives the log its name."""

    def __init__(self, keys: Sequence[Ed25519PrivateKey]) -> None:
        self.origin = (
            f"chartlens/{sha256(keys[0].public_key().public_bytes_raw()).hexdigest()[:16]}"
        )
        self._private = keys[-1]
        self._public = {self._key_id(key.public_key()): key.public_key() for key in keys}

    def sign(self, checkpoint: Checkpoint) -> str:
        text = f"{self.origin}\n{checkpoint.size}\n{b64encode(checkpoint.root).decode()}\n"
        signature = self._key_id(self._private.public_key()) + self._private.sign(text.encode())
        return f"{text}\n\N{EM DASH} {self.origin} {b64encode(signature).decode()}\n"

    def open(self, note: str) -> Checkpoint:
        try:
            text, line = note.split("\n\n")
            encoded = line.removeprefix(f"\N{EM DASH} {self.origin} ").removesuffix("\n")
            signature = b64decode(encoded, validate=True)
            self._public[signature[:4]].verify(signature[4:], f"{text}\n".encode())
            _origin, size, root = text.split("\n")
        except (ValueError, KeyError, InvalidSignature):
            raise TamperedError("a checkpoint's signature is not valid") from None
        return Checkpoint(int(size), b64decode(root))

    def _key_id(self, key: Ed25519PublicKey) -> bytes:
        return sha256(f"{self.origin}\n\x01".encode() + key.public_bytes_raw()).digest()[:4]


def copy_out(path: Path, note: str) -> None:
    """Append the checkpoint, unless it ends the file. Without this copy a rollback is invisible."""
    line = f"\n{json.dumps(note)}".encode()
    # No O_CREAT: a file that went missing must be noticed, not started afresh.
    with os.fdopen(os.open(path, os.O_RDWR | os.O_APPEND), "rb+", buffering=0) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(line)))
        if file.read() != line:
            file.write(line)
            os.fsync(file.fileno())


def copies(path: Path) -> list[str]:
    """A line that a crash cut short is passed over: the checkpoint is copied again after it."""
    with path.open("rb") as file:
        return [json.loads(line) for line in file if len(line) > 2 and line.rstrip().endswith(b'"')]
