"""What a route can ask for."""

from asyncio import Semaphore
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from chartlens.actors import Actor
from chartlens.settings import Settings
from chartlens.store.database import Store
from chartlens.vault.envelope import Opener, opener_of
from chartlens.wakeups import Waker


@dataclass(frozen=True)
class Service:
    store: Store
    settings: Settings
    waker: Waker
    uploads: Semaphore  # bounds how many parts are in memory

    @property
    def opener(self) -> Opener:
        return opener_of(self.store.keyring)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _actor(request: Request) -> Actor:
    actor: Actor = request.state.actor
    return actor


TheService = Annotated[Service, Depends(_service)]
Caller = Annotated[Actor, Depends(_actor)]
