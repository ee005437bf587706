"""What every page shares: its session, its forms and its template."""

import datetime as dt
import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote

import jinja2
from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from chartlens.actors import EVERY_COHORT, Actor
from chartlens.api.operations import respond
from chartlens.api.service import Service
from chartlens.errors import ForbiddenError
from chartlens.messages import Download
from chartlens.operations import perform

ROOT = "/console"
COOKIE = "chartlens"  # a session's secret; before signing in, a random value

templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {
    "n": lambda count: f"{count:,}",
    "percent": lambda share: f"{share:.1%}",
    "moment": lambda time: f"{dt.datetime.fromisoformat(str(time)):%Y-%m-%d %H:%M} UTC",
    "step": lambda name: quote(name, safe=""),
    "words": lambda name: str(name).replace("_", " "),
}


@dataclass(frozen=True)
class Visit:
    request: Request
    form: dict[str, str]

    @property
    def service(self) -> Service:
        service: Service = self.request.app.state.service
        return service

    @property
    def actor(self) -> Actor:
        actor: Actor = self.request.state.actor
        return actor

    @property
    def cookie(self) -> str:
        return self.request.cookies.get(COOKIE, "")

    def derived(self, purpose: str, secret: str) -> str:
        return self.service.store.keyring.lookup.mac(purpose, secret).hex()

    def call(self, path: str, /, **fields: Any) -> Any:
        """An empty field of a form is one that was not given."""
        given = {name: value for name, value in fields.items() if value not in ("", None)}
        return perform(path, self.service.store, self.actor, given)

    def page(self, template: str, status: int = 200, cookie: str = "", **values: Any) -> Response:
        shared = {
            "root": ROOT,
            "actor": self.actor,
            "sections": sections(self.actor) if self.actor else {},
            "here": self.request.url.path.removeprefix(ROOT).strip("/").split("/")[0],
            "csrf": self.derived("form", cookie or self.cookie),
            "idle_seconds": int(self.service.settings.idle_minutes * 60),
        }
        return HTMLResponse(
            templates.get_template(f"{template}.html").render(shared | values), status
        )

    def remember(self, response: Response, value: str, name: str = COOKIE) -> Response:
        secure = self.request.url.scheme == "https" or self.service.settings.url.scheme == "https"
        response.set_cookie(name, value, path=ROOT, secure=secure, httponly=True, samesite="lax")
        return response


def sections(actor: Actor) -> dict[str, str]:
    """For the menu only; each operation checks rights itself."""
    may = {
        "cohorts": actor.roles & {"analyst", "admin", "auditor"},
        "batches": actor.roles & {"submitter", "admin", "auditor"} or actor.sees(EVERY_COHORT),
        "audit": "auditor" in actor.roles,
        "fairness": "auditor" in actor.roles,
        "log": actor.roles & {"auditor", "admin"},
        "api": True,
    }
    return {name: "API" if name == "api" else name.title() for name in may if may[name]}


def go_to(path: str) -> Response:
    return RedirectResponse(f"{ROOT}{path}", 303)


def attached(file: Download, stem: str) -> Response:
    name = quote(f"{stem}.{file.suffix}")
    return respond(file, {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"})


def highlighted(text: str, spans: Sequence[Sequence[int]]) -> list[tuple[str, bool]]:
    """The text in pieces, each with whether it is evidence."""
    edges = [0, *(edge for span in sorted(map(tuple, spans)) for edge in span), len(text)]
    return [(text[edges[at] : edges[at + 1]], at % 2 == 1) for at in range(len(edges) - 1)]


async def _visit(request: Request) -> Visit:
    """No POST reaches a page without the token that its form was given."""
    if request.method != "POST":
        return Visit(request, {})
    fields = dict(parse_qsl((await request.body()).decode(errors="replace")))
    visit = Visit(request, fields)
    sent = fields.pop("csrf", "").encode()
    if not (
        visit.cookie and hmac.compare_digest(sent, visit.derived("form", visit.cookie).encode())
    ):
        raise ForbiddenError(
            "this form is out of date or came from another site; open its page again"
        )
    return visit


This = Annotated[Visit, Depends(_visit)]
