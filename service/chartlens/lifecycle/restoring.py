"""After a backup is restored: a signed record of what was lost, and the erasures again."""

from uuid import UUID

from sqlalchemy import select

from chartlens.audit import witness
from chartlens.audit.checkpoint import Signer
from chartlens.audit.records import records_of_kind, write_record
from chartlens.audit.sealer import is_rolled_back, last_checkpoint, seal
from chartlens.errors import ConflictError
from chartlens.messages import Fields
from chartlens.store.database import Store
from chartlens.store.dialect import Lock
from chartlens.store.patients import same_people
from chartlens.store.tables import audit_records

from .erasure import erase


def begin_epoch(store: Store, actor: str, reason: str) -> Fields:
    path = store.checkpoint_file
    with store.write() as tx:
        tx.lock(Lock.INTAKE)
        tx.lock(Lock.SEAL)
        if not is_rolled_back(store, tx):
            raise ConflictError("the database is not behind its checkpoint copy; nothing was lost")
        end = witness.length(path)
        lost = witness.last_checkpoint(path) or ""
        kept = last_checkpoint(tx)
        erased = 0
        found = {
            "epoch": 2 + len(list(records_of_kind(tx, "log.restored"))),
            # The positions of the lost records, and the last checkpoint that covered them.
            "lost": [kept.size if kept else 0, Signer(tx.keyring.signing_keys).open(lost).size - 1],
            "lost_checkpoint": lost,
        }
        write_record(tx, "log.restored", actor, {"reason": reason}, witnessed=end, **found)
        for item in witness.items(path, 0, end):
            if isinstance(item, dict):
                recorded = select(audit_records.c.serial).where(
                    audit_records.c.id == UUID(item["id"])
                )
                if not tx.execute(recorded).first():
                    merged = same_people(tx, map(UUID, item["patients"])).values()
                    patients = sorted({*item["patients"], *(str(p) for own in merged for p in own)})
                    erase(tx, actor, item | {"patients": patients}, "erased before the restore")
                    erased += 1
    seal(store, restored=True)
    return found | {"erased_again": erased}
