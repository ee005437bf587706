"""Policies and cohorts, stored once by digest for as long as the records that name them."""

import json
from functools import lru_cache
from typing import Protocol

from sqlalchemy import select

from chartlens import canonical
from chartlens.errors import TamperedError
from chartlens.policy.schema import Policy

from .database import Transaction
from .tables import audit_policies


class Document(Protocol):
    """A policy, or a cohort's definition."""

    @property
    def digest(self) -> str: ...
    @property
    def document(self) -> str: ...


def save_document(tx: Transaction, own: Document) -> None:
    tx.insert_missing(audit_policies, [{"digest": own.digest, "document": own.document}])


def stored_document(tx: Transaction, digest: str) -> str:
    query = select(audit_policies.c.document).where(audit_policies.c.digest == digest)
    document: str | None = tx.execute(query).scalar()
    if document is None or canonical.digest(document) != digest:
        raise TamperedError(f"policy {digest} is missing or was changed")
    return document


def stored_policy(tx: Transaction, digest: str) -> Policy:
    return _parsed(stored_document(tx, digest))


@lru_cache(maxsize=64)
def _parsed(document: str) -> Policy:
    return Policy.from_document(json.loads(document))
