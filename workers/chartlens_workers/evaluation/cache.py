"""What the model has read or written for an evaluation, so that it does each thing once."""

import hashlib
import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from chartlens.decision.readout import scored
from chartlens.decision.trajectory import Trajectory
from chartlens.errors import InputError
from chartlens.vault.cipher import Key
from chartlens_workers.prompting import Asked
from chartlens_workers.reader import Reader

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
    asked: Mapping[str, Asked],
    answer_ids: Sequence[int],
    nudges: "Mapping[str, Nudge] | None" = None,
    keep_states: bool = False,
) -> dict[str, list[Trajectory]]:
    """`Reader.read`, for the questions that the cache lacks. Kept states serve any readout."""

    def mark(name: str, with_states: bool) -> bytes:
        own = replace(asked[name], readout=None) if with_states else asked[name]
        found = reader.fingerprint(own, answer_ids)
        if nudge := (nudges or {}).get(name):
            found += hashlib.sha256(nudge.layer.to_bytes(2) + nudge.vector.tobytes()).digest()
        return found

    known = {}
    for name, own in asked.items():
        if found := _with_states(cache, mark(name, True)):
            known[name] = [scored(trajectory, own.readout, keep_states) for trajectory in found]
        elif not keep_states and (found := _kept(cache, mark(name, False))):
            known[name] = found
    unread = {name: own for name, own in asked.items() if name not in known}
    for name, read in reader.read(unread, answer_ids, nudges, keep_states).items():
        known[name], where = read, mark(name, keep_states)
        cache.put("trajectories", where, json.dumps([t.pack() for t in read]).encode())
        if keep_states:
            cache.put("states", where, np.array([t.states for t in read]).tobytes())
    return {name: known[name] for name in asked}


def _kept(cache: Cache, mark: bytes) -> list[Trajectory]:
    return [Trajectory.unpack(t) for t in json.loads(cache.get("trajectories", mark) or "[]")]


def _with_states(cache: Cache, mark: bytes) -> list[Trajectory]:
    if not (packed := cache.get("states", mark)):
        return []
    found = _kept(cache, mark)
    states = np.frombuffer(packed, np.float32).reshape(len(found), len(found[0].logits), -1)
    return [replace(t, states=own) for t, own in zip(found, states, strict=True)]
