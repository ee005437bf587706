"""A record's decisions as lines that SQL's LIKE can search.

A line is one route of one answer: the route's initial, a 0 or 1 for each flag, and the question.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement

from chartlens.store.tables import audit_decisions

FLAGS = ("changed", "steered", "flipped")
ESCAPE = "/"


def lines(decisions: Sequence[Mapping[str, Any]]) -> str:
    found = ["\n"]
    for own in decisions:
        rest = "".join(["01"[own[flag]] for flag in FLAGS]) + own["question"] + "\n"
        found += [route[0] + rest for route in own["routes"]]
    return "".join(found)


def has_line(wanted: Mapping[str, Any]) -> ColumnElement[bool]:
    """`wanted` holds any of `route`, `question` and the flags."""
    codes = [
        wanted.get("route", "_")[0],
        *(f"{wanted[f]:d}" if f in wanted else "_" for f in FLAGS),
    ]
    question = f"{wanted['question']}\n" if "question" in wanted else ""
    literal = "".join(ESCAPE + c if c in "%_/" else c for c in question)
    return audit_decisions.c.lines.like(f"%\n{''.join(codes)}{literal}%", escape=ESCAPE)


def matches(decision: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    return all(
        value in decision["routes"] if name == "route" else decision[name] == value
        for name, value in wanted.items()
    )
