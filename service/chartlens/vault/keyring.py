"""The key files. They live outside the database; what they protect names their version."""

import hmac
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from chartlens.errors import SetupError, TamperedError

from .cipher import Key, new_secret

T = TypeVar("T")
VERSION_BYTES = 2


class Keyring:
    """Reads a kind of key on first use, so a worker's folder needs no envelope or signing key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def exists(self) -> bool:
        return any(self.folder.glob("*.key"))

    def create(self) -> None:
        """All of the keys appear, or none."""
        files = {
            "envelope-1.key": _pem(rsa.generate_private_key(65537, 3072)),
            "signing-1.key": _pem(ed25519.Ed25519PrivateKey.generate()),
            **{f"{kind}-1.key": new_secret() for kind in ("storage", "record", "lookup")},
        }
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(dir=self.folder.parent))
        try:
            for name, content in files.items():
                with open(staging / name, "xb", opener=private_opener) as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
            staging.rename(self.folder)
        except OSError as error:
            shutil.rmtree(staging)
            raise SetupError(
                f"cannot make the key folder {self.folder}: {error.strerror}"
            ) from None

    @cached_property
    def envelope_pems(self) -> list[bytes]:
        """Oldest first."""
        return list(self._versions("envelope", bytes).values())

    @cached_property
    def signing_keys(self) -> list[ed25519.Ed25519PrivateKey]:
        """Oldest first."""
        keys = self._versions("signing", lambda pem: serialization.load_pem_private_key(pem, None))
        return [key for key in keys.values() if isinstance(key, ed25519.Ed25519PrivateKey)]

    @cached_property
    def lookup(self) -> Key:
        """Turns identifiers and tokens into index values. It cannot rotate."""
        return self._versions("lookup", Key)[1]

    def wrap(self, secret: bytes, context: str) -> bytes:
        version = max(self._storage)
        return version.to_bytes(VERSION_BYTES) + self._storage[version].encrypt(secret, context)

    def unwrap(self, wrapped: bytes, context: str) -> bytes:
        key = self._storage.get(int.from_bytes(wrapped[:VERSION_BYTES]))
        if key is None:
            raise TamperedError(f"{context} names a storage key that is not in {self.folder}")
        return key.decrypt(wrapped[VERSION_BYTES:], context)

    def record_mac(self, leaf: bytes) -> bytes:
        version = max(self._record)
        return version.to_bytes(VERSION_BYTES) + self._record[version].mac("record", leaf)

    def wrote(self, leaf: bytes, mac: bytes) -> bool:
        key = self._record.get(int.from_bytes(mac[:VERSION_BYTES]))
        return key is not None and hmac.compare_digest(key.mac("record", leaf), mac[VERSION_BYTES:])

    @cached_property
    def _storage(self) -> dict[int, Key]:
        return self._versions("storage", Key)

    @cached_property
    def _record(self) -> dict[int, Key]:
        return self._versions("record", Key)

    def _versions(self, kind: str, parse: Callable[[bytes], T]) -> dict[int, T]:
        paths = {int(p.stem.split("-")[1]): p for p in self.folder.glob(f"{kind}-[0-9]*.key")}
        if not paths:
            raise SetupError(f"{self.folder} holds no {kind} key; restore the key folder")
        for path in paths.values():
            if path.stat().st_mode & 0o007:
                raise SetupError(f"{path} is open to every user; run chmod 600 on it")
        return {version: parse(paths[version].read_bytes()) for version in sorted(paths)}


def private_opener(path: str, flags: int) -> int:
    """For `open`: a file that it creates is readable by its owner alone."""
    return os.open(path, flags, 0o600)


def _pem(key: rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
