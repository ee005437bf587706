"""The key files. They live outside the database; what they protect names their version."""

import hmac
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args
from uuid import UUID, uuid4

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from chartlens.errors import SetupError, UnavailableError

from .cipher import Key, new_secret

T = TypeVar("T")
Rotating = Literal["storage", "envelope", "signing", "record"]
KINDS = (*get_args(Rotating), "lookup")
VERSION_BYTES = 2


class Keyring:
    """Reads a kind of key on first use, so a worker's folder needs no envelope or signing key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._read: dict[str, Any] = {}
        self._names: list[str] = []

    def refresh(self) -> None:
        """Forget the keys if a file has come or gone."""
        with suppress(OSError):
            if (names := sorted(os.listdir(self.folder))) != self._names:  # noqa: PTH208
                self._read, self._names = {}, names

    def exists(self) -> bool:
        return any(self.folder.glob("*.key"))

    def create(self) -> None:
        """All of the keys appear, or none."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(dir=self.folder.parent))
        try:
            for kind in KINDS:
                _write_new(staging / f"{kind}-1.key", kind)
            staging.rename(self.folder)
        except OSError as error:
            shutil.rmtree(staging)
            raise SetupError(
                f"cannot make the key folder {self.folder}: {error.strerror}"
            ) from None

    def add(self, kind: Rotating, version: int) -> None:
        """No process ever sees half a key, and no key is replaced."""
        unfinished = self.folder / f".{uuid4()}"
        try:
            _write_new(unfinished, kind)
            # A key that root made, and that the service could not read, would stop it.
            os.chown(unfinished, self.folder.stat().st_uid, -1)
            (self.folder / f"{kind}-{version}.key").hardlink_to(unfinished)
            folder = os.open(self.folder, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
        except OSError as error:
            raise SetupError(f"cannot add a key to {self.folder}: {error.strerror}") from None
        finally:
            with suppress(OSError):
                unfinished.unlink()

    def files(self, kind: str) -> dict[int, Path]:
        return {int(p.stem.split("-")[1]): p for p in self.folder.glob(f"{kind}-[0-9]*.key")}

    def newest(self, kind: Rotating) -> int:
        return max(self.files(kind), default=0)

    @property
    def envelope_pems(self) -> list[bytes]:
        """Oldest first."""
        return list(self._versions("envelope", bytes).values())

    @property
    def signing_keys(self) -> list[ed25519.Ed25519PrivateKey]:
        """Oldest first."""
        keys = self._versions("signing", lambda pem: serialization.load_pem_private_key(pem, None))
        return [key for key in keys.values() if isinstance(key, ed25519.Ed25519PrivateKey)]

    @property
    def lookup(self) -> Key:
        """Turns identifiers and tokens into index values. It cannot rotate."""
        return self._versions("lookup", Key)[1]

    def wrap(self, secret: bytes, key_id: UUID) -> bytes:
        version = max(keys := self._versions("storage", Key))
        return version.to_bytes(VERSION_BYTES) + keys[version].encrypt(secret, f"key {key_id}")

    def unwrap(self, wrapped: bytes, key_id: UUID) -> bytes:
        if (key := self._named("storage", wrapped)) is None:
            name = f"storage-{int.from_bytes(wrapped[:VERSION_BYTES])}.key"
            raise UnavailableError(f"{self.folder} lacks the storage key {name}; copy it there")
        return key.decrypt(wrapped[VERSION_BYTES:], f"key {key_id}")

    def record_mac(self, leaf: bytes) -> bytes:
        version = max(keys := self._versions("record", Key))
        return version.to_bytes(VERSION_BYTES) + keys[version].mac("record", leaf)

    def wrote(self, leaf: bytes, mac: bytes) -> bool:
        key = self._named("record", mac)
        return key is not None and hmac.compare_digest(key.mac("record", leaf), mac[VERSION_BYTES:])

    def _named(self, kind: str, made: bytes) -> Key | None:
        if (version := int.from_bytes(made[:VERSION_BYTES])) not in self._versions(kind, Key):
            self.refresh()  # it may have been added a moment ago
        return self._versions(kind, Key).get(version)

    def _versions(self, kind: str, parse: Callable[[bytes], T]) -> dict[int, T]:
        read = self._read
        if kind not in read:
            if not (paths := self.files(kind)):
                raise SetupError(
                    f"this user finds no {kind} key in {self.folder}; "
                    "check who owns it, or restore the key folder"
                )
            found = {}
            for version, path in sorted(paths.items()):
                with suppress(FileNotFoundError):  # retired a moment ago
                    found[version] = parse(_private_bytes(path))
            read[kind] = found
        versions: dict[int, T] = read[kind]
        return versions


def private_opener(path: str, flags: int) -> int:
    """For `open`: a file that it creates is readable by its owner alone."""
    return os.open(path, flags, 0o600)


def _private_bytes(path: Path) -> bytes:
    if path.stat().st_mode & 0o007:
        raise SetupError(f"{path} is open to every user; run chmod 600 on it")
    try:
        return path.read_bytes()
    except PermissionError:
        raise SetupError(f"this user cannot read {path}; run chown on it") from None


def _write_new(path: Path, kind: str) -> None:
    if kind == "envelope":
        content = _pem(rsa.generate_private_key(65537, 3072))
    else:
        content = _pem(ed25519.Ed25519PrivateKey.generate()) if kind == "signing" else new_secret()
    with open(path, "xb", opener=private_opener) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _pem(key: rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
