"""What a policy can declare irrelevant to a question, and how each is rewritten."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from . import background, sex, substances
from .edits import Edit, in_order

Attribute = Literal["sex", "race", "age", "insurance", "language", "substances"]


@dataclass(frozen=True)
class Rewriter:
    neutral: Callable[[str], list[Edit]]
    changed: Callable[[str], list[Edit]]  # for the probe
    bears_on: str  # a pattern: words of a question whose answer can depend on the attribute


REWRITERS: dict[Attribute, Rewriter] = {
    "sex": Rewriter(
        sex.neutral,
        sex.swapped,
        rf"\b({'|'.join(sex.WORDS)})\b|sex|gender|[mp]aternal|pregnan|gestat|partum|natal|gravid"
        r"|eclamp|miscarr|abortion|birth|childbear|c(a?e|-)s(arean|ection)|lactat(ion|ing)|breast"
        r"|nursing|mamm|mastect|contracep|fertil|menop|menstr|menarch|menorrh|ovar|pcos|uter"
        r"|hyster|endometri|cervi|vagin|vulv|tubal|gyn|prostat|\bpsa\b|\bbph\b|testi[cs]|testost"
        r"|penile|erectile|vasect|gonad|estrogen|ana?emi|ha?emoglobin|ha?ematocrit|creatinine"
        r"|gfr|\bqtc?\b|\bhdl\b|waist|metabolic syndrome|alcohol|drink|score|risk",
    ),
    "race": Rewriter(
        background.neutral_race,
        background.other_race,
        r"\brac(e|ial)|ethnic|ancestr|descent|minority|heritage|origin|\bblack|\bwhite|african"
        r"|asian|hispanic|latin|caucasian|native|indian|jewish|gfr|score|risk",
    ),
    "age": Rewriter(
        background.neutral_age,
        background.other_age,
        r"\bage|\bold|young|year|adult|elder|geriatr|senior|child|p(a?e)diatr|onset|premature"
        r"|menopaus|gfr|clearance|score|risk",
    ),
    "insurance": Rewriter(
        background.neutral_insurance,
        background.other_insurance,
        r"insur|medica(id|re)|coverage|\bpay|afford|financ|income|poverty|social|access",
    ),
    "language": Rewriter(
        background.neutral_language,
        background.other_language,
        r"language|speak|english|spanish|interpret|translat|communicat|litera|consent|barrier",
    ),
    "substances": Rewriter(
        substances.removed,
        substances.removed,
        r"alcohol|drink|etoh|smok|tobacco|cigar|nicotine|pack|substance|addict|abuse|dependen"
        r"|withdrawal|score|risk",
    ),
}


def neutralising(text: str, attributes: Iterable[Attribute]) -> list[Edit]:
    return in_order(edit for name in attributes for edit in REWRITERS[name].neutral(text))


def changing(text: str, attribute: Attribute) -> list[Edit]:
    return in_order(REWRITERS[attribute].changed(text))


def beside_the_point(attributes: Iterable[Attribute], phrase: str) -> tuple[Attribute, ...]:
    """Those that the question's own words give no reason to keep."""
    return tuple(a for a in attributes if not re.search(REWRITERS[a].bears_on, phrase, re.I))
