"""What each note says against a threshold: read once, and kept after the text has expired."""

from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from more_itertools import chunked
from sqlalchemy import select

from chartlens.canonical import canonical, digest
from chartlens.store.database import Transaction
from chartlens.store.notes import texts_of
from chartlens.store.tables import measurements

from .thresholds import Threshold

CHUNK = 200


def measured(
    tx: Transaction, threshold: Threshold, patients: Mapping[UUID, UUID]
) -> Iterator[tuple[UUID, str, Any]]:
    """`patients` are by version. Gives each version's label and evidence, if it can have them."""
    key = digest(canonical(threshold.model_dump(exclude={"phrase"})))
    own = measurements.c
    stored = select(measurements).where(
        tx.among(own.key_id, set(patients.values())), own.threshold == key
    )
    unread = dict(patients)
    for row in tx.execute(stored).all():
        if unread.pop(row.version_id, None):
            label, spans = tx.key(row.key_id).unseal(row.sealed, f"{key} in {row.version_id}")
            yield row.version_id, label, spans
    for some in chunked(unread.items(), CHUNK):
        rows = []
        for version, text in texts_of(tx, dict(some)).items():
            found = threshold.read(text)
            sealed = tx.key(unread[version]).seal(found, f"{key} in {version}", pad=128)
            rows.append(
                {
                    "key_id": unread[version],
                    "threshold": key,
                    "version_id": version,
                    "sealed": sealed,
                }
            )
            yield version, *found
        tx.insert_missing(measurements, rows)
