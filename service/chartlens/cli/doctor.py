"""`chartlens doctor`: each thing that the service needs, and how to mend it."""

import os
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import typer

from chartlens.errors import ChartlensError, SetupError

from .door import Embedded, open_store
from .output import SOME_FAILED

if TYPE_CHECKING:
    from chartlens.settings import Settings
    from chartlens.store.database import Store

app = typer.Typer()
Check = Callable[[], str]  # says what it found, or raises


@app.command()
def doctor(embedded: Embedded = False) -> None:
    """Check the database, schema, Redis, keys, model, GPU, log and queue. Exit 0 if well."""
    from chartlens.settings import load_settings

    settings = load_settings()
    store = cache(partial(open_store, settings, embedded))
    passed = [_report("database", partial(_database, store))]
    of_store = {"keys": _keys, "checkpoint": _checkpoint}
    others: dict[str, Check] = {"model": partial(_model, settings), "gpu": _gpu}
    if settings.database_url and not embedded:
        of_store["progress"] = _progress
        others = {"redis": partial(_redis, settings)} | others
    for name, check in of_store.items():
        if not passed[0]:
            print(f"skip  {name}: it needs the database")
        elif name != "keys" and _has_a_workers_role(store()):
            print(f"skip  {name}: a worker's database role cannot see it; run this as the API")
        else:
            passed.append(_report(name, partial(check, store())))
    passed += [_report(name, check) for name, check in others.items()]
    if not all(passed):
        raise typer.Exit(SOME_FAILED)


def _report(name: str, check: Check) -> bool:
    try:
        print(f"ok    {name}: {check()}")
    except ChartlensError as error:
        print(f"FAIL  {name}: {error}")
        return False
    return True


def _has_a_workers_role(store: "Store") -> bool:
    from chartlens.store.dialect import may_read
    from chartlens.store.tables import audit_checkpoints

    with store.read() as tx:
        return not may_read(tx.connection, audit_checkpoints)


def _database(store: Callable[[], "Store"]) -> str:
    from chartlens.store.dialect import unsafe_settings
    from chartlens.store.opening import SCHEMA

    with store().read() as tx:
        if unsafe := unsafe_settings(tx.connection):
            raise SetupError(f"a crash would lose accepted notes; turn on {' and '.join(unsafe)}")
    return f"{store().engine.name}, schema {SCHEMA}"


def _keys(store: "Store") -> str:
    from chartlens.vault.keyring import KINDS

    keyring = store.keyring
    found = {kind: files for kind in KINDS if (files := keyring.files(kind))}
    for path in (path for files in found.values() for path in files.values()):
        if path.stat().st_mode & 0o077:
            raise SetupError(f"others than its owner can use {path}; run chmod 600 on it")
        if path.stat().st_uid != keyring.folder.stat().st_uid:
            raise SetupError(f"{path} has another owner than its folder; run chown on it")
    newest = ", ".join(f"{kind} {max(files)}" for kind, files in found.items())
    if lacking := [kind for kind in KINDS if kind not in found]:
        return f"{newest}; no {', '.join(lacking)}, which only a worker can do without"
    return newest


def _checkpoint(store: "Store") -> str:
    from chartlens.audit.sealer import is_rolled_back, last_checkpoint

    if not os.access(store.checkpoint_file, os.R_OK):
        raise SetupError(f"cannot read {store.checkpoint_file}; check CHARTLENS_CHECKPOINT_DIR")
    with store.write() as tx:
        if is_rolled_back(store, tx):
            raise SetupError(
                "the database is behind its copy; after a restore, run `chartlens audit restore`"
            )
        last = last_checkpoint(tx)
    return f"{last.size:,} records are sealed" if last else "none yet"


def _progress(store: "Store") -> str:
    from chartlens.vitals import vitals

    now = vitals(store)
    if problems := now.problems():
        raise SetupError("; ".join(problems.values()))
    return f"{now.queued:,} notes queued, {now.unsealed:,} records await their seal"


def _redis(settings: "Settings") -> str:
    from chartlens.wakeups import Waker

    if not Waker(settings).answers():
        raise SetupError("it does not answer; start it, or check CHARTLENS_REDIS_URL")
    return "it answers"


def _model(settings: "Settings") -> str:
    if not find_spec("torch"):
        return "not checked; this install has no worker"
    from chartlens_workers.reader import Reader, model_faults

    with model_faults():
        reader = Reader(settings.model, settings.dtype)
        return f"{reader.name}, {reader.model.precision}, digest {reader.model.digest[:12]}"


def _gpu() -> str:
    if not find_spec("torch"):
        return "not checked; this install has no worker"
    from chartlens_workers.engine.loading import gpu_report
    from chartlens_workers.reader import model_faults

    with model_faults():
        return gpu_report()
