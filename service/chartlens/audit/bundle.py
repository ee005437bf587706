"""Proofs from the store, and a bundle of them for an outsider. It holds no record's body."""

from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from uuid import UUID

from pydantic import Field
from sqlalchemy import func, select

from chartlens.actors import Actor
from chartlens.errors import ConflictError, InputError, NotFoundError
from chartlens.messages import Download, Fields, Position, Request
from chartlens.spreadsheets import json_lines
from chartlens.store.database import Store, Transaction
from chartlens.store.tables import audit_leaves, audit_records, unsealed_records

from .checkpoint import Signer, claimed_size
from .proofs import Tree
from .records import records_of_kind, restore_summary, write_record
from .sealer import last_checkpoint
from .search import Filters, conditions
from .verify import verify

CHUNK = 500


class Since(Request):
    earlier: Position | None = Field(default=None, description="An earlier checkpoint's size.")


class ProofRequest(Since):
    record: UUID | None = None


class BundleRequest(Since, Filters):
    pass


def log_state(store: Store, actor: Actor, _request: Request) -> Fields:
    """The last checkpoint, the public keys, what awaits its seal, and every restore."""
    actor.require("auditor", "admin")
    with store.read() as tx:
        last = last_checkpoint(tx)
        restores = records_of_kind(tx, "log.restored")
        return {
            "sealed": last.size if last else 0,
            "unsealed": tx.execute(select(func.count()).select_from(unsealed_records)).scalar(),
            "checkpoint": last and last.note,
            "public_keys": Signer(tx.keyring.signing_keys).public_keys,
            "restores": [restore_summary(header) for header, _ in restores],
        }


def verify_log(store: Store, actor: Actor, _request: Request) -> Fields:
    """As `chartlens audit verify`, on the service's host."""
    actor.require("auditor")
    report = vars(verify(store))
    with store.write() as tx:
        write_record(tx, "audit.read", actor.name, {"verified": report})
    return report


def prove(store: Store, actor: Actor, request: ProofRequest) -> Fields:
    """The last checkpoint, with a record's inclusion proof, or a consistency proof, or both."""
    head, tree = _start(store, actor, request, request.model_dump(mode="json"))
    if not request.record:
        return head
    for page in _pages(store, tree, Filters(record=request.record)):
        return head | page[0]
    raise NotFoundError("no sealed record has this id")


def export_bundle(store: Store, actor: Actor, request: BundleRequest) -> Download:
    """JSON Lines: the last checkpoint, each matching record's header and proof, and their count."""
    head, tree = _start(store, actor, request, request.as_recorded())

    def lines() -> Iterator[list[Fields]]:
        yield [head]
        count = 0
        for page in _pages(store, tree, request):
            count += len(page)
            yield page
        yield [{"records": count}]

    return Download("jsonl", json_lines(lines()))


def _start(store: Store, actor: Actor, request: Since, asked: Fields) -> tuple[Fields, Tree]:
    actor.require("auditor")
    with store.write() as tx:
        if not (last := last_checkpoint(tx)):
            raise ConflictError("no record is sealed yet")
        if (request.earlier or 0) > (size := claimed_size(last.note)):
            raise InputError(f"earlier: the log has only {size} sealed records")
        tree = Tree(_leaves(tx, size))
        write_record(tx, "audit.exported", actor.name, {"proofs": asked})
    head = {"format": 1, "checkpoint": last.note}
    if request.earlier:
        head |= {
            "earlier": request.earlier,
            "consistency": _encoded(tree.consistency(request.earlier)),
        }
    return head, tree


def _leaves(tx: Transaction, size: int) -> Iterator[bytes]:
    leaf = audit_leaves.c
    query = select(leaf.hash).where(leaf.position < size).order_by(leaf.position)
    return (row.hash for rows in tx.stream(query, 10_000) for row in rows)


def _pages(store: Store, tree: Tree, filters: Filters) -> Iterator[list[Fields]]:
    position, after = audit_leaves.c.position, -1
    joined = select(position, *audit_records.c["header", "body"]).join(
        audit_records, audit_records.c.serial == audit_leaves.c.serial
    )
    while True:
        with store.read() as tx:
            wanted = joined.where(position > after, position < tree.size, *conditions(tx, filters))
            if not (rows := tx.execute(wanted.order_by(position).limit(CHUNK)).all()):
                return
        after = rows[-1].position
        yield [
            {
                "position": row.position,
                "header": row.header,
                "body_sha256": sha256(row.body).hexdigest(),
                "inclusion": _encoded(tree.inclusion(row.position)),
            }
            for row in rows
        ]


def _encoded(proof: list[bytes]) -> list[str]:
    return [b64encode(node).decode() for node in proof]
