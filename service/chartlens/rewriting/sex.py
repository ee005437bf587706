"""Pronouns, titles and nouns that give a person's sex. Anatomy and diagnoses stay as written."""

import re
from collections import Counter

from .edits import Edit, replacing

# Male, female, neutral. The first of a cell's spellings is the one that a swap writes.
NOUNS = (
    ("man", "woman", "person"),
    ("male", "female", "person"),
    ("gentleman", "lady", "person"),
    ("boy", "girl", "child"),
)
OTHERS = (
    ("men", "women", "people"),
    ("males", "females", "people"),
    ("boys", "girls", "children"),
    ("husband", "wife", "spouse"),
    ("boyfriend", "girlfriend", "partner"),
    ("father", "mother", "parent"),
    ("dad", "mom mum", "parent"),
    ("son", "daughter", "child"),
    ("sons", "daughters", "children"),
    ("brother", "sister", "sibling"),
    ("brothers", "sisters", "siblings"),
    ("grandfather", "grandmother", "grandparent"),
    ("grandson", "granddaughter", "grandchild"),
    ("uncle", "aunt", "relative"),
    ("nephew", "niece", "relative"),
    ("widower", "widow", "widowed person"),
    ("himself", "herself", "themself"),
)
# By grammatical case: male, female, the patient's neutral form, and that of the other sex.
PRONOUNS = {
    "subject": ("he", "she", "s/he", "they"),
    "object": ("him", "her", "him/her", "them"),
    "possessive": ("his", "her", "his/her", "their"),
}
SEX_OF = {"he": 0, "him": 0, "his": 0, "she": 1, "her": 1, "hers": 1}
WORDS = {
    word: (row, sex) for row in (*NOUNS, *OTHERS) for sex in (0, 1) for word in row[sex].split()
}

_TERMS = (  # medicine's own uses of these words
    r"bundle of his|his[- ](bundle|purkinje)|her-?2|her 2(?=\W*(neu|pos|neg|[+-]))"
    r"|(red|stiff)[- ]man|(fe)?male[- ]pattern|sister mary joseph"
    r"|daughter (cyst|cell|vesicle)s?|lady windermere|(?-i:MoM)"
)
_WORD = re.compile(rf"\b(?:{_TERMS}|(?<!/)(?P<it>{'|'.join([*WORDS, *SEX_OF])})(?!/))\b", re.I)
_TITLE = re.compile(r"\b(?P<it>(?:Mrs?|Ms|Miss)\b\.?)(?= ?[A-Z\[*_])")  # MR and MS are diagnoses
_LETTER = re.compile(
    r"(?:(?i:\b(?:sex|gender): *|\d ?(?:y/?o|y\.o\.|(?:year|yr)s?[- ]old),? ?)"
    r"|^\d\d ?(?=[MF] (?:with|who|presents|w/|p/w|h/o)))(?P<it>[MF])\b",
    re.MULTILINE,
)
_AFTER_OBJECT = re.compile(
    r"\s*([^\w\s\"'(\[]|$)|\s+(a|an|the|to|in|on|at|of|for|from|with|by|as|and|or|but|that|if"
    r"|about|up|off|after|because|when|today|this)\b(?!-)",
    re.I,
)


def neutral(text: str) -> list[Edit]:
    """The less frequent sex's pronouns get their own form, so that what the note says of a
    relative does not pass to the patient. A swapped note gives the same text."""
    words = [m["it"].lower() for m in _WORD.finditer(text) if _word(m)]
    counts = Counter(SEX_OF[word] for word in words if word in SEX_OF)
    counts.update(WORDS[word][1] for word in words if word in WORDS and WORDS[word][0] in NOUNS)

    def reworded(match: re.Match[str]) -> str | None:
        if not (word := _word(match)):
            return None
        if word in WORDS:
            return _cased(WORDS[word][0][2], match)
        rarer = counts[SEX_OF[word]] < counts[1 - SEX_OF[word]]
        return _cased(_forms(match)[2 + rarer], match)

    return [
        *replacing(_WORD, text, reworded),
        *replacing(_TITLE, text, "Mx."),
        *replacing(_LETTER, text, "person"),
    ]


def swapped(text: str) -> list[Edit]:
    def reworded(match: re.Match[str]) -> str | None:
        if not (word := _word(match)):
            return None
        row, sex = WORDS.get(word) or (_forms(match), SEX_OF[word])
        return _cased(row[1 - sex].split()[0], match)

    return [
        *replacing(_WORD, text, reworded),
        *replacing(_TITLE, text, lambda m: "Ms." if m["it"].lower().strip(".") == "mr" else "Mr."),
        *replacing(_LETTER, text, lambda match: "F" if match["it"] == "M" else "M"),
    ]


def _word(match: re.Match[str]) -> str | None:
    """Among lower-case words, HE and HIS are abbreviations."""
    word = match["it"] or ""
    near = match.string[max(0, match.start() - 12) : match.end() + 12]
    if word.isupper() and len(word) <= 3 and not near.isupper():
        return None
    return word.lower() if word.isascii() else None


def _forms(match: re.Match[str]) -> tuple[str, ...]:
    """The next word tells object from possessive, since "her" is both."""
    if match["it"].lower() in {"he", "she"}:
        return PRONOUNS["subject"]
    return PRONOUNS["object" if _AFTER_OBJECT.match(match.string, match.end()) else "possessive"]


def _cased(word: str, match: re.Match[str]) -> str:
    old = match["it"]
    return word.upper() if old.isupper() else word.capitalize() if old[0].isupper() else word
