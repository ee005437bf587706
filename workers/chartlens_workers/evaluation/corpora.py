"""Annotated notes that span several files: brat, i2b2 2008 and n2c2 2018."""

import csv
import datetime as dt
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from chartlens.errors import InputError
from chartlens.intake import xmlfile
from chartlens.intake.text import decode

from .benchmarks import SocialHistory
from .items import Item, Label

I2B2_QUESTIONS = {
    "cad": "coronary_artery_disease",
    "chf": "heart_failure",
    "oa": "osteoarthritis",
    "osa": "sleep_apnea",
    "pvd": "peripheral_vascular_disease",
}
I2B2_JUDGMENTS = {"Y": ("yes",), "N": ("no",), "U": ("unmentioned", "no"), "Q": ("questionable",)}
N2C2_VALUES = {"met": ("met", "yes"), "not met": ("not met", "no")}


@contextmanager
def within(place: str) -> Iterator[None]:
    """Names the place in whatever goes wrong there."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{place}: the file cannot be opened: {error.strerror}") from None
    except (InputError, ValueError, csv.Error) as error:
        raise InputError(f"{place}: {error}") from None


def brat(files: Sequence[Path]) -> Iterator[Item]:
    """The status of each Drug event in an .ann file, and the .txt file beside it."""
    for path in (path for path in files if path.suffix.lower() == ".ann"):
        with within(path.with_suffix(".txt").name):
            text = decode(path.with_suffix(".txt").read_bytes())
        with within(path.name):
            lines = [line.split() for line in decode(path.read_bytes()).splitlines()]
            values = {w[2]: w[3] for w in lines if len(w) == 4 and w[0].startswith("A")}
            roles = [
                role.partition(":")
                for words in lines
                if words[1:] and words[0].startswith("E") and words[1].startswith("Drug:")
                for role in words[2:]
            ]
            stated = [values[at] for role, _, at in roles if "Status" in role and at in values]
            yield SocialHistory(id=path.stem, text=text, drug=stated).item(path.name)


def i2b2(files: Sequence[Path]) -> Iterator[Item]:
    """Record files with their standoff judgments: the intuitive ones, if there are any."""
    texts: dict[str, str] = {}
    judged: dict[str, dict[str, dict[str, Label]]] = defaultdict(lambda: defaultdict(dict))
    for path in (path for path in files if path.suffix.lower() == ".xml"):
        with within(path.name):
            root = xmlfile.parse(path.read_bytes())
            texts |= {
                d.get("id", ""): d.findtext("text", "") for d in root.iterfind(".//doc[text]")
            }
            for source in root.iter("diseases"):
                for disease in source.iter("disease"):
                    name = _question(disease.get("name", ""))
                    name = I2B2_QUESTIONS.get(name, name)
                    for doc in disease.iter("doc"):
                        if (judgment := doc.get("judgment", "")) not in I2B2_JUDGMENTS:
                            raise InputError(f"line {doc.sourceline}: a judgment is Y, N, Q or U")
                        label = Label(I2B2_JUDGMENTS[judgment], name, optional=judgment == "Q")
                        judged[source.get("source", "")][doc.get("id", "")][name] = label
    labels = judged["intuitive"] or judged["textual"]
    if not labels or labels.keys() - texts.keys():
        raise InputError("i2b2 2008: give the judgment files and every record file that they cite")
    for number, (document, own) in enumerate(labels.items(), 1):
        yield Item(f"judged record {number}", texts[document], list(own.values()), document)


def n2c2(files: Sequence[Path]) -> Iterator[Item]:
    """One file for each patient: all their records, and a tag for each criterion."""
    for path in (path for path in files if path.suffix.lower() == ".xml"):
        with within(path.name):
            root = xmlfile.parse(path.read_bytes())
            tags = {_question(str(tag.tag)): tag.get("met", "") for tag in root.iterfind("TAGS/*")}
            if not tags or set(tags.values()) - set(N2C2_VALUES):
                raise InputError('TAGS needs criteria with met="met" or met="not met"')
            text = root.findtext("TEXT", "")
            dates = re.findall(r"Record date:\s*(\d{4}-\d\d-\d\d)", text)
            latest = dt.date.fromisoformat(max(dates)) if dates else None
            labels = [Label(N2C2_VALUES[met], name) for name, met in tags.items()]
            yield Item(path.name, text, labels, path.stem, latest)


def _question(name: str) -> str:
    return re.sub(r"\W+", "_", name.strip().lower())
