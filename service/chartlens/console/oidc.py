"""OpenID Connect's authorisation-code flow, with PKCE. Groups become roles."""

import ssl
from base64 import urlsafe_b64encode
from hashlib import sha256
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from pydantic import HttpUrl

from chartlens.actors import Actor
from chartlens.errors import ForbiddenError, UnauthenticatedError, UnavailableError
from chartlens.settings import Settings, is_private

from .pages import ROOT

ALGORITHMS = ["RS256", "PS256", "ES256"]
ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
LEEWAY = 60  # seconds by which the provider's clock may differ


class Flow(NamedTuple):
    """One sign-in's secrets."""

    state: str
    nonce: str
    verifier: str


class Provider:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        issuer = str(settings.oidc_issuer).rstrip("/")
        self._back = f"{str(settings.url).rstrip('/')}{ROOT}/sign-in/callback"
        self._about = self._ask("GET", f"{issuer}/.well-known/openid-configuration")
        try:
            private = all(is_private(HttpUrl(self._about[name])) for name in ENDPOINTS)
            fits = private and self._about["issuer"].rstrip("/") == issuer
        except (KeyError, ValueError):
            fits = False
        if not fits:
            raise UnavailableError("the identity provider names another issuer, or lacks https")

    def address(self, flow: Flow) -> str:
        challenge = urlsafe_b64encode(sha256(flow.verifier.encode()).digest()).rstrip(b"=")
        query = {
            "response_type": "code",
            "client_id": self._settings.oidc_client_id,
            "redirect_uri": self._back,
            "scope": self._settings.oidc_scopes,
            "state": flow.state,
            "nonce": flow.nonce,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
            # Or an unattended browser would be signed in again with one click.
            "max_age": int(self._settings.idle_minutes * 60),
        }
        return str(httpx.URL(self._about["authorization_endpoint"]).copy_merge_params(query))

    def person(self, flow: Flow, code: str) -> Actor:
        settings = self._settings
        claims = self._claims(flow, code)
        groups = claims.get(settings.oidc_groups_claim) or ()
        groups = [groups] if isinstance(groups, str) else groups
        name = f"oidc:{claims.get(settings.oidc_name_claim) or claims['sub']}"
        if not (grants := [own for group, own in settings.oidc_groups.items() if group in groups]):
            raise ForbiddenError(f"{name} is in no group that has a role here")
        roles = frozenset(role for grant in grants for role in grant.roles)
        return Actor(name, roles, frozenset(one for grant in grants for one in grant.cohorts))

    def _claims(self, flow: Flow, code: str) -> dict[str, Any]:
        client, secret = self._settings.oidc_client_id or "", self._settings.oidc_client_secret
        form = {"grant_type": "authorization_code", "code": code, "client_id": client}
        reply = self._ask(
            "POST",
            self._about["token_endpoint"],
            data=form | {"redirect_uri": self._back, "code_verifier": flow.verifier},
            auth=secret and (quote(client, ""), quote(secret.get_secret_value().strip(), "")),
        )
        expected = {"iss": self._about["issuer"], "aud": client, "nonce": flow.nonce}
        wanted: dict[str, Any] = {
            name: {"essential": True, "value": v} for name, v in expected.items()
        }
        wanted |= {name: {"essential": True} for name in ("sub", "exp")}
        try:
            keys = KeySet.import_key_set(self._ask("GET", self._about["jwks_uri"]))
            claims = jwt.decode(reply["id_token"], keys, ALGORITHMS).claims
            jwt.JWTClaimsRegistry(leeway=LEEWAY, **wanted).validate(claims)
        except (JoseError, KeyError, ValueError):
            raise UnauthenticatedError("the identity provider's answer is not valid") from None
        if claims.get("azp", client) != client:
            raise UnauthenticatedError("the identity provider's answer is for another client")
        return claims

    def _ask(self, method: str, url: str, **request: Any) -> Any:
        try:
            trust = ssl.create_default_context(cafile=self._settings.ca_file)
            return httpx.request(method, url, verify=trust, trust_env=False, **request).json()
        except (httpx.HTTPError, OSError, ValueError) as error:
            cause = type(error).__name__
            raise UnavailableError(f"the identity provider cannot be reached ({cause})") from None
