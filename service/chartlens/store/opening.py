"""Finding a store from the settings, making it, and checking that its pieces belong together."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, inspect, make_url, select, text
from sqlalchemy.exc import ArgumentError, DatabaseError

from chartlens.errors import SetupError, TamperedError
from chartlens.resources import shipped
from chartlens.settings import Settings
from chartlens.vault.keyring import Keyring

from .database import LOG_KEY, Store, Transaction
from .dialect import Lock, connect
from .tables import data_keys

SCHEMA = "0001"
CHECKPOINT_FILE = "checkpoints.jsonl"
EMBEDDED_FILE = "chartlens.db"


def service_store(settings: Settings, *, create: bool = False) -> Store:
    wanted = "set CHARTLENS_DATABASE_URL to postgresql://USER:PASSWORD@HOST/DATABASE"
    try:
        url = make_url(settings.database_url.get_secret_value() if settings.database_url else "")
    except (ArgumentError, ValueError):
        raise SetupError(wanted) from None
    if url.get_backend_name() not in {"postgresql", "postgres"}:
        raise SetupError(wanted)
    folder = settings.home / "service"
    store = Store(
        connect(url),
        Keyring(settings.keys_dir or folder / "keys"),
        (settings.checkpoint_dir or folder) / CHECKPOINT_FILE,
        settings.policy_dir,
        settings.max_queued,
    )
    return _ready(store, create)


def embedded_store(home: Path, policy_dir: Path | None = None, *, create: bool = False) -> Store:
    if not (create or (home / EMBEDDED_FILE).exists()):
        raise SetupError(f"there is no store in {home}; `chartlens screen` makes one")
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    url = URL.create("sqlite", database=str(home / EMBEDDED_FILE))
    with FileLock(home / "open.lock"):
        keyring = Keyring(home / "keys")
        return _ready(Store(connect(url), keyring, home / CHECKPOINT_FILE, policy_dir), create)


@contextmanager
def scratch_store() -> Iterator[Store]:
    """A store in memory under throwaway keys. No patient data reaches the disk."""
    with tempfile.TemporaryDirectory() as name:
        keyring = Keyring(Path(name) / "keys")
        checkpoints = Path(name) / CHECKPOINT_FILE
        yield _ready(Store(connect(URL.create("sqlite")), keyring, checkpoints), create=True)


def _ready(store: Store, create: bool) -> Store:
    try:
        with store.write() as tx:
            if create:
                _create(store, tx)
            if (found := _schema(tx)) != SCHEMA:
                state = f"has schema {found}, not {SCHEMA}" if found else "is empty"
                raise SetupError(f"the database {state}; run `chartlens init`")
            tx.key(LOG_KEY)
    except DatabaseError as error:
        raise SetupError(
            f"cannot open the database; is it up, and its URL right? {str(error.orig).strip()}"
        ) from None
    except TamperedError:
        raise SetupError(f"the keys in {store.keyring.folder} do not open this database") from None
    return store


def _create(store: Store, tx: Transaction) -> None:
    """Safe to run again: it upgrades the schema and never replaces a key."""
    tx.lock(Lock.MIGRATE)
    if _schema(tx) != SCHEMA:
        _migrate(tx)
    if tx.execute(select(data_keys.c.id).limit(1)).first() is None:
        if not store.keyring.exists():
            store.keyring.create()
        tx.create_keys([LOG_KEY])
        store.checkpoint_file.parent.mkdir(parents=True, exist_ok=True)
        store.checkpoint_file.touch()


def _schema(tx: Transaction) -> str | None:
    if not inspect(tx.connection).has_table("alembic_version"):
        return None
    return tx.execute(text("SELECT version_num FROM alembic_version")).scalar()


def _migrate(tx: Transaction) -> None:
    from alembic import command, config, util  # slow to import, and seldom needed

    options = config.Config(attributes={"connection": tx.connection})
    options.set_main_option("script_location", str(shipped("migrations")).replace("%", "%%"))
    try:
        command.upgrade(options, SCHEMA)
    except util.CommandError:
        raise SetupError("the database comes from a newer Chartlens; upgrade this one") from None
