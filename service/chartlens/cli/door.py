"""The command line's way to an operation: through the API, or straight to a store."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .output import destination, paged

if TYPE_CHECKING:
    from chartlens.messages import Fields
    from chartlens.settings import Settings
    from chartlens.store.database import Store

Embedded = Annotated[
    bool, typer.Option("--embedded", help="Use the embedded store even if a service is set up.")
]

Why = Annotated[str, typer.Option("--reason", help="Why; the audit log keeps it.")]


class Door(ABC):
    """Fields go in and come out as JSON has them, so that both kinds give the same."""

    def call(self, path: str, **fields: Any) -> Any:
        return self._call(path, _as_json(fields))

    def pages(self, path: str, key: str, **fields: Any) -> Iterator[Any]:
        return paged(lambda after: self.call(path, **fields, after=after), key)

    def download(self, path: str, out: Path | None, **fields: Any) -> None:
        with destination(out) as file:
            file.buffer.writelines(self._chunks(path, _as_json(fields)))  # type: ignore[attr-defined]

    @abstractmethod
    def _call(self, path: str, fields: "Fields") -> Any: ...

    @abstractmethod
    def _chunks(self, path: str, fields: "Fields") -> Iterator[bytes]: ...


class ApiDoor(Door):
    def __init__(self, settings: "Settings") -> None:
        from chartlens.client import Client

        self._client = Client(settings)

    def _call(self, path: str, fields: "Fields") -> Any:
        return self._client.call(path, fields)

    def _chunks(self, path: str, fields: "Fields") -> Iterator[bytes]:
        return self._client.download(path, fields)


class StoreDoor(Door):
    """The operating-system user acts, with every role."""

    def __init__(self, settings: "Settings", store: "Store") -> None:
        from chartlens.jobs.embedded import local_actor

        self.settings, self.store = settings, store
        self.actor = local_actor()

    def _call(self, path: str, fields: "Fields") -> Any:
        return _as_json(self._perform(path, fields))

    def _chunks(self, path: str, fields: "Fields") -> Iterator[bytes]:
        yield from self._perform(path, fields).chunks

    def _perform(self, path: str, fields: "Fields") -> Any:
        from chartlens.operations import perform

        return perform(path, self.store, self.actor, fields)


@contextmanager
def door(embedded: bool, *, create: bool = False) -> Iterator[Door]:
    """The API if CHARTLENS_TOKEN is set, and else the store."""
    from chartlens.settings import load_settings

    settings = load_settings()
    if settings.token and not embedded:
        yield ApiDoor(settings)
    else:
        with store_door(embedded, create=create) as way:
            yield way


@contextmanager
def store_door(embedded: bool, *, create: bool = False) -> Iterator[StoreDoor]:
    from chartlens.settings import load_settings

    settings = load_settings()
    store = open_store(settings, embedded, create=create)
    try:
        yield StoreDoor(settings, store)
    finally:
        if store.embedded:
            from chartlens.housekeeping import tidy

            tidy(store, settings)


def open_store(settings: "Settings", embedded: bool, *, create: bool = False) -> "Store":
    """The service's database if one is set, and else the embedded store."""
    from chartlens.logs import configure_logging
    from chartlens.store.opening import embedded_store, service_store

    configure_logging()
    if settings.database_url and not embedded:
        return service_store(settings)
    return embedded_store(settings.home, settings.policy_dir, create=create)


def _as_json(value: Any) -> Any:
    from pydantic_core import from_json, to_json

    return from_json(to_json(value))
