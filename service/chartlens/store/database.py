"""A store is a database, the keys that open it, and the folder that witnesses its log."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import UUID

from sqlalchemy import ColumnElement, Connection, Engine, Table, select

from chartlens.errors import TamperedError
from chartlens.vault.cipher import Key, new_secret
from chartlens.vault.keyring import Keyring

from . import dialect
from .tables import data_keys

LOG_KEY = UUID(int=0)  # encrypts what belongs to no patient and no batch
Clock = Callable[[Connection], datetime]


class Transaction:
    """A connection, with the data keys that it has unwrapped. They are forgotten when it ends."""

    def __init__(self, connection: Connection, keyring: Keyring, clock: Clock) -> None:
        self.connection = connection
        self.execute = connection.execute
        self.keyring, self._clock = keyring, clock
        self._keys: dict[UUID, Key] = {}

    @cached_property
    def now(self) -> datetime:
        return self._clock(self.connection)

    def lock(self, name: dialect.Lock) -> None:
        dialect.lock(self.connection, name)

    def among(self, column: ColumnElement[Any], values: Iterable[Any]) -> ColumnElement[bool]:
        return dialect.among(self.connection, column, values)

    def stream(self, query: Any, size: int) -> Iterator[Sequence[Any]]:
        """A large result, some rows at a time."""
        return self.execute(query, execution_options={"yield_per": size}).partitions()

    def insert(self, table: Table, rows: dialect.Rows) -> None:
        dialect.insert_many(self.connection, table, rows)

    def insert_numbered(self, table: Table, rows: dialect.Rows) -> list[int]:
        return dialect.insert_numbered(self.connection, table, rows)

    def insert_missing(self, table: Table, rows: dialect.Rows) -> None:
        dialect.insert_missing(self.connection, table, rows)

    def upsert(self, table: Table, rows: dialect.Rows) -> None:
        dialect.upsert(self.connection, table, rows)

    def create_keys(self, ids: Iterable[UUID]) -> None:
        secrets = {key_id: new_secret() for key_id in ids}
        self._keys |= {key_id: Key(secret) for key_id, secret in secrets.items()}
        self.insert(
            data_keys,
            [{"id": i, "wrapped": self.keyring.wrap(s, i)} for i, s in secrets.items()],
        )

    def load_keys(self, ids: Iterable[UUID]) -> set[UUID]:
        """Gives those that exist."""
        wanted = set(ids)
        if missing := {key_id for key_id in wanted if key_id not in self._keys}:
            for row in self.execute(select(data_keys).where(self.among(data_keys.c.id, missing))):
                self._keys[row.id] = Key(self.keyring.unwrap(row.wrapped, row.id))
        return {key_id for key_id in wanted if key_id in self._keys}

    def key(self, key_id: UUID) -> Key:
        if key_id not in self._keys:
            self.load_keys([key_id])
            if key_id not in self._keys:
                raise TamperedError(f"data key {key_id} is missing")
        return self._keys[key_id]

    def forget_keys(self) -> None:
        """Bounds the memory of a transaction that meets very many patients."""
        self._keys.clear()


@dataclass(frozen=True)
class Store:
    engine: Engine
    keyring: Keyring
    checkpoint_file: Path
    policy_dir: Path | None = None  # the site's policies and cohorts
    max_queued: int | None = None  # notes, beyond which a part is refused
    clock: Clock = dialect.now

    @property
    def embedded(self) -> bool:
        return self.engine.name == "sqlite"

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction(write=False, snapshot=True)

    def write(self, *, snapshot: bool = False) -> AbstractContextManager[Transaction]:
        return self._transaction(write=True, snapshot=snapshot)

    @contextmanager
    def _transaction(self, *, write: bool, snapshot: bool) -> Iterator[Transaction]:
        self.keyring.refresh()
        with self.engine.connect() as connection:
            dialect.begin(connection, write=write, snapshot=snapshot)
            yield Transaction(connection, self.keyring, self.clock)
            connection.commit()
