"""Signed statements of the tree's size and root, in the C2SP checkpoint format."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from chartlens.errors import InputError, TamperedError

ED25519 = b"\x01"


class Checkpoint(NamedTuple):
    size: int
    root: bytes


class Verifier:
    """Takes public keys in C2SP's form, `name+id+key`, and accepts a signature by any."""

    def __init__(self, public_keys: Iterable[str]) -> None:
        self.public_keys = list(public_keys)
        self._keys = {}
        try:
            for line in self.public_keys:
                origin, _, encoded = line.split("+", 2)
                raw = b64decode(encoded, validate=True)[1:]
                self._keys[origin, _key_id(origin, raw)] = Ed25519PublicKey.from_public_bytes(raw)
        except ValueError:
            raise InputError("that is no public key; `chartlens audit key` prints them") from None

    def open(self, note: str) -> Checkpoint:
        try:
            text, line = note.split("\n\n")
            origin, size, root = text.split("\n")
            encoded = line.removeprefix(f"\N{EM DASH} {origin} ").removesuffix("\n")
            signature = b64decode(encoded, validate=True)
            self._keys[origin, signature[:4]].verify(signature[4:], f"{text}\n".encode())
        except (ValueError, KeyError, InvalidSignature):
            raise TamperedError("a checkpoint's signature is not valid") from None
        return Checkpoint(int(size), b64decode(root))


class Signer(Verifier):
    """Signs with the newest key. The first key gives the log its name."""

    def __init__(self, keys: Sequence[Ed25519PrivateKey]) -> None:
        raws = [key.public_key().public_bytes_raw() for key in keys]
        origin = self._origin = f"chartlens/{sha256(raws[0]).hexdigest()[:16]}"
        self._private = keys[-1]
        self._id = _key_id(origin, raws[-1])
        super().__init__(
            f"{origin}+{_key_id(origin, raw).hex()}+{b64encode(ED25519 + raw).decode()}"
            for raw in raws
        )

    def sign(self, checkpoint: Checkpoint) -> str:
        text = f"{self._origin}\n{checkpoint.size}\n{b64encode(checkpoint.root).decode()}\n"
        signature = self._id + self._private.sign(text.encode())
        return f"{text}\n\N{EM DASH} {self._origin} {b64encode(signature).decode()}\n"


def claimed_size(note: str) -> int:
    """With no check of the signature."""
    return int(note.split("\n")[1])


def _key_id(origin: str, raw: bytes) -> bytes:
    return sha256(f"{origin}\n".encode() + ED25519 + raw).digest()[:4]
