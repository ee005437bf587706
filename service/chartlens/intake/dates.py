"""Dates as people and systems spell them. Day and month are never guessed."""

import datetime as dt
import re
from collections.abc import Iterable
from typing import Literal

from dateutil import parser

from chartlens.errors import InputError

Order = Literal["dmy", "mdy"]

_YEAR_LAST = re.compile(r"(\d{1,2})([/.\- ]) ?(\d{1,2})\2 ?(\d{4}|\d\d)(?![\d/])(.*)")
_YEAR_FIRST = re.compile(r"(\d{4})[/.\- ](\d{1,2})[/.\- ](\d{1,2})(?!\d)(.*)")
_COMPACT = re.compile(r"(\d{8})(\d\d)?(\d\d)?(\d\d(?:\.\d+)?)?([+-]\d{4}|Z)?")
_NO_DAY = re.compile(r"(1[89]|20)\d\d(-?(0[1-9]|1[0-2]))?|0[0/: -]*")
_SAS_TIME = re.compile(r"(?<=[A-Za-z]{3}\d{4}):")
_US_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


def order_shown(values: Iterable[object]) -> Order | None:
    """The order that a file's own dates prove, such as 25/03/2024, if none contradicts it."""
    shown: set[Order] = set()
    for value in values:
        if isinstance(value, str) and (match := _YEAR_LAST.fullmatch(value.strip())):
            first = int(match[1])
            second = int(match[3])
            if first <= 12 < second <= 31:
                shown.add("mdy")
            elif second <= 12 < first <= 31:
                shown.add("dmy")
    return shown.pop() if len(shown) == 1 else None


def moment(value: object, name: str, order: Order | None = None) -> dt.datetime | None:
    """The time in the field `name`; None if it is empty or gives only a year or a month."""
    if isinstance(value, dt.date):
        value = value.isoformat()
    text = "" if value is None else str(value).strip()
    if not text or _NO_DAY.fullmatch(text):
        return None
    try:
        found = _parse(text, name, order)
        found.utcoffset()  # raises for an offset of a day or more, which dateutil lets through
        # Years 1 and 9999 are what databases write for "none", and overflow in a time zone.
        return found if 1800 <= found.year < 9999 else None
    except (ValueError, OverflowError):
        raise InputError(f"{name} is not a date; write it as YYYY-MM-DD") from None


def day(value: object, name: str, order: Order | None = None) -> dt.date | None:
    """The calendar day as written, in the writer's own time zone."""
    found = moment(value, name, order)
    return found.date() if found else None


def _parse(text: str, name: str, order: Order | None) -> dt.datetime:
    if match := _COMPACT.fullmatch(text):
        date, hour, minute, second, zone = match.groups()
        text = f"{date}T{hour or '00'}{minute or '00'}{second or '00'}{zone or ''}"
        return dt.datetime.fromisoformat(text)
    if match := _YEAR_LAST.fullmatch(text):
        first = int(match[1])
        second = int(match[3])
        order = order or order_shown([text])
        if order is None and first != second and max(first, second) <= 12:
            raise InputError(
                f"{name} could have the day or the month first; give --date-order dmy or mdy"
            )
        month, date = (second, first) if order == "dmy" else (first, second)
        year = int(match[4]) if len(match[4]) == 4 else _past_year(int(match[4]))
        text = f"{year:04}-{month:02}-{date:02}{match[5]}"
    elif match := _YEAR_FIRST.fullmatch(text):
        text = f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}{match[4]}"
    elif not re.search(r"[A-Za-z]{3}", text):
        raise ValueError
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        return _in_words(_SAS_TIME.sub(" ", text))


def _in_words(text: str) -> dt.datetime:
    # dateutil fills gaps from a default, so two defaults show whether anything was missing.
    one, other = (
        parser.parse(text, default=default, tzinfos=_zone)
        for default in map(dt.datetime.fromisoformat, ("2000-01-01", "2004-03-03"))
    )
    if one != other:
        raise ValueError
    return one if str(one.year) in text else one.replace(year=_past_year(one.year % 100))


def _zone(name: str | None, offset: int | None) -> int | None:
    return _US_ZONES[name] * 3600 if name in _US_ZONES and name else offset


def _past_year(two_digits: int) -> int:
    """Notes and births lie in the past."""
    this_year = dt.datetime.now(dt.UTC).year
    return this_year - (this_year - two_digits) % 100
