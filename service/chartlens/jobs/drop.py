"""The drop folder: one subfolder for each submitter, into which it puts encrypted parts."""

import json
import os
import time
from pathlib import Path

import structlog

from chartlens.access import actor_named, record_refusal
from chartlens.errors import BusyError, ChartlensError, InputError
from chartlens.store.database import Store
from chartlens.vault.envelope import MAX_ENVELOPE_BYTES, opener_of

from .parts import submit_part

UPLOAD_PATIENCE = 300  # seconds for which a part that does not open may still be arriving
log = structlog.get_logger()


def collect(store: Store, drop_dir: Path) -> None:
    """Each `NAME.jwe` becomes `NAME.accepted.json`, or `NAME.rejected` and `NAME.rejected.json`."""
    for path in sorted(drop_dir.glob("*/*.jwe")):
        try:
            # A link could point into another submitter's folder.
            if path.is_file() and not path.is_symlink():
                _take(store, path)
        except OSError as error:  # its message would quote the file's name
            log.error(error.strerror, action="drop", submitter=path.parent.name)


def _take(store: Store, path: Path) -> None:
    with store.read() as tx:
        actor = actor_named(tx, path.parent.name)
    with open(path, "rb", opener=_as_it_is) as file:
        envelope = file.read(MAX_ENVELOPE_BYTES + 1)
    try:
        actor.require("submitter")
        try:
            header, plaintext = opener_of(store.keyring).open(envelope)
        except InputError:
            if time.time() - path.stat().st_mtime < UPLOAD_PATIENCE:
                return
            raise
        batch_id, _ = submit_part(store, actor, header, plaintext)
    except ChartlensError as error:
        if isinstance(error, BusyError):
            return
        if error.status >= 500:  # the service's fault: leave the part for the next tick
            raise
        record_refusal(store, actor.name, "drop folder", error)
        _receipt(path.with_suffix(".rejected.json"), code=error.code, message=str(error))
        path.rename(path.with_suffix(".rejected"))
    else:
        _receipt(path.with_suffix(".accepted.json"), batch=str(batch_id), part=header.part)
        path.unlink()


def _as_it_is(path: str, flags: int) -> int:
    """The sender may have put a link or a pipe in the file's place since it was checked."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _receipt(path: Path, **fields: object) -> None:
    path.unlink(missing_ok=True)  # never write through a link that the sender left here
    with path.open("x") as file:
        os.fchmod(file.fileno(), 0o644)  # for the sender, whatever the service's umask
        json.dump(fields, file)
