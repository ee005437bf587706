"""The job API."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import JSONResponse

from chartlens.errors import InputError
from chartlens.jobs import batches, parts
from chartlens.jobs.results import Paging, results_page
from chartlens.jobs.status import batch_status
from chartlens.vault.envelope import MAX_ENVELOPE_BYTES, TOO_LARGE

from .service import Caller, TheService

UPLOAD_SECONDS = 300
JWE_BODY = {"requestBody": {"content": {"application/jose": {"schema": {"type": "string"}}}}}
router = APIRouter(prefix="/v1")


async def _envelope(request: Request, service: TheService, actor: Caller) -> AsyncIterator[bytes]:
    actor.require("submitter")
    request.state.body_limit = MAX_ENVELOPE_BYTES, TOO_LARGE
    async with service.uploads:
        try:
            envelope = await asyncio.wait_for(request.body(), UPLOAD_SECONDS)
        except TimeoutError:
            raise InputError(f"the part did not arrive within {UPLOAD_SECONDS} seconds") from None
        yield envelope


Envelope = Annotated[bytes, Depends(_envelope)]
Page = Annotated[Paging, Query()]


@router.get("/public-key")
def public_key(service: TheService) -> dict[str, Any]:
    """The key to encrypt parts for, as a JWK and as PEM."""
    return service.opener.public_key()


@router.post("/batches", status_code=201)
def create_batch(service: TheService, actor: Caller, request: batches.BatchRequest) -> JSONResponse:
    """The same request again gives the same batch, with status 200."""
    actor.require("submitter")
    policy = request.find_policy(service.store)
    with service.store.write() as tx:
        batch, new = batches.create_batch(tx, actor, request, policy)
    return JSONResponse(batch_status(service.store, actor, batch.id), 201 if new else 200)


@router.put("/batches/{batch_id}/parts/{number}", status_code=201, openapi_extra=JWE_BODY)
def upload_part(
    service: TheService, actor: Caller, batch_id: UUID, number: int, envelope: Envelope
) -> JSONResponse:
    """The same content again changes nothing and gives status 200."""
    header, plaintext = service.opener.open(envelope)
    new = parts.upload_part(service.store, actor, batch_id, number, header, plaintext)
    return _receipt(service, batch_id, number, new)


@router.post("/submissions", status_code=201, openapi_extra=JWE_BODY)
def submit(service: TheService, actor: Caller, envelope: Envelope) -> JSONResponse:
    """A part whose protected header describes its batch, so that one POST is enough."""
    header, plaintext = service.opener.open(envelope)
    batch_id, new = parts.submit_part(service.store, actor, header, plaintext)
    return _receipt(service, batch_id, header.part, new)


@router.get("/batches/{batch_id}")
def status(service: TheService, actor: Caller, batch_id: UUID) -> dict[str, Any]:
    """Its state, counts and drift."""
    return batch_status(service.store, actor, batch_id)


@router.get("/batches/{batch_id}/results")
def results(service: TheService, actor: Caller, batch_id: UUID, paging: Page) -> JSONResponse:
    """A row for each note and question, a page of notes at a time."""
    return JSONResponse(results_page(service.store, actor, batch_id, paging))


@router.get("/batches/{batch_id}/errors")
def errors(service: TheService, actor: Caller, batch_id: UUID, paging: Page) -> JSONResponse:
    """The notes that were skipped or failed, each with its reason."""
    return JSONResponse(results_page(service.store, actor, batch_id, paging, errors_only=True))


@router.post("/batches/{batch_id}/cancel")
def cancel(service: TheService, actor: Caller, batch_id: UUID) -> dict[str, Any]:
    """Skip what is not screened yet."""
    batches.cancel_batch(service.store, actor, batch_id)
    return batch_status(service.store, actor, batch_id)


def _receipt(service: TheService, batch_id: UUID, number: int, new: bool) -> JSONResponse:
    service.waker.wake()
    return JSONResponse({"id": str(batch_id), "part": number}, 201 if new else 200)
