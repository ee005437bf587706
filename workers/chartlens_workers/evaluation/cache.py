"""What the model has read or written for an evaluation, so that it does each thing once."""

import hashlib
import json
import sqlite3
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chartlens.decision.trajectory import Trajectory
from chartlens.errors import InputError
from chartlens.vault.cipher import Key
from chartlens_workers.reader import NotePrompts, Reader

if TYPE_CHECKING:
    from chartlens_workers.engine.lens import Nudge


class Cache:
    """An SQLite file of encrypted values under keyed names. Each is committed as it is made."""

    def __init__(self, path: Path, key: Key) -> None:
        self._key = key
        try:
            path.touch(mode=0o600)
            self._database = sqlite3.connect(path, timeout=60, isolation_level=None)
            self._database.execute("CREATE TABLE IF NOT EXISTS kept (name PRIMARY KEY, value)")
        except (OSError, sqlite3.DatabaseError) as error:
            raise InputError(f"cannot use {path} as a cache: {error}") from None

    def get(self, kind: str, fingerprint: bytes) -> bytes | None:
        name = self._key.mac(kind, fingerprint)
        row = self._database.execute("SELECT value FROM kept WHERE name = ?", [name]).fetchone()
        return self._key.decrypt(row[0], f"cache entry {name.hex()}") if row else None

    def put(self, kind: str, fingerprint: bytes, value: bytes) -> None:
        name = self._key.mac(kind, fingerprint)
        sealed = self._key.encrypt(value, f"cache entry {name.hex()}")
        self._database.execute("REPLACE INTO kept VALUES (?, ?)", [name, sealed])


def read_once(
    reader: Reader,
    cache: Cache,
    prompts: NotePrompts,
    nudges: "Mapping[str, Nudge] | None" = None,
    keep_states: bool = False,
) -> dict[str, list[Trajectory]]:
    """`Reader.read`, for the questions that the cache lacks."""
    marks = reader.fingerprints(prompts)
    for name, nudge in (nudges or {}).items():
        marks[name] += hashlib.sha256(nudge.layer.to_bytes(2) + nudge.vector.tobytes()).digest()
    known = {q: found for q, mark in marks.items() if (found := _kept(cache, mark, keep_states))}
    read = reader.read(prompts, known, nudges, keep_states)
    for name in read.keys() - known.keys():
        packed = [trajectory.pack() for trajectory in read[name]]
        cache.put("trajectories", marks[name], json.dumps(packed).encode())
        if keep_states:
            cache.put("states", marks[name], np.array([t.states for t in read[name]]).tobytes())
    return read


def _kept(cache: Cache, mark: bytes, with_states: bool) -> list[Trajectory]:
    found = [Trajectory.unpack(t) for t in json.loads(cache.get("trajectories", mark) or "[]")]
    if not with_states:
        return found
    if not (packed := cache.get("states", mark)):
        return []
    states = np.frombuffer(packed, np.float32).reshape(len(found), len(found[0].logits), -1)
    return [replace(t, states=own) for t, own in zip(found, states, strict=True)]
