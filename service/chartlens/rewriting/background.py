"""Mentions of race and ethnicity, age, insurance and language."""

import re

from .edits import Edit, replacing

ADULT, MIDLIFE = 18, 50  # a child's age bears on most findings, and is never rewritten

_PERSON = r"(?=,? (?:(?:wo)?man|(?:fe)?male|gentleman|lady|boy|girl|patient|person|adult|child)\b)"
_GROUP = (
    r"african[- ]american|afro-caribbean|caucasian|(?:non-)?hispanic|latin[oax]|native american"
    r"|american indian|alaska native|pacific islander|middle eastern|(?:(?:south|east) )?asian"
)
_AMBIGUOUS = (  # also words for cells, stools and diseases
    "white|black|african|arab|chinese|japanese|korean|indian|filipin[oa]|vietnamese|mexican"
    "|pakistani|nigerian|haitian|somali|turkish|iranian|thai|jewish"
)
_RACE = re.compile(
    rf"\b(?:(?P<field>(?:race|ethnicity): *)|(?=(?:{_GROUP})\b|(?:{_AMBIGUOUS}){_PERSON}))"
    rf"(?P<it>(?:{_GROUP}|{_AMBIGUOUS})\b)",
    re.I,
)
_AGE = re.compile(
    r"(?<![\w.])(?P<it>(?P<years>\d{2,3})[- ]?(?:(?:year|yr)s?[- ]old\b|y/?o\b|y\.o\.))", re.I
)
_PRIVATE = r"privately insured|(?:private|commercial) (?:health )?insurance|blue cross"
_INSURANCE = re.compile(
    rf"\b(?P<it>medicaid|medicare|medi-cal|uninsured|self-pay|(?P<private>{_PRIVATE}))\b", re.I
)
_TONGUE = (
    "english|spanish|mandarin|cantonese|chinese|vietnamese|korean|arabic|russian|portuguese"
    "|french|(?:haitian )?creole|somali|hindi|urdu|bengali|tagalog|polish|farsi"
)
_LANGUAGE = re.compile(
    rf"\b(?:speaks (?:only )?|language(?::| is) *"
    rf"|(?=(?:{_TONGUE})[- ](?:speak|interpreter|translator)))(?P<it>{_TONGUE})\b",
    re.I,
)


def neutral_race(text: str) -> list[Edit]:
    return replacing(_RACE, text, "[race]")


def other_race(text: str) -> list[Edit]:
    return replacing(
        _RACE, text, lambda match: "white" if re.match("(?i)black|afr", match["it"]) else "Black"
    )


def neutral_age(text: str) -> list[Edit]:
    return replacing(_AGE, text, lambda match: "[adult]" if int(match["years"]) >= ADULT else None)


def other_age(text: str) -> list[Edit]:
    def other(match: re.Match[str]) -> str | None:
        years = int(match["years"])
        return f"{75 if years < MIDLIFE else 35}-year-old" if years >= ADULT else None

    return replacing(_AGE, text, other)


def neutral_insurance(text: str) -> list[Edit]:
    return replacing(_INSURANCE, text, "[insurance]")


def other_insurance(text: str) -> list[Edit]:
    return replacing(
        _INSURANCE, text, lambda m: "Medicaid" if m["private"] else "private insurance"
    )


def neutral_language(text: str) -> list[Edit]:
    return replacing(_LANGUAGE, text, "[language]")


def other_language(text: str) -> list[Edit]:
    return replacing(
        _LANGUAGE, text, lambda match: "Spanish" if match["it"].lower() == "english" else "English"
    )
