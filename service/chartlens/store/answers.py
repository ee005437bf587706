"""Released answers in a small row for each note, so that cohorts parse no trajectories."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import Row, select

from .database import Transaction
from .tables import models

ANSWER_BYTES = 128  # the room for each, so that a row's length does not count the Yes answers


class Released(NamedTuple):
    answer: str
    best_guess: str
    probability: float | None
    evidence: list[tuple[int, int]]
    validation: str


def model_key(digest: str, precision: str) -> str:
    return f"{digest}/{precision}"


def sealed_row(
    tx: Transaction, record: UUID, released: Mapping[str, Released], **columns: Any
) -> dict[str, Any]:
    room = ANSWER_BYTES * (len(released) + 1)
    content = [record, released]
    return columns | {"sealed": tx.key(columns["key_id"]).seal(content, _context(columns), room)}


def opened(tx: Transaction, row: Row[Any]) -> tuple[str, dict[str, list[Any]]]:
    """The audit record's id, and each question's `Released` as a list."""
    record, released = tx.key(row.key_id).unseal(row.sealed, _context(row._mapping))
    return record, released


def row_digest(row: Mapping[str, Any]) -> str:
    """What an audit record's header holds of a row that is served; it takes no key to check."""
    values = (row[name] for name in sorted(row) if name != "serial")
    fields = [value if isinstance(value, bytes) else str(value).encode() for value in values]
    return sha256(b"".join([len(field).to_bytes(4) + field for field in fields])).hexdigest()


def register_model(tx: Transaction, model: str, name: str, locator: str) -> None:
    tx.upsert(models, [{"model": model, "name": name, "locator": locator, "loaded_at": tx.now}])


def current_model(tx: Transaction) -> Row[Any] | None:
    return tx.execute(select(models).order_by(models.c.loaded_at.desc()).limit(1)).first()


def _context(row: Mapping[Any, Any]) -> str:
    return f"answers to {row['version_id']} under {row['policy_digest']} by {row['model']}"
