"""What a route can ask for."""

from asyncio import Semaphore
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request

from chartlens.actors import Actor
from chartlens.settings import Settings
from chartlens.store.database import Store
from chartlens.vault.envelope import Opener, opener_of
from chartlens.wakeups import Waker

from .throttle import Throttle

UPLOADS_AT_ONCE = 2  # bounds how many parts are in memory


@dataclass(frozen=True)
class Service:
    store: Store
    settings: Settings
    invitations: set[str] = field(default_factory=set)  # each opens the console once, as the owner
    uploads: Semaphore = field(default_factory=lambda: Semaphore(UPLOADS_AT_ONCE))
    throttle: Throttle = field(default_factory=Throttle)

    @cached_property
    def waker(self) -> Waker:
        return Waker(self.settings)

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
