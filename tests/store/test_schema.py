import shutil

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from chartlens.errors import SetupError, UnavailableError
from chartlens.lifecycle.rotation import retire, rotate
from chartlens.store.opening import embedded_store
from chartlens.store.tables import metadata


def test_the_migrations_build_the_tables_that_the_code_uses(store):
    with store.read() as tx:
        assert compare_metadata(MigrationContext.configure(tx.connection), metadata) == []


def test_a_store_does_not_open_under_other_keys_and_never_gets_new_ones(tmp_path):
    for name in ("a", "b"):
        embedded_store(tmp_path / name, create=True)
    shutil.rmtree(tmp_path / "a/keys")
    with pytest.raises(SetupError, match="restore the key folder"):
        embedded_store(tmp_path / "a", create=True)
    shutil.copytree(tmp_path / "b/keys", tmp_path / "a/keys")
    with pytest.raises(SetupError, match="do not open this database"):
        embedded_store(tmp_path / "a", create=True)


def test_a_backup_from_before_a_retirement_names_the_key_that_it_needs(tmp_path):
    store = embedded_store(home := tmp_path / "home", create=True)
    store.engine.dispose()
    backup = shutil.copytree(home, tmp_path / "backup", ignore=shutil.ignore_patterns("keys"))
    rotate(store, "operator", "storage")
    retire(store, "operator", "storage")
    shutil.copytree(home / "keys", backup / "keys")
    with pytest.raises(UnavailableError, match=r"storage-1\.key"):
        embedded_store(backup)


def test_a_newer_schema_is_left_alone(tmp_path):
    with embedded_store(tmp_path, create=True).write() as tx:
        tx.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="newer Chartlens"):
        embedded_store(tmp_path, create=True)
