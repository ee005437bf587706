import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from chartlens.access import TokenRequest, create_token, revoke_token
from chartlens.audit.sealer import seal
from chartlens.audit.verify import verify
from chartlens.errors import TamperedError
from chartlens.store.tables import metadata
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
        (
            "UPDATE audit_leaves SET hash = (SELECT mac FROM audit_records WHERE serial = 1)",
            "from 0 to 3",
        ),
        ("UPDATE answers SET sealed = note_mac", "record 3: the answer that is served differs"),
        ("UPDATE answers SET model = 'other'", "record 3: the answer that is served differs"),
        ("DELETE FROM answers WHERE serial = 4", "record 4: the answer that is served differs"),
        ("UPDATE entries SET record_serial = 7 - record_serial", "record 3: its batch no longer"),
        ("UPDATE entries SET state = 'skipped'", "record 3: its batch no longer"),
        ("UPDATE note_versions SET withdrawn = 'retracted'", "whether it stands"),
    ],
)
def test_tampering_is_found(store, batch, statement, finding):
    as_owner(store, statement)
    assert finding in " ".join(verify(store).problems)


def test_records_that_change_places_are_found(store, batch):
    as_owner(
        store,
        "UPDATE audit_leaves SET position = 99 WHERE position = 2",
        "UPDATE audit_leaves SET position = 2 WHERE position = 3",
        "UPDATE audit_leaves SET position = 3 WHERE position = 99",
    )
    assert verify(store).problems == ["the leaves from 0 to 3 do not match their checkpoint"]


@pytest.mark.parametrize("change", ["roles = 'admin'", "cohorts = '*'", "revoked_at = NULL"])
def test_a_right_that_the_log_did_not_give_is_found(store, change):
    token = create_token(store, "admin", TokenRequest(name="feed", roles={"submitter"}))
    revoke_token(store, "admin", token["id"])
    assert verify(store).problems == []
    as_owner(store, f"UPDATE tokens SET {change}")
    assert verify(store).problems == [
        f"token {token['id']} has rights that the log did not give it"
    ]


def test_a_rollback_that_leaves_the_database_consistent_is_found(store, batch):
    rows(store, batch)
    seal(store)
    as_owner(
        store,
        "DELETE FROM audit_checkpoints WHERE size > 4",
        *(f"DELETE FROM audit_{t} WHERE serial > 4" for t in ("leaves", "patients", "records")),
    )
    (problem,) = verify(store).problems
    assert problem.endswith("sizes 5 to 5 that the database lacks: it was rolled back")
    with pytest.raises(TamperedError, match="audit restore"):
        seal(store)


def test_a_changed_answer_is_never_served(store, batch):
    as_owner(store, f"UPDATE audit_records SET body = {OTHER_BODY} WHERE serial = {SCREENED}")
    with pytest.raises(TamperedError):
        rows(store, batch)
