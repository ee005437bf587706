"""Into the console and out of it: through the identity provider, or with a token."""

import hmac
import secrets

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from chartlens import access
from chartlens.errors import NotFoundError, UnauthenticatedError
from chartlens.jobs.embedded import local_actor

from .oidc import Flow, Provider
from .pages import COOKIE, ROOT, This, Visit, go_to

FLOW_COOKIE = "chartlens_flow"
router = APIRouter()


@router.get("/sign-in")
def form(visit: This, invitation: str = "", idle: bool = False) -> Response:
    if invitation:
        try:
            visit.service.invitations.remove(invitation)
        except KeyError:
            raise UnauthenticatedError(
                "this link was used already; start the console again"
            ) from None
        return _enter(visit, access.start_session(visit.service.store, local_actor()))
    cookie, provider = visit.cookie or secrets.token_urlsafe(), visit.service.settings.oidc_issuer
    return visit.remember(
        visit.page("sign-in", cookie=cookie, provider=provider, idle=idle), cookie
    )


@router.post("/sign-in")
def with_token(visit: This) -> Response:
    secret = visit.form.get("token", "").strip()
    return _enter(visit, access.exchange_token(visit.service.store, secret))


@router.get("/sign-in/provider")
def to_provider(visit: This) -> Response:
    seed = secrets.token_urlsafe()
    away = RedirectResponse(_provider(visit).address(_flow(visit, seed)), 303)
    return visit.remember(away, seed, FLOW_COOKIE)


@router.get("/sign-in/callback")
def from_provider(visit: This, state: str = "", code: str = "") -> Response:
    flow = _flow(visit, seed := visit.request.cookies.get(FLOW_COOKIE, ""))
    if not (seed and code and hmac.compare_digest(state.encode(), flow.state.encode())):
        raise UnauthenticatedError("the sign-in was refused, or did not start in this browser")
    person = _provider(visit).person(flow, code)
    response = _enter(visit, access.start_session(visit.service.store, person))
    response.delete_cookie(FLOW_COOKIE, path=ROOT)
    return response


@router.post("/sign-out")
def sign_out(visit: This) -> Response:
    access.end_session(visit.service.store, visit.cookie)
    response = go_to("/sign-in")
    response.delete_cookie(COOKIE, path=ROOT)
    return response


def _enter(visit: Visit, session: str) -> Response:
    return visit.remember(go_to("/"), session)


def _provider(visit: Visit) -> Provider:
    if not visit.service.settings.oidc_issuer:
        raise NotFoundError("no identity provider is set up")
    return Provider(visit.service.settings)


def _flow(visit: Visit, seed: str) -> Flow:
    """Derived from a cookie, so that any API process can end a sign-in that another began."""
    return Flow(*(visit.derived(f"sign-in {name}", seed) for name in Flow._fields))
