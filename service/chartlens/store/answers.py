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


def row_digest(row: Mapping[Any, Any]) -> str:
    """What the audit record's header holds of the row; it takes no key to check."""
    clear = f"{row['key_id']} {_context(row)}".encode()
    return sha256(clear + row["note_mac"] + row["sealed"]).hexdigest()


def register_model(tx: Transaction, model: str, locator: str) -> None:
    tx.upsert(models, [{"model": model, "locator": locator, "loaded_at": tx.now}])


def current_model(tx: Transaction) -> Row[Any] | None:
    return tx.execute(select(models).order_by(models.c.loaded_at.desc()).limit(1)).first()


def _context(row: Mapping[Any, Any]) -> str:
    return f"answers to {row['version_id']} under {row['policy_digest']} by {row['model']}"
