"""AES-256-GCM and HMAC-SHA-256 under one secret."""

import hmac
import os
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic_core import from_json, to_json

from chartlens.errors import TamperedError

FORMAT = b"\x01"
NONCE_BYTES = 12


def new_secret() -> bytes:
    return os.urandom(32)


class Key:
    """A ciphertext opens only under the `context` it was made for, so rows cannot be swapped."""

    def __init__(self, secret: bytes) -> None:
        self._aead = AESGCM(hmac.digest(secret, b"encrypt", "sha256"))
        self._mac_key = hmac.digest(secret, b"mac", "sha256")

    def encrypt(self, plaintext: bytes, context: str) -> bytes:
        nonce = os.urandom(NONCE_BYTES)
        return FORMAT + nonce + self._aead.encrypt(nonce, plaintext, FORMAT + context.encode())

    def decrypt(self, sealed: bytes, context: str) -> bytes:
        start = len(FORMAT) + NONCE_BYTES
        try:
            return self._aead.decrypt(
                sealed[len(FORMAT) : start], sealed[start:], sealed[:1] + context.encode()
            )
        except (InvalidTag, ValueError):
            raise TamperedError(f"stored {context} was changed, or the keys are wrong") from None

    def seal(self, value: Any, context: str, pad: int = 32) -> bytes:
        """Encrypt as JSON, padded so that the length does not tell `yes` from `no`."""
        text = to_json(value)
        return self.encrypt(text + b" " * (-len(text) % pad), context)

    def unseal(self, sealed: bytes, context: str) -> Any:
        return from_json(self.decrypt(sealed, context), cache_strings="keys")

    def mac(self, purpose: str, *fields: str | bytes) -> bytes:
        """Each field is prefixed with its length, so that no two lists of fields collide."""
        encoded = (f.encode() if isinstance(f, str) else f for f in (purpose, *fields))
        message = b"".join(len(data).to_bytes(8) + data for data in encoded)
        return hmac.digest(self._mac_key, message, "sha256")
