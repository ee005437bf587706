"""A part in transit: one file as a compact JWE, RSA-OAEP-256 with A256GCM and nothing else."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

from joserfc import jwe
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey
from pydantic import BaseModel, Field, model_validator

from chartlens.errors import InputError, TooLargeError
from chartlens.intake.limits import MAX_PART_BYTES
from chartlens.messages import validated

from .keyring import Keyring

ALGORITHMS = {"alg": "RSA-OAEP-256", "enc": "A256GCM"}
MAX_PARTS = 100_000
MAX_HEADER_BYTES = 64 * 2**10
MAX_ENVELOPE_BYTES = MAX_PART_BYTES * 4 // 3 + MAX_HEADER_BYTES + 2048
TOO_LARGE = f"a part may hold {MAX_PART_BYTES // 2**20} MiB; split the file into several parts"


class PartHeader(BaseModel):
    """The protected header's own fields. Readable by anyone who holds the part."""

    batch: str = Field(min_length=1, max_length=200)
    part: int = Field(ge=1)
    parts: int = Field(ge=1, le=MAX_PARTS)
    cty: str | None = None
    options: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _in_range(self) -> Self:
        if self.part > self.parts:
            raise ValueError("part is greater than parts")
        return self


class Registry(jwe.JWERegistry):
    max_protected_header_length = MAX_HEADER_BYTES
    max_ciphertext_length = MAX_ENVELOPE_BYTES


REGISTRY = Registry(algorithms=list(ALGORITHMS.values()), strict_check_header=False)


def seal_part(plaintext: bytes, header: PartHeader, public_jwk: dict[str, Any]) -> bytes:
    key = RSAKey.import_key(public_jwk)
    protected = {**ALGORITHMS, "kid": key.thumbprint(), **header.model_dump(exclude_none=True)}
    return jwe.encrypt_compact(protected, plaintext, key, registry=REGISTRY).encode()


class Opener:
    def __init__(self, private_pems: Sequence[bytes]) -> None:
        keys = [RSAKey.import_key(pem) for pem in private_pems]
        self._keys = {key.thumbprint(): key for key in keys}
        self._current = keys[-1]

    def public_key(self) -> dict[str, Any]:
        """The key as a JWK, and as PEM for senders that have no JOSE library."""
        key = self._current
        fields = {"kid": key.thumbprint(), "use": "enc", "alg": ALGORITHMS["alg"]}
        return {"jwk": key.as_dict(private=False) | fields, "pem": key.as_pem(False).decode()}

    def open(self, envelope: bytes) -> tuple[PartHeader, bytes]:
        if len(envelope) > MAX_ENVELOPE_BYTES:
            raise TooLargeError(TOO_LARGE)
        envelope = envelope.strip()
        protected = _protected_header(envelope)
        header = validated(PartHeader, protected, "the part's protected header")
        named = [key for kid, key in self._keys.items() if protected.get("kid", kid) == kid]
        if not named:
            raise InputError("the part was encrypted for another key; fetch this service's key")
        for key in reversed(named):
            with suppress(JoseError, ValueError, TypeError):
                plaintext = jwe.decrypt_compact(envelope, key, registry=REGISTRY).plaintext or b""
                break
        else:
            # One message for every cause: telling them apart would help a padding-oracle attack.
            raise InputError(
                "the part does not decrypt: it is damaged or cut short, or was made for another key"
            )
        if len(plaintext) > MAX_PART_BYTES:
            raise TooLargeError(TOO_LARGE)
        return header, plaintext


def _protected_header(envelope: bytes) -> dict[str, Any]:
    if envelope.count(b".") != 4:
        raise InputError(
            "the part is not a whole compact JWE (five fields joined by dots): "
            "it was cut short, or was not encrypted"
        )
    try:
        encoded = envelope[: min(envelope.index(b"."), MAX_HEADER_BYTES)]
        protected = dict(json.loads(base64.urlsafe_b64decode(encoded + b"==")))
    except (ValueError, TypeError, RecursionError):
        raise InputError("the part's protected header is damaged or too long") from None
    if "zip" in protected or any(protected.get(k) != v for k, v in ALGORITHMS.items()):
        raise InputError("a part must use alg RSA-OAEP-256 and enc A256GCM, with no zip")
    return protected


def opener_of(keyring: Keyring) -> Opener:
    """For the keys that the folder holds now."""
    return _opener(tuple(keyring.envelope_pems))


_opener = lru_cache(maxsize=2)(Opener)
