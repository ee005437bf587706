"""Tables that repeat what the log says: tokens, marks, withdrawn notes and runs' states."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import Any
from uuid import UUID

from sqlalchemy import select

from chartlens.store.database import Transaction
from chartlens.store.tables import answers, marks, note_versions, runs, tokens

from .records import records_of_kind


def check_mirrors(tx: Transaction) -> Iterator[str]:
    for check in (_tokens, _marks, _withdrawals, _runs):
        yield from check(tx)


def _tokens(tx: Transaction) -> Iterator[str]:
    granted: dict[str, dict[str, Any]] = {}
    for header, body in records_of_kind(tx, "token.created", "token.revoked"):
        if header["kind"] == "token.created":
            granted[body["id"]] = body
        for token in body.get("ids", ()):
            granted.get(token, {})["revoked"] = True
    for row in tx.execute(select(tokens)):
        said = granted.get(str(row.id))
        if not (
            said
            and all(getattr(row, name) == said[name] for name in ("name", "roles", "cohorts"))
            and row.secret_mac.hex() == said["secret_mac"]
            and row.expires_at == datetime.fromisoformat(said["expires_at"])
            and bool(row.revoked_at) == ("revoked" in said)
        ):
            yield f"token {row.id} has rights that the log did not give it"


def _marks(tx: Transaction) -> Iterator[str]:
    expected = set[tuple[str, str]]()
    for _, body in records_of_kind(tx, "patient.marked", "patient.erased"):
        own = {(body["mark"], mac) for mac in body["identifiers"]}
        (expected.difference_update if body.get("lifted") else expected.update)(own)
    found = {(row.kind, row.identifier_mac.hex()) for row in tx.execute(select(marks))}
    for kind, mac in sorted(expected ^ found):
        yield f"the {kind} mark {mac[:12]} differs from the log"


def _withdrawals(tx: Transaction) -> Iterator[str]:
    records = records_of_kind(tx, "note.withdrawn", "note.reinstated")
    said = {UUID(body["version"]): body["reason"] for _, body in records}
    screened = select(note_versions.c.id, note_versions.c.withdrawn).where(
        note_versions.c.id.in_(select(answers.c.version_id))
    )
    for version, withdrawn in chain.from_iterable(tx.stream(screened, 10_000)):
        if withdrawn != said.get(version):
            yield f"note version {version}: whether it stands differs from the log"


def _runs(tx: Transaction) -> Iterator[str]:
    for _, body in records_of_kind(tx, "run.ended"):
        found = tx.execute(select(*runs.c["state", "cohort"]).where(runs.c.id == UUID(body["id"])))
        if found.first() != (body["state"], body["cohort"]):
            yield f"run {body['id']} differs from the log"
