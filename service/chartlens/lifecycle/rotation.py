"""New versions of keys. Running processes pick them up, and no audit record is rewritten."""

from sqlalchemy import bindparam, func, select, update

from chartlens.audit.records import write_record
from chartlens.errors import InputError
from chartlens.store.database import Store, Transaction
from chartlens.store.dialect import Lock
from chartlens.store.tables import data_keys
from chartlens.vault.keyring import VERSION_BYTES, Rotating

CHUNK = 2000


def rotate(store: Store, actor: str, kind: Rotating) -> int:
    """Gives the new version."""
    with store.write() as tx:
        version = store.keyring.newest(kind) + 1
        write_record(tx, "key.rotated", actor, {"kind": kind, "version": version})
        store.keyring.add(kind, version)
    return version


def retire(store: Store, actor: str, kind: Rotating) -> list[int]:
    """Delete the older versions of a key, after wrapping every data key under the newest."""
    if kind not in ("storage", "envelope"):
        raise InputError(f"old {kind} keys are needed to verify the log, and stay")
    while kind == "storage":
        with store.write() as tx:
            if not _rewrap(tx):
                break
    with store.write() as tx:
        # Data keys are made under these locks, so none is on its way under an old version.
        tx.lock(Lock.RUNS)
        tx.lock(Lock.INTAKE)
        while kind == "storage" and _rewrap(tx):
            pass
        older = [own for own in store.keyring.files(kind) if own < store.keyring.newest(kind)]
        write_record(tx, "key.retired", actor, {"kind": kind, "versions": older})
    for version in older:
        store.keyring.files(kind)[version].unlink()
    return older


def _rewrap(tx: Transaction) -> bool:
    keyring = tx.keyring
    newest = keyring.newest("storage").to_bytes(VERSION_BYTES)
    old = select(data_keys).where(func.substr(data_keys.c.wrapped, 1, VERSION_BYTES) != newest)
    rows = [
        {"key": row.id, "wrapped": keyring.wrap(keyring.unwrap(row.wrapped, row.id), row.id)}
        for row in tx.execute(old.limit(CHUNK))
    ]
    if rows:
        tx.execute(update(data_keys).where(data_keys.c.id == bindparam("key")), rows)
    return bool(rows)
