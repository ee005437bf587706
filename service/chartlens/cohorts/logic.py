"""A patient's chart against criteria. Every value is True, False, or None for unknown.

A note is yes, no or silent on a question. Where that is in doubt, the note has a set of possible
states, and a criterion is decided only if every choice among them gives the same result.
"""

import datetime as dt
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import isfinite
from typing import NamedTuple
from uuid import UUID

from chartlens.policy.schema import REVIEW, Policy
from chartlens.store.patients import age_on

from .definition import Criterion
from .thresholds import SILENCE

Value = bool | None
States = frozenset[Value]  # of a note; None is silence
YES, NO, SILENT = (frozenset[Value]([state]) for state in (True, False, None))
ANYTHING = YES | NO | SILENT
DECLARED = {"unknown": None, "no": False, "yes": True}


class Answer(NamedTuple):
    answer: str
    best_guess: str
    probability: float | None = None
    evidence: Sequence[Sequence[int]] = ()
    validation: str | None = None
    record: str | None = None
    reviewed_by: str | None = None


@dataclass(slots=True)
class ChartNote:
    version: UUID
    note_id: str | None
    source: str | None
    date: dt.date | None
    lacking: str  # why an answer would be missing: pending, failed or expired
    answers: dict[str, Answer] = field(default_factory=dict)


@dataclass(slots=True)
class Chart:
    person: UUID
    name: str
    sex: str | None = None
    birth_date: dt.date | None = None
    notes: list[ChartNote] = field(default_factory=list)
    facts: dict[str, tuple[str, dt.date | None]] = field(default_factory=dict)


Cited = tuple[ChartNote, str]  # a note and a question


class Finding(NamedTuple):
    criterion: Criterion
    value: Value
    why: str = ""
    cited: Sequence[Cited] = ()  # the answers behind the value
    open: Sequence[Cited] = ()  # those that could still settle it
    parts: Sequence["Finding"] = ()

    def leaves(self) -> list["Finding"]:
        return [leaf for part in self.parts for leaf in part.leaves()] if self.parts else [self]


def all_hold(values: Iterable[Value]) -> Value:
    seen = set(values)
    return False if False in seen else None if None in seen else True


def opposite(value: Value) -> Value:
    return None if value is None else not value


class Judge:
    """With `guessing`, an answer under review counts by its best guess."""

    def __init__(
        self,
        policy: Policy,
        date: dt.date,
        guessing: bool = False,
        thresholds: Collection[str] = (),
    ) -> None:
        self._date, self._guessing, self._thresholds = date, guessing, thresholds
        self._positive, self._silent = policy.positive_labels, policy.silent_labels

    def finding(self, criterion: Criterion, chart: Chart) -> Finding:
        if criterion.question:
            return self._rolled_up(criterion, criterion.question, chart.notes)
        if not criterion.parts:
            value, why = self._structured(criterion, chart)
            return Finding(criterion, DECLARED[criterion.undocumented] if not why else value, why)
        parts = [self.finding(part, chart) for part in criterion.parts]
        values = [part.value for part in parts]
        if criterion.all:
            value = all_hold(values)
        elif criterion.any:
            value = opposite(all_hold(map(opposite, values)))
        else:
            value = opposite(values[0])
        still_open = [one for part in parts for one in part.open] if value is None else ()
        return Finding(criterion, value, open=still_open, parts=parts)

    def _structured(self, criterion: Criterion, chart: Chart) -> tuple[Value, str]:
        """No reason means that nothing is documented."""
        if criterion.sex:
            return chart.sex == criterion.sex, chart.sex or ""
        if criterion.age:
            if not chart.birth_date:
                return None, ""
            years = age_on(self._date, chart.birth_date)
            return criterion.age.holds(years), f"{years} years"
        value, date = chart.facts.get((criterion.fact or "").casefold(), ("", None))
        if not value or (recent := self._is_recent(criterion, date)) is False:
            return None, ""
        if recent is None:
            return None, f"{value}, with no date"
        shown = f"{value} on {date}" if date else value
        if criterion.equals:
            return value.lower() in criterion.equals, shown
        try:
            number = float(value)
        except ValueError:
            number = float("nan")
        return (
            (criterion.holds(number), shown) if isfinite(number) else (None, f"{shown}: no number")
        )

    def _is_recent(self, criterion: Criterion, date: dt.date | None) -> Value:
        if criterion.within_days is None:
            return True
        return None if date is None else 0 <= (self._date - date).days <= criterion.within_days

    def _stated(self, note: ChartNote, question: str, wanted: Sequence[str] = ()) -> States:
        computed = question in self._thresholds
        positive, silent = (["yes"], [SILENCE]) if computed else (self._positive, self._silent)
        given = note.answers.get(question)
        label = REVIEW if given is None else given.best_guess if self._guessing else given.answer
        if label == REVIEW:
            return ANYTHING if silent else YES | NO
        return YES if label in (wanted or positive) else SILENT if label in silent else NO

    def _states(
        self, criterion: Criterion, question: str, note: ChartNote
    ) -> tuple[States, list[str]]:
        """What the note may say, and the questions that leave it in doubt."""
        if (recent := self._is_recent(criterion, note.date)) is False:
            return SILENT, []
        states = self._stated(note, question, criterion.answer)
        doubts = [question] if len(states) > 1 else []
        if gate := criterion.documented_by:
            documented = self._stated(note, gate)
            if documented != YES:
                # A yes from a note that is said to be silent is a contradiction, not silence.
                if True not in documented and states != YES:
                    return SILENT, []
                states, doubts = states | SILENT, [*doubts, gate, question]
        return (states if recent else states | SILENT), list(dict.fromkeys(doubts))

    def _rolled_up(self, criterion: Criterion, question: str, notes: list[ChartNote]) -> Finding:
        said = [(note, *self._states(criterion, question, note)) for note in notes]
        said = [one for one in said if one[1] != SILENT]
        if criterion.roll_up == "latest":
            said = _latest(said)
        elif criterion.confirm_from and len(said) >= criterion.confirm_from and not self._guessing:
            said = _with_a_lone_yes_in_doubt(said, question)
        states = [own for _, own, _ in said]
        declared = DECLARED[criterion.undocumented]
        outcomes = {declared if own is None else own for own in _outcomes(criterion, states)}
        value = outcomes.pop() if len(outcomes) == 1 else None
        yes = states.count(YES)
        no = states.count(NO)
        counts = {"yes": yes, "no": no, "in doubt": len(states) - yes - no}
        why = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        # Of the many notes that merely say no, `any` cites none.
        cited = [(n, question) for n, own, _ in said if own != NO or criterion.roll_up != "any"]
        if value is not None:
            return Finding(criterion, value, why, cited)
        doubts = [(note, name) for note, _, names in said for name in names]
        disputed = criterion.roll_up == "latest" and yes and no
        return Finding(criterion, None, why, cited, doubts or (cited if disputed else ()))


Said = tuple[ChartNote, States, list[str]]


def _with_a_lone_yes_in_doubt(said: list[Said], question: str) -> list[Said]:
    yes = [note for note, states, _ in said if states == YES]
    if len(yes) != 1 or yes[0].answers[question].reviewed_by:
        return said
    return [(one[0], YES | NO, [question]) if one[0] is yes[0] else one for one in said]


def _latest(said: list[Said]) -> list[Said]:
    """The notes that may be the last to speak: back to one that surely does, and undated ones."""
    found = [one for one in said if one[0].date is None]
    dated = sorted((o for o in said if o[0].date), key=lambda o: str(o[0].date), reverse=True)
    for _, same_day in groupby(dated, lambda one: one[0].date):
        found += (day := list(same_day))
        if any(None not in states for _, states, _ in day):
            break
    return found


def _outcomes(criterion: Criterion, states: list[States]) -> set[Value]:
    """What the roll-up can come to; None where every note may be silent."""
    yes, no = (sum(state in own for own in states) for state in (True, False))
    if criterion.roll_up == "latest":
        can_hold, can_fail = yes > 0, no > 0
    elif criterion.roll_up == "all":
        can_hold, can_fail = yes > 0 and NO not in states, no > 0
    else:
        needed = criterion.at_least
        can_hold = yes >= needed
        can_fail = states.count(YES) < needed and (no > 0 or (yes > 0 and needed > 1))
    silence = all(None in own for own in states)
    return {value for value, can in ((True, can_hold), (False, can_fail), (None, silence)) if can}
