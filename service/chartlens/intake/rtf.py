"""RTF bodies. striprtf reads the text, once what is struck, deleted or hidden is taken out."""

import re

from striprtf.striprtf import rtf_to_text

from chartlens.errors import InputError, TooLargeError
from chartlens.intake.limits import MAX_NESTING

_TOKEN = re.compile(r"\\([a-zA-Z]+)(-?\d{1,10})? ?|\\'[0-9a-fA-F]{2}|\\.|[{}]|[^\\{}]+", re.DOTALL)
_FORMATS = frozenset({"strike", "striked", "deleted", "v"})
# Groups without prose. striprtf would skip them too, but a character at a time.
_NO_TEXT = frozenset({"pict", "objdata", "themedata", "datastore", "fldinst", "stylesheet"})
_CHARACTERS = frozenset(
    {"u", "emdash", "endash", "bullet", "lquote", "rquote", "ldblquote", "rdblquote"}
)
_CODE_PAGES = {"mac": "\\ansicpg10000 ", "pc": "\\ansicpg437 ", "pca": "\\ansicpg850 "}


def to_text(document: str) -> str:
    standing = _standing(document)
    encoding = "mac_roman" if "\\ansicpg10000 " in standing else "cp1252"
    try:
        text: str = rtf_to_text(standing.replace("\\ansicpg10000 ", ""), encoding)  # type: ignore[no-untyped-call]
    except (ValueError, LookupError, TypeError):
        raise InputError("the RTF has characters that its code page lacks") from None
    return text.replace("\xad", "").replace("|", " | ").strip()


def _standing(document: str) -> str:
    kept: list[str] = []
    outer: list[frozenset[str]] = []
    withheld: frozenset[str] = frozenset()
    at = 0
    while token := _TOKEN.match(document, at):
        at = token.end()
        source, word, number = token[0], token[1], token[2]
        if source == "{":
            outer.append(withheld)
            kept.append(source)
            if len(outer) > MAX_NESTING:
                raise TooLargeError(f"the RTF is nested more than {MAX_NESTING} deep")
        elif source == "}":
            withheld = outer.pop()
            kept.append(source)
            if not outer:
                # Records that were appended to one another: each is a document of its own.
                at = document.find("{\\rtf", at)
                if at < 0:
                    return "{" + "".join(kept) + "}"
                kept.append("\\par ")
        elif word is None:
            if not withheld or source == "\\*":
                kept.append(source)
        elif word == "bin":
            at += max(int(number or 0), 0)
        elif word in _FORMATS:
            withheld = withheld - {word} if number == "0" else withheld | {word}
        elif word == "plain":
            withheld -= _FORMATS
        elif not (withheld and word in _CHARACTERS):
            if word in _NO_TEXT:
                withheld |= {word}
            kept.append(_CODE_PAGES.get(word) or f"\\{word}{number or ''} ")
    raise InputError("the RTF is cut off; export the whole note")
