"""Mentions of drinking and smoking."""

import re

from .edits import Edit, replacing

_KIND = r"(?:(?:heavy|former|current|active|chronic|occasional|social|daily|ex|non)[- ]?){0,3}"
_AMOUNT = r"(?:\d+(?:\.\d+)?[- ](?:pack[- ]years?|packs? (?:per|a) day|ppd))"
_HABIT = r"(?:smok(?:er|ing)|tobacco|cigarettes?|nicotine|alcohol(?:ism)?|etoh|drinker)"
_NOUN = r"(?: (?:use|abuse|history|intake|consumption|dependence|smoking|disorder)){0,2}"
_DIAGNOSIS = r"(?![- ](?:withdrawal|induced|related|associated|septal))"
_VERB = r"(?:smok(?:es?|ed)|drinks?|drank)\b(?:(?! (?:and|but|or) )[^,;.\n]){0,60}?"
_DRINK = r"\b(?:alcohol|beers?|wine|liquor|cigarettes?|packs?|socially|occasionally|heavily)"
# Only the mention goes, never its clause: "denies smoking, diabetes" must keep its "denies".
_MENTION = re.compile(
    rf"\b(?P<it>(?:{_VERB}{_DRINK}|{_AMOUNT}|{_KIND}{_HABIT}{_DIAGNOSIS}|smok(?:es?|ed)){_NOUN})\b",
    re.I,
)


def removed(text: str) -> list[Edit]:
    return replacing(_MENTION, text, "[removed]")
