"""XML that resolves no entity and fetches nothing."""

from lxml import etree
from lxml.etree import _Element as Element

from chartlens.errors import InputError, TooLargeError
from chartlens.intake.limits import MAX_NESTING

_TOO_DEEP = f"the XML is nested more than {MAX_NESTING} deep"


def parse(data: bytes) -> Element:
    # huge_tree admits the long text node of an embedded PDF; depth is checked below.
    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, load_dtd=False, huge_tree=True
    )
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        if "depth" in str(error):
            raise TooLargeError(_TOO_DEEP) from None
        raise InputError(f"the XML is damaged or cut off at line {error.lineno}") from None
    dtd = root.getroottree().docinfo.internalDTD
    if next(root.iter(etree.Entity), None) is not None or (dtd is not None and dtd.entities()):
        raise InputError("the XML declares entities, which are never resolved; remove its DOCTYPE")
    if root.xpath("boolean(" + "/*" * (MAX_NESTING + 1) + ")"):
        raise TooLargeError(_TOO_DEEP)
    return root
