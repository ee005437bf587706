"""Gives committed records their gapless positions in the tree, and signs the result."""

from typing import Any

import structlog
from more_itertools import chunked
from sqlalchemy import Row, delete, select

from chartlens.errors import TamperedError
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.tables import audit_checkpoints, audit_leaves, unsealed_records

from . import witness
from .checkpoint import Checkpoint, Signer, claimed_size
from .merkle import Frontier
from .records import leaf_of, open_record, records_at

CHUNK = 500
log = structlog.get_logger()


def seal(store: Store, *, restored: bool = False) -> None:
    """Any number of processes may call this; a lock lets one through at a time."""
    with store.write() as tx:
        tx.lock(Lock.SEAL)
        signer = Signer(tx.keyring.signing_keys)
        last = last_checkpoint(tx)
        if not restored and is_rolled_back(store, tx):
            raise TamperedError(
                "the database is behind its checkpoint copy; if a backup was restored, "
                "run `chartlens audit restore`"
            )
        tree = Frontier(last.size, last.frontier) if last else Frontier()
        note, before = last and last.note, tree.size
        if note and signer.open(note) != (tree.size, tree.root()):
            raise TamperedError("the last checkpoint was changed; run `chartlens audit verify`")
        _extend(store, tx, tree)
        if tree.size > before:
            note = signer.sign(Checkpoint(tree.size, tree.root()))
            row = {"size": tree.size, "note": note, "frontier": tree.pack()}
            tx.insert(audit_checkpoints, [row])
    if note:
        witness.append(store.checkpoint_file, note)


def last_checkpoint(tx: Transaction) -> Row[Any] | None:
    return tx.execute(
        select(audit_checkpoints).order_by(audit_checkpoints.c.size.desc()).limit(1)
    ).first()


def is_rolled_back(store: Store, tx: Transaction) -> bool:
    """Not in a snapshot, which would miss a checkpoint that was copied a moment ago."""
    if (note := witness.last_checkpoint(store.checkpoint_file)) is None:
        return False
    same = (audit_checkpoints.c.size == claimed_size(note)) & (audit_checkpoints.c.note == note)
    return tx.execute(select(audit_checkpoints.c.size).where(same)).first() is None


def _extend(store: Store, tx: Transaction, tree: Frontier) -> None:
    serial = unsealed_records.c.serial
    waiting = tx.execute(select(serial).order_by(serial)).scalars().all()
    for serials in chunked(waiting, CHUNK):
        leaves = []
        for row in records_at(tx, serials):
            leaf = leaf_of(row.header, row.body)
            if not tx.keyring.wrote(leaf, row.mac):
                # It stays unsealed, where verification finds it.
                log.error("a record was not written by Chartlens", action="seal", serial=row.serial)
                continue
            leaves.append({"position": tree.size, "serial": row.serial, "hash": leaf})
            tree.append(leaf)
            if row.kind == "patient.erased":
                witness.append(store.checkpoint_file, open_record(tx, row)[1]["erasure"])
        tx.insert(audit_leaves, leaves)
        tx.execute(delete(unsealed_records).where(tx.among(serial, [r["serial"] for r in leaves])))
