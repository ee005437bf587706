"""Tokens."""

from typing import Any
from uuid import UUID

from fastapi import APIRouter

from chartlens import access

from .service import Caller, TheService

router = APIRouter(prefix="/v1")


@router.post("/tokens", status_code=201)
def create_token(
    service: TheService, actor: Caller, request: access.TokenRequest
) -> dict[str, Any]:
    """The secret is shown this once."""
    actor.require("admin")
    return access.create_token(service.store, actor.name, request)


@router.get("/tokens")
def list_tokens(service: TheService, actor: Caller) -> list[dict[str, Any]]:
    actor.require("admin")
    return access.list_tokens(service.store)


@router.delete("/tokens/{token_id}", status_code=204)
def revoke_token(service: TheService, actor: Caller, token_id: UUID) -> None:
    actor.require("admin")
    access.revoke_token(service.store, actor.name, token_id)
