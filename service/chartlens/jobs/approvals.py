"""In the service, a site's policy is used only once its digest has been approved.

The digest covers the policy's validations. An approval is its audit record, and nothing else.
"""

from functools import cache

from pydantic import Field
from sqlalchemy import select

from chartlens.actors import Actor
from chartlens.audit.records import Kind, open_record, write_record
from chartlens.errors import ConflictError, InputError
from chartlens.messages import Fields, Reason, Request
from chartlens.policy.loading import named_files, named_policy
from chartlens.policy.schema import Name, Policy
from chartlens.store.database import Store, Transaction
from chartlens.store.policies import save_document
from chartlens.store.tables import audit_records

KINDS = ("policy.approved", "policy.withdrawn")


class Approval(Request):
    policy: Name
    digest: str = Field(max_length=64, description="As `policy check` prints it.")
    reason: Reason
    withdraw: bool = False


def approve_policy(store: Store, actor: Actor, approval: Approval) -> Fields:
    """Approve a site's policy as it stands in the service's folder, or withdraw that."""
    actor.require("admin")
    policy = named_policy(approval.policy, store.policy_dir)
    if policy.digest != approval.digest:
        raise ConflictError(f"the service's copy of that policy has the digest {policy.digest}")
    body = {"policy": policy.name, "version": policy.version, "reason": approval.reason}
    with store.write() as tx:
        save_document(tx, policy)
        kind: Kind = "policy.withdrawn" if approval.withdraw else "policy.approved"
        write_record(tx, kind, actor.name, body, policy=policy.digest)
    return body | {"digest": policy.digest, "approved": not approval.withdraw}


def require_approval(store: Store, tx: Transaction, policy: Policy) -> None:
    if store.embedded or policy.digest in _shipped():
        return
    record = audit_records.c
    about = select(audit_records).where(
        record.kind.in_(KINDS), record.policy_digest == policy.digest
    )
    last = tx.execute(about.order_by(record.serial.desc()).limit(1)).first()
    header = open_record(tx, last)[0] if last else {}
    if (header.get("kind"), header.get("policy")) != ("policy.approved", policy.digest):
        raise InputError(
            f"this version of policy {policy.name} is not approved; an admin can run "
            f"`chartlens policy approve NAME --digest {policy.digest}`"
        )


@cache
def _shipped() -> set[str]:
    return {named_policy(name).digest for name in named_files(None)}
