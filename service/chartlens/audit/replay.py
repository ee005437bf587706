"""Every decision derived again from its stored trajectories and policy, with no model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple
from uuid import UUID

from pydantic_core import from_json, to_json
from sqlalchemy import select

from chartlens.decision.answer import decide_all
from chartlens.decision.rule import Rule, rule_for
from chartlens.decision.trajectory import AnswerTokens, Trajectory
from chartlens.policy.schema import Policy
from chartlens.store.database import Store, Transaction
from chartlens.store.policies import stored_policy
from chartlens.store.tables import audit_records

from .records import Header, checked_header, open_body, write_record
from .screening import Body, decided_fields, summary_of
from .search import Filters, conditions

CHUNK = 200
ROUNDING = 1e-9  # two processors' exponentials can differ in the last bit


class Replayed(NamedTuple):
    serial: int
    header: Header
    body: Body | None  # None if the patient was erased
    policy: Policy
    problems: list[str]


# What differs when a note is read again; None if it cannot be.
Reread = Callable[[Transaction, Replayed], list[str] | None]


@dataclass
class Tally:
    """Notes."""

    replayed: int = 0
    erased: int = 0
    reread: int = 0
    wrong: int = 0


def replay_log(
    store: Store, actor: str, filters: Filters, tally: Tally, reread: Reread | None
) -> Iterator[str]:
    """Yields each problem. This reads the log, and is recorded as that."""
    with store.write() as tx:
        write_record(tx, "audit.read", actor, {"replay": filters.as_recorded()})
    with store.read() as tx:
        for record in replay(tx, filters):
            again = reread(tx, record) if reread else None
            problems = [*record.problems, *(again or ())]
            tally.replayed += record.body is not None
            tally.erased += record.body is None
            tally.reread += again is not None
            tally.wrong += bool(problems)
            yield from (f"record {record.serial}, {problem}" for problem in problems)


def replay(tx: Transaction, filters: Filters) -> Iterator[Replayed]:
    policy_of = cache(partial(stored_policy, tx))

    @cache
    def rules_of(digest: str, *model: str) -> dict[str, Rule]:
        policy = policy_of(digest)
        return {name: rule_for(policy, own, *model) for name, own in policy.questions.items()}

    screened = select(audit_records).where(audit_records.c.kind == "note.screened")
    for rows in tx.stream(screened.where(*conditions(tx, filters)).order_by("serial"), CHUNK):
        headers = [checked_header(tx, row) for row in rows]
        keys = tx.load_keys(UUID(header["key"]) for header in headers)
        for row, header in zip(rows, headers, strict=True):
            policy = policy_of(header["policy"])
            rules = rules_of(*(header[k] for k in ("policy", "model", "precision")))
            body = open_body(tx, header, row.body) if UUID(header["key"]) in keys else None
            problems = list(_differences(header, body, policy, rules)) if body else []
            yield Replayed(row.serial, header, body, policy, problems)
        tx.forget_keys()


def trajectories_in(body: Body) -> dict[str, list[Trajectory]]:
    return {
        own["question"]: list(map(Trajectory.unpack, own["readings"])) for own in body["answers"]
    }


def _differences(
    header: Header, body: Body, policy: Policy, rules: dict[str, Rule]
) -> Iterator[str]:
    tokens = AnswerTokens.of(policy.options)
    made = decide_all(trajectories_in(body), tokens, rules)
    if summary_of(made) != header["decisions"]:
        yield "its header's routes or flags do not follow from its trajectories"
    for stored in body["answers"]:
        decision = made[stored["question"]]
        again = decided_fields(decision, tokens) | {"centre": decision.rule.centre}
        again = from_json(to_json(again | {"evidence": len(decision.evidence)}))
        kept = stored | {
            "centre": body["centres"][stored["centre"]],
            "evidence": len(stored["evidence"]),
        }
        if differing := [name for name, value in again.items() if not _same(value, kept[name])]:
            yield f"{stored['question']}: {', '.join(differing)} differ from the replay"


def _same(one: Any, other: Any) -> bool:
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    floats = isinstance(one, float) and isinstance(other, float)
    return floats and math.isclose(one, other, rel_tol=ROUNDING, abs_tol=ROUNDING)
