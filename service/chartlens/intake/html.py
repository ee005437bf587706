"""HTML and XHTML bodies, less what a reader would see struck through or not at all."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import cssselect
import tinycss2
from lxml import etree
from lxml.etree import _Element as Element

from chartlens.errors import TooLargeError
from chartlens.intake.checks import clean
from chartlens.intake.layout import Layout
from chartlens.intake.limits import MAX_NESTING

_LEFT_OUT = frozenset({"del", "s", "strike", "title", "script", "style", "template", "xml"})
_STRUCK_CLASS = re.compile(r"strike|struck|line-?through", re.IGNORECASE)
_WITHHOLDING = {"text-decoration": "line-through", "display": "none", "visibility": "hidden"}
# libxml2 ends these at the next paragraph, where a browser goes on striking; so it gets them
# under names that it does not know.
_INLINE = ("s", "strike", "b", "i", "u", "tt", "big", "small")
_INLINE_TAG = re.compile(rf"<(/?)({'|'.join(_INLINE)})(?=[\s>/])", re.IGNORECASE)
# It also drops whatever follows the end of the document, such as an appended addendum.
_DOCUMENT_END = re.compile(r"</(?:body|html)\s*>|<!\[CDATA\[|\]\]>", re.IGNORECASE)
# A "<" that opens no tag, as in "K <normal, no edema", would swallow the words up to the next ">".
_LESS_THAN = re.compile(
    r"""<(?![!?]|/?[A-Za-z][\w:.-]*+(?:\s*+/?>|\s[^<>=]*+=|(?:\s++(?:hidden|checked|selected"""
    r"""|nowrap|noshade|disabled|open|border|compact|multiple|readonly))++\s*+/?>))"""
)
_HAS_BLOCKS = re.compile(r"<(?:p|div|br|li|tr|body|html)[\s/>]", re.IGNORECASE)

Styles = dict[Element, dict[str, tuple[tuple[object, ...], bool]]]


def to_text(markup: str) -> str:
    markup = _LESS_THAN.sub("&lt;", _DOCUMENT_END.sub("", clean(markup)))
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, no_network=True)
    root = etree.fromstring(_INLINE_TAG.sub(r"<\1x-\2", markup).encode(), parser)
    if any(entry.type_name == "ERR_RESOURCE_LIMIT" for entry in parser.error_log):
        raise TooLargeError(f"the HTML is nested more than {MAX_NESTING} deep")
    if root is None:
        return ""
    for element in root.iter([f"x-{name}" for name in _INLINE]):
        element.tag = str(element.tag).removeprefix("x-")
    styles = _cascade(root)

    def is_left_out(element: Element) -> bool:
        return (
            element.tag in _LEFT_OUT
            or element.get("hidden") is not None
            or (element.tag == "option" and element.get("selected") is None)
            or bool(_STRUCK_CLASS.search(element.get("class", "")))
            or any(withheld for _, withheld in styles.get(element, {}).values())
        )

    return Layout(is_left_out, keep_lines=not _HAS_BLOCKS.search(markup)).text(root)


def _cascade(root: Element) -> Styles:
    """For each element and property of `_WITHHOLDING`, the winning rule's weight and verdict."""
    styles: Styles = {}

    def apply(element: Element, declared: list[tuple[str, bool, bool]], *weight: object) -> None:
        for name, important, withheld in declared:
            known = styles.setdefault(element, {})
            if name not in known or (important, *weight) >= known[name][0]:
                known[name] = (important, *weight), withheld

    translator = cssselect.HTMLTranslator()
    for sheet in root.iter("style"):
        for rule in _rules(sheet.text or ""):
            if not (declared := _declarations(rule.content)):
                continue
            with suppress(cssselect.SelectorError, etree.XPathError):  # browsers skip these too
                for selector in cssselect.parse(tinycss2.serialize(rule.prelude)):
                    if not selector.pseudo_element:
                        for element in root.xpath(translator.selector_to_xpath(selector)):
                            apply(element, declared, 0, *selector.specificity())
    for element in root.iterfind(".//*[@style]"):
        style = element.get("style", "")
        if any(name in style.lower() for name in _WITHHOLDING):
            apply(element, _declarations(style), 1)
    return styles


def _rules(sheet: Any) -> Iterator[Any]:
    for rule in tinycss2.parse_stylesheet(sheet):
        if rule.type == "qualified-rule":
            yield rule
        elif rule.type == "at-rule" and rule.lower_at_keyword == "media" and rule.content:
            medium = tinycss2.serialize(rule.prelude).lower()
            if "print" not in medium or "screen" in medium:
                yield from _rules(rule.content)


def _declarations(block: Any) -> list[tuple[str, bool, bool]]:
    """Property, whether it is important, and whether its value withholds the text."""
    return [
        (name, one.important, _WITHHOLDING[name] in tinycss2.serialize(one.value).lower())
        for one in tinycss2.parse_blocks_contents(block)
        if one.type == "declaration"
        and (name := one.lower_name.removesuffix("-line")) in _WITHHOLDING
    ]
