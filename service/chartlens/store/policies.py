"""Policies, stored once by digest for as long as the records that name them."""

import json

from sqlalchemy import select

from chartlens import canonical
from chartlens.errors import TamperedError
from chartlens.policy.schema import Policy

from .database import Transaction
from .tables import audit_policies


def save_policy(tx: Transaction, policy: Policy) -> None:
    tx.insert_missing(audit_policies, [{"digest": policy.digest, "document": policy.document}])


def stored_policy(tx: Transaction, digest: str) -> Policy:
    query = select(audit_policies.c.document).where(audit_policies.c.digest == digest)
    document = tx.execute(query).scalar()
    if document is None or canonical.digest(document) != digest:
        raise TamperedError(f"policy {digest} is missing or was changed")
    return Policy.from_document(json.loads(document))
