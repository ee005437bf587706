"""A client of the job API. Every request is safe to send twice, so a failed one is sent again."""

import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import httpx

from .errors import ChartlensError, SetupError, UnavailableError
from .intake.wire import CONTENT_TYPE
from .settings import Settings, is_loopback
from .vault.envelope import PartHeader, seal_part

PAUSES = (1, 2, 4, 8)  # seconds between tries
Fields = dict[str, Any]


class Client:
    def __init__(self, settings: Settings) -> None:
        if settings.token is None:
            raise SetupError("set CHARTLENS_TOKEN to a token from `chartlens init` or an admin")
        url = settings.url
        if url.scheme != "https" and not is_loopback(url.host or ""):
            raise SetupError("CHARTLENS_URL must be https, unless the service is on this machine")
        try:
            trust = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise SetupError(f"cannot load CHARTLENS_CA_FILE: {error}") from None
        self._http = httpx.Client(
            base_url=f"{str(url).rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {settings.token.get_secret_value().strip()}"},
            verify=trust,
            timeout=httpx.Timeout(600, connect=10),
            trust_env=False,  # a proxy from the environment may lie outside the hospital
        )

    def create(self, request: Mapping[str, Any]) -> Fields:
        return self._call("POST", "/batches", json=request)

    def upload(self, batch_id: str, reference: str, parts: Sequence[bytes]) -> Iterator[int]:
        """`parts` come from `wire.to_parts`. Yields each one's number once it is stored."""
        key = self._call("GET", "/public-key")["jwk"]
        for number, part in enumerate(parts, 1):
            header = PartHeader(batch=reference, part=number, parts=len(parts), cty=CONTENT_TYPE)
            envelope = seal_part(part, header, key)
            self._call("PUT", f"/batches/{batch_id}/parts/{number}", content=envelope)
            yield number

    def status(self, batch_id: str) -> Fields:
        return self._call("GET", f"/batches/{batch_id}")

    def cancel(self, batch_id: str) -> Fields:
        return self._call("POST", f"/batches/{batch_id}/cancel")

    def results(self, batch_id: str, after: int, *, errors: bool, readings: bool) -> Fields:
        path = f"/batches/{batch_id}/{'errors' if errors else 'results'}"
        return self._call("GET", path, params={"after": after, "readings": readings})

    def search_audit(self, query: Mapping[str, Any]) -> Fields:
        return self._call("POST", "/audit/search", json=query)

    def _call(self, method: str, path: str, **request: Any) -> Fields:
        for pause in PAUSES:
            try:
                return self._send(method, path, **request)
            except UnavailableError:
                time.sleep(pause)
        return self._send(method, path, **request)

    def _send(self, method: str, path: str, **request: Any) -> Fields:
        where = self._http.base_url.copy_with(path="/")
        try:
            response = self._http.request(method, path, **request)
        except httpx.TransportError as error:
            # Of a protocol error only the kind is shown: its message can quote the token.
            cause = error if isinstance(error, httpx.NetworkError) else type(error).__name__
            raise UnavailableError(f"cannot reach the service at {where}: {cause}") from None
        kind = UnavailableError if response.status_code in {502, 503, 504} else ChartlensError
        try:
            fields: Fields = response.json()
            if response.is_success:
                return fields
            message = fields["message"]
        except (ValueError, KeyError, TypeError):
            message = f"the answer from {where} is not Chartlens's"
        raise kind(f"{message} (HTTP {response.status_code})")
