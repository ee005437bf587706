"""A client of the job API. A request about a batch is safe to send twice, and so is retried."""

import ssl
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import httpx

from .errors import ChartlensError, SetupError, UnavailableError
from .intake.wire import CONTENT_TYPE
from .messages import Fields
from .settings import Settings, is_private
from .vault.envelope import PartHeader, seal_part

PAUSES = (1, 2, 4, 8)  # seconds between tries


class Client:
    def __init__(self, settings: Settings) -> None:
        if settings.token is None:
            raise SetupError("set CHARTLENS_TOKEN to a token from `chartlens init` or an admin")
        url = self._url = settings.url
        if not is_private(url):
            raise SetupError("CHARTLENS_URL must be https, unless the service is on this machine")
        try:
            trust = ssl.create_default_context(cafile=settings.ca_file)
            if settings.client_cert:
                trust.load_cert_chain(settings.client_cert)
        except OSError as error:
            raise SetupError(f"cannot load CHARTLENS_CA_FILE or _CLIENT_CERT: {error}") from None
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

    def call(self, path: str, fields: Mapping[str, Any]) -> Fields:
        """One of `operations`. It is not sent again: some act, and all are recorded."""
        return self._send("POST", f"/{path}", json=fields)

    def download(self, path: str, fields: Mapping[str, Any]) -> Iterator[bytes]:
        with self._reaching(), self._http.stream("POST", f"/{path}", json=fields) as response:
            if not response.is_success:
                response.read()
                self._fields(response)
            yield from response.iter_bytes()

    def _call(self, method: str, path: str, **request: Any) -> Fields:
        for pause in PAUSES:
            try:
                return self._send(method, path, **request)
            except UnavailableError:
                time.sleep(pause)
        return self._send(method, path, **request)

    def _send(self, method: str, path: str, **request: Any) -> Fields:
        with self._reaching():
            return self._fields(self._http.request(method, path, **request))

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            # Of a protocol error only the kind is shown: its message can quote the token.
            cause = error if isinstance(error, httpx.NetworkError) else type(error).__name__
            raise UnavailableError(f"cannot reach the service at {self._url}: {cause}") from None

    def _fields(self, response: httpx.Response) -> Fields:
        kind = UnavailableError if response.status_code in {429, 502, 503, 504} else ChartlensError
        try:
            fields: Fields = response.json()
            if response.is_success:
                return fields
            message = fields["message"]
        except (ValueError, KeyError, TypeError):
            message = f"the answer from {self._url} is not Chartlens's"
        raise kind(f"{message} (HTTP {response.status_code})")
