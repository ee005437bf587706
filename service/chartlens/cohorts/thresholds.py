"""A number in a note against a limit. A small model cannot tell 38 from 45, so code compares."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from chartlens.decision.evidence import Span, sentences
from chartlens.policy.schema import REVIEW, Name, Phrase

from .ranges import Range

SILENCE = "undocumented"
LABELS = ("yes", "no", SILENCE)
FAR = 1e9
Words = Annotated[tuple[Name, ...], Field(max_length=50)]

_NUMBER = (
    r"(?<![\w./])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,9}(?:[.,]\d{1,6})?|\.\d{1,6})(?![\d/]|[.,]\d)"
    r"(?![\s-]?(?:hour|hr|day|week|wk|month|mo|year|yr)s?\b)"
)
_LESS = r"[<≤]=?|less than|below|under|at most"
_MORE = r"[>≥]=?|(?:greater|more) than|above|over|at least"
_DIRECTLY = re.compile(
    r"(?:[\s:=~()]|of|is|was|at|about|approximately|estimated|now)*", re.IGNORECASE
)
_BESIDE = re.compile(r"(?:[^,;%]|,(?= \d{4})){0,60}")
_LATER = re.compile(
    r"(?:\b(?:to|from|was|is|now|then|prior|previously|vs|of|and|at)\W{0,3}|\()$", re.IGNORECASE
)
# The number may be a plan, a change, a normal range, or somebody else's.
_HEDGE = re.compile(
    r"\b(?:if|unless|until|should|goal|target|reference|not|by \d+|right ventric\w+|RV|family|"
    r"(?:improved|increased|decreased|declined|dropped|fell|rose) \d+|"
    r"mother|father|brother|sister|son|daughter|wife|husband|donor)\b",
    re.IGNORECASE,
)


class Threshold(Range):
    phrase: Phrase  # what a reviewer is asked
    terms: Annotated[Words, Field(min_length=1)]
    units: Words = ()

    def read(self, text: str) -> tuple[str, list[Span]]:
        """Yes or no if every value in the note agrees, with the sentences that hold them."""
        labels, spans = set[str](), []
        for start, end in sentences(text) if self._term.search(text) else ():
            sentence = text[start:end]
            if found := {self._label(value) for value in self._values(sentence)}:
                labels |= {REVIEW} if _HEDGE.search(sentence) else found
                spans.append((start, end))
        return (REVIEW if len(labels) > 1 else labels.pop() if labels else SILENCE), spans[:5]

    def _values(self, sentence: str) -> Iterator[re.Match[str]]:
        for term in self._term.finditer(sentence):
            found = False
            for value in self._value.finditer(sentence, term.end(), term.end() + 150):
                gap = sentence[term.end() : value.start()]
                if found:  # "was 30%, and is now 50%"
                    wanted = value["unit"] and _LATER.search(gap[-16:])
                else:
                    wanted = _DIRECTLY.fullmatch(gap) or (value["unit"] and _BESIDE.fullmatch(gap))
                if wanted:
                    found = True
                    yield value
            if not found:  # "a 35% EF"
                before = self._value.finditer(sentence, max(0, term.start() - 30), term.start())
                yield from (
                    v for v in before if v["unit"] and not sentence[v.end() : term.start()].strip()
                )

    def _label(self, value: re.Match[str]) -> str:
        if any(re.search(r",\d{3}", number or "") for number in value.group("low", "high")):
            return REVIEW  # 1,200 is a thousand to some, and a little over one to others
        ends = [float(n.replace(",", ".")) for n in value.group("low", "high") if n]
        if "%" in self.units and not value["unit"] and max(ends) < 1:
            ends = [round(end * 100, 6) for end in ends]
        if sign := value["less"] or value["more"]:
            away = -1 if value["less"] else 1
            open_end = not re.search("[≤≥=]|at ", sign)
            ends = [ends[0] + away * open_end / FAR, away * FAR]
        bounds = [own for own in (self.min, self.max, self.above, self.below) if own is not None]
        inside = [
            own for own in (*bounds, sum(bounds) / len(bounds)) if min(ends) <= own <= max(ends)
        ]
        holds = {self.holds(point) for point in (*ends, *inside)}
        return REVIEW if len(holds) > 1 else "yes" if holds.pop() else "no"

    @cached_property
    def _term(self) -> re.Pattern[str]:
        return re.compile(rf"(?<!\w)(?:{_either(self.terms)})(?![^\W\d])\s*", re.IGNORECASE)

    @cached_property
    def _value(self) -> re.Pattern[str]:
        unit = _either(self.units) or "(?!)"
        return re.compile(
            rf"(?:(?P<less>{_LESS})|(?P<more>{_MORE}))?\s?(?P<low>{_NUMBER})"
            rf"(?:\s?(?:{unit})?\s?(?:[-\u2013]|to|and)\s?(?P<high>{_NUMBER}))?\s?(?P<unit>{unit})?",
            re.IGNORECASE,
        )

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self.limits:
            raise ValueError("a threshold takes any of min, max, above and below")
        return self


def _either(words: tuple[str, ...]) -> str:
    longest_first = sorted(words, key=len, reverse=True)
    return "|".join(r"\s+".join(map(re.escape, word.split())) for word in longest_first)
