"""HL7 v2 below the level of meaning: framing, character sets, segments, fields and escapes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from chartlens.errors import InputError
from chartlens.intake.bodies import in_charset

_START = re.compile(rb"(?:^|(?<=[\r\n\x0b\x1c]))(?:\xef\xbb\xbf)?(?=MSH[^\w\s]{4})")
_BATCH_COUNT = re.compile(rb"[\r\n]BTS[^\w\s](\d{1,9})")
_BATCH_START = re.compile(rb"[\r\n]BHS[^\w\s]")
_CHARSETS = {  # table 0211, where Python has another name
    "UNICODE": "utf-8",
    "UNICODE UTF-8": "utf-8",
    "UNICODE UTF-16": "utf-8",  # a file that really was UTF-16 has been recoded by now
    "GB 18030-2000": "gb18030",
    "KS X 1001": "euc_kr",
    "BIG-5": "big5",
    "ISO IR6": "ascii",
    "ISO IR100": "latin-1",
    "ISO IR87": "iso2022_jp",
    "ISO IR159": "iso2022_jp_2",
}
_ESCAPE = r"([FSTREPHN]|X(?:[0-9A-Fa-f]{2})+|\.(?:br|sp|fi|nf|in|ti|sk|ce|BR) ?[+-]?\d*)"


@dataclass(frozen=True, slots=True)
class Syntax:
    field: str
    component: str
    repeat: str
    escape: str
    subcomponent: str
    charset: str | None

    def unescape(self, value: str) -> str:
        """Anything that is not a known escape stays, since senders leave backslashes bare."""
        if self.escape not in value:
            return value
        mark = re.escape(self.escape)
        # A character of several bytes may be written as one hexadecimal escape per byte.
        value = re.sub(
            f"(?:{mark}X(?:[0-9A-Fa-f]{{2}})+{mark}){{2,}}",
            lambda run: run[0].replace(f"{self.escape * 2}X", ""),
            value,
        )
        return re.sub(mark + _ESCAPE + mark, self._meaning, value)

    def _meaning(self, match: re.Match[str]) -> str:
        code = match[1]
        if code[0] == "X":
            return in_charset(bytes.fromhex(code[1:]), self.charset)
        if code[0] == ".":
            return "\n" if code[1:3].lower() in ("br", "sp", "ce") else " "
        delimiters = self.field, self.component, self.subcomponent, self.repeat, self.escape, "#"
        return dict(zip("FSTREP", delimiters, strict=True)).get(code, "")


@dataclass(frozen=True, slots=True, repr=False)
class Segment:
    fields: list[str]  # numbered as the standard numbers them; 0 is the name
    syntax: Syntax

    @property
    def name(self) -> str:
        return self.fields[0]

    def raw(self, number: int) -> str:
        value = self.fields[number] if number < len(self.fields) else ""
        return "" if value == '""' else value

    def repeats(self, number: int) -> list[list[str]]:
        """Each repetition's components, still escaped."""
        repeats = self.raw(number).split(self.syntax.repeat)
        return [repeat.split(self.syntax.component) for repeat in repeats]

    def get(self, number: int, component: int = 1) -> str:
        components = self.repeats(number)[0]
        return self.syntax.unescape("".join(components[component - 1 : component])).strip()


def split(data: bytes) -> Iterator[tuple[bytes, str | None]]:
    """Each message, with the reason to distrust it if its frame or batch is not whole."""
    before, *messages = _START.split(data)
    in_batch = 0
    for message in messages:
        in_batch = 1 if _BATCH_START.search(before) else in_batch + 1
        if before.rstrip(b"\r\n").endswith(b"\x0b") and b"\x1c" not in message:
            yield message, "the message is cut off: its MLLP frame has no end"
        else:
            yield message.replace(b"\x1c", b"\r").rstrip(b"\x0b\x1a"), None
        if count := _BATCH_COUNT.search(message):
            if int(count[1]) > in_batch:
                yield b"", f"the batch has {in_batch} messages, fewer than BTS-1 counts"
            in_batch = 0
        before = message


def segments(message: bytes, recoded: bool) -> list[Segment]:
    """`recoded` says that the file had a byte-order mark, which outranks MSH-18."""
    header = re.split(rb"[\r\n]", message, maxsplit=1)[0].decode("latin-1")
    field = header[3]
    header_fields = header.split(field)
    marks = header_fields[1] + "^~\\&"[len(header_fields[1]) :]
    component, repeat, escape, subcomponent = list(marks[:4])
    declared = "".join(header_fields[17:18]).split(repeat)[-1].strip().upper()
    charset = _CHARSETS.get(declared, re.sub(r"^8859/", "iso8859-", declared))
    if recoded or (message.isascii() and b"\x1b" not in message and b"\\X" not in message):
        charset = ""
    syntax = Syntax(field, component, repeat, escape, subcomponent, charset or None)

    text = in_charset(message, syntax.charset).replace("\0", "")
    # A line that starts no segment continues the one before: wrapped base64, or a raw line break.
    boundary = rf"[\r\n][ \t]{{0,20}}(?=[A-Z][A-Z0-9]{{2}}{re.escape(field)})"
    found: list[Segment] = []
    for line in re.split(boundary, text):
        fields = line.rstrip("\r\n").split(field)
        if fields[0] == "ADD":
            previous = found[-1].fields
            previous[-1:] = [previous[-1] + fields[1], *fields[2:]]
        else:
            found.append(Segment(fields, syntax))
    found[0].fields.insert(1, field)  # MSH-1 is the separator itself
    if any(segment.name == "DSC" and segment.raw(1) for segment in found) or found[0].raw(14):
        raise InputError("the message is one fragment of several (DSC); send it whole")
    return found


def ends_inside_text(message: bytes, found: list[Segment]) -> bool:
    """Whether the last OBX stops in its value, where the OBX before it went on to a status."""
    if message.endswith((b"\r", b"\n")) or len(found) < 2:
        return False
    before, last = found[-2:]
    return before.name == last.name == "OBX" and len(last.fields) <= 6 < len(before.fields)
