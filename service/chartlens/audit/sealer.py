"""Gives committed records their gapless positions in the tree, and signs the result."""

import structlog
from sqlalchemy import delete, select

from chartlens.errors import SetupError, TamperedError
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.tables import audit_checkpoints, audit_leaves, unsealed_records

from .checkpoint import Checkpoint, Signer, copy_out
from .merkle import Frontier
from .records import leaf_of, records_at

CHUNK = 500
log = structlog.get_logger()


def seal(store: Store) -> None:
    """Any number of processes may call this; a lock lets one through at a time."""
    signer = Signer(store.keyring.signing_keys)
    with store.write() as tx:
        tx.lock(Lock.SEAL)
        newest = select(audit_checkpoints).order_by(audit_checkpoints.c.size.desc()).limit(1)
        last = tx.execute(newest).first()
        tree = Frontier(last.size, last.frontier) if last else Frontier()
        note, before = last and last.note, tree.size
        if note and signer.open(note) != (tree.size, tree.root()):
            raise TamperedError("the last checkpoint was changed; run `chartlens audit verify`")
        _extend(tx, tree)
        if tree.size > before:
            note = signer.sign(Checkpoint(tree.size, tree.root()))
            tx.insert(
                audit_checkpoints, [{"size": tree.size, "note": note, "frontier": tree.pack()}]
            )
    if note:
        try:
            copy_out(store.checkpoint_file, note)
        except OSError as error:
            raise SetupError(f"cannot write {store.checkpoint_file}: {error.strerror}") from None


def _extend(tx: Transaction, tree: Frontier) -> None:
    serial = unsealed_records.c.serial
    waiting = tx.execute(select(serial).order_by(serial)).scalars().all()
    for start in range(0, len(waiting), CHUNK):
        leaves = []
        for row in records_at(tx, waiting[start : start + CHUNK]):
            leaf = leaf_of(row.header, row.body)
            if tx.keyring.wrote(leaf, row.mac):
                leaves.append({"position": tree.size, "serial": row.serial, "hash": leaf})
                tree.append(leaf)
            else:  # it stays unsealed, where verification finds it
                log.error("a record was not written by Chartlens", action="seal", serial=row.serial)
        tx.insert(audit_leaves, leaves)
        tx.execute(delete(unsealed_records).where(tx.among(serial, [r["serial"] for r in leaves])))
