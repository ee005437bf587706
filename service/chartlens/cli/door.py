"""The command line's way to an operation: through the API, or straight to a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .options import validated
from .output import destination, paged

if TYPE_CHECKING:
    from chartlens.settings import Settings
    from chartlens.store.database import Store

Embedded = Annotated[
    bool, typer.Option("--embedded", help="Use the embedded store even if a service is set up.")
]
Why = Annotated[str, typer.Option("--reason", help="Why; the audit log keeps it.")]


class Door:
    """With CHARTLENS_TOKEN it is the API. Else it is the service's database, if one is set, and
    else the embedded store; there the operating-system user acts, with every role."""

    def __init__(self, embedded: bool, *, create: bool, direct: bool) -> None:
        from chartlens.settings import load_settings

        self.settings, self.client, self.store = load_settings(), None, None
        if self.settings.token and not (embedded or direct):
            from chartlens.client import Client

            self.client = Client(self.settings)
        else:
            self.store = open_store(self.settings, embedded, create=create)

    def call(self, path: str, **fields: Any) -> Any:
        fields = _as_json(fields)
        return self.client.call(path, fields) if self.client else _as_json(self._here(path, fields))

    def pages(self, path: str, key: str, **fields: Any) -> Iterator[Any]:
        return paged(lambda after: self.call(path, **fields, after=after), key)

    def download(self, path: str, out: Path | None, **fields: Any) -> None:
        fields, client = _as_json(fields), self.client
        with destination(out) as file:
            chunks = client.download(path, fields) if client else self._here(path, fields).chunks
            file.buffer.writelines(chunks)  # type: ignore[attr-defined]

    def _here(self, path: str, fields: dict[str, Any]) -> Any:
        from chartlens.jobs.embedded import local_actor
        from chartlens.operations import OPERATIONS, request_type

        assert self.store
        operation = OPERATIONS[path]
        return operation(self.store, local_actor(), validated(request_type(operation), **fields))


@contextmanager
def door(embedded: bool, *, create: bool = False, direct: bool = False) -> Iterator[Door]:
    """`direct` is for what takes the keys, and so cannot go through the API."""
    opened = Door(embedded, create=create, direct=direct)
    try:
        yield opened
    finally:
        if opened.store and opened.store.embedded:
            tidy(opened.store, opened.settings)


def tidy(store: "Store", settings: "Settings") -> None:
    """What the service's scheduler would do."""
    from chartlens.audit.sealer import seal
    from chartlens.jobs.batches import expire_batches
    from chartlens.jobs.notices import send_notices
    from chartlens.jobs.status import conclude_batches
    from chartlens.lifecycle.retention import apply_retention

    expire_batches(store, timedelta(days=settings.text_days), "accepted")  # a killed run left them
    conclude_batches(store)
    apply_retention(store, settings)
    seal(store)
    send_notices(store, settings)


def open_store(settings: "Settings", embedded: bool, *, create: bool = False) -> "Store":
    from chartlens.logs import configure_logging
    from chartlens.store.opening import embedded_store, service_store

    configure_logging()
    if settings.database_url and not embedded:
        return service_store(settings)
    return embedded_store(settings.home, settings.policy_dir, create=create)


def _as_json(value: Any) -> Any:
    from pydantic_core import from_json, to_json

    return from_json(to_json(value))
