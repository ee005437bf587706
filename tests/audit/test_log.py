from hashlib import sha256

import pytest
from sqlalchemy import delete, select, text
from sqlalchemy.exc import DBAPIError

from chartlens.audit.merkle import Frontier, leaf_hash
from chartlens.audit.records import open_record
from chartlens.audit.sealer import seal
from chartlens.audit.verify import verify
from chartlens.errors import TamperedError
from chartlens.store.patients import named
from chartlens.store.tables import audit_records, data_keys, metadata
from tests.batches import note, rows, screen

AUDIT_TABLES = [name for name in metadata.tables if name.startswith("audit_")]
SCREENED = "(SELECT max(serial) FROM audit_records WHERE kind = 'note.screened')"
OTHER_BODY = "(SELECT body FROM audit_records WHERE serial = 1)"


@pytest.fixture
def batch(store, reader):
    batch = screen(store, reader, note(), note("n2", "No gout.", "p2"))
    seal(store)
    return batch


def as_owner(store, *statements):
    """The database's owner can drop the triggers."""
    with store.write() as tx:
        for table in AUDIT_TABLES:
            if store.engine.name == "sqlite":
                tx.execute(text(f"DROP TRIGGER {table}_no_update"))
                tx.execute(text(f"DROP TRIGGER {table}_no_delete"))
            else:
                tx.execute(text(f"ALTER TABLE {table} DISABLE TRIGGER USER"))
        for statement in statements:
            assert tx.execute(text(statement)).rowcount


def test_the_frontier_gives_the_root_of_rfc_6962():
    def root(items):
        if len(items) == 1:
            return sha256(b"\0" + items[0]).digest()
        split = 1 << (len(items) - 1).bit_length() - 1
        return sha256(b"\1" + root(items[:split]) + root(items[split:])).digest()

    tree, items = Frontier(), [bytes([at]) for at in range(70)]
    for size, item in enumerate(items, 1):
        tree = Frontier(tree.size, tree.pack())
        tree.append(leaf_hash(item))
        assert tree.root() == root(items[:size])


def test_a_whole_log_verifies_and_the_database_refuses_to_change_it(store, batch):
    report = verify(store)
    assert (report.problems, report.sealed, report.unsealed) == ([], 4, 0)
    for table in AUDIT_TABLES:
        column = metadata.tables[table].c[0].name
        for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET {column} = {column}"):
            with pytest.raises(DBAPIError, match="append-only"), store.write() as tx:
                tx.execute(text(statement))


@pytest.mark.parametrize(
    ("statement", "finding"),
    [
        (f"UPDATE audit_records SET body = {OTHER_BODY} WHERE serial = {SCREENED}", "forged"),
        ("UPDATE audit_records SET header = replace(header, 'gout', 'gerd')", "forged"),
        ("UPDATE audit_records SET actor = 'other'", "search column"),
        (f"DELETE FROM audit_records WHERE serial = {SCREENED}", "is missing"),
        (
            "UPDATE audit_decisions SET lines = replace(lines, 'gout', 'gerd')",
            "audit_decisions differ",
        ),
        ("DELETE FROM audit_patients", "audit_patients differ"),
        ("UPDATE audit_policies SET document = '{}'", "was changed"),
        ("DELETE FROM audit_leaves WHERE position = 1", "position 1 is missing"),
        ("DELETE FROM audit_checkpoints", "outside copy"),
        ("DELETE FROM data_keys WHERE id IN (SELECT id FROM patients)", "key to its body"),
    ],
)
def test_tampering_is_found(store, batch, statement, finding):
    as_owner(store, statement)
    assert finding in " ".join(verify(store).problems)


def test_a_rollback_that_leaves_the_database_consistent_is_found(store, batch):
    rows(store, batch)
    seal(store)
    as_owner(
        store,
        "DELETE FROM audit_checkpoints WHERE size > 4",
        *(f"DELETE FROM audit_{t} WHERE serial > 4" for t in ("leaves", "patients", "records")),
    )
    (problem,) = verify(store).problems
    assert "rolled back" in problem


def test_a_changed_answer_is_never_served(store, batch):
    as_owner(store, f"UPDATE audit_records SET body = {OTHER_BODY} WHERE serial = {SCREENED}")
    with pytest.raises(TamperedError):
        rows(store, batch)


def test_destroying_a_patients_key_closes_that_patients_records_alone(store, batch):
    with store.write() as tx:
        tx.execute(delete(data_keys).where(data_keys.c.id.in_(named(tx, "p1"))))
        screened = select(audit_records).where(audit_records.c.kind == "note.screened")
        first, second = tx.execute(screened.order_by("serial"))
        assert open_record(tx, second)[1]["patient_id"] == "p2"
        with pytest.raises(TamperedError, match="missing"):
            open_record(tx, first)
