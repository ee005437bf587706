"""Everything that the model is asked about one note, as token ids."""

import datetime as dt
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from chartlens.decision.evidence import Span, sentences
from chartlens.policy.schema import AS_WRITTEN, PLAIN, REWRITTEN, Policy, Question
from chartlens.policy.validation import Readout
from chartlens.rewriting.attributes import Attribute, changing, neutralising
from chartlens.rewriting.edits import Edit, edited, moved

from .engine.chat import ChatEncoder, Turns

Key = tuple[int, str]  # a window and a variant


@dataclass(frozen=True)
class Marks:
    """Places in a prompt, in tokens."""

    phrase: range
    sentences: list[int]  # where each of the window's starts, and where the last one ends
    most: int  # how many may be cited


@dataclass(frozen=True)
class Asked:
    """One question's prompts. Token ids are the note: they stay in memory."""

    ids: dict[Key, list[int]]
    marks: dict[Key, Marks] = field(default_factory=dict)  # where evidence is wanted
    readout: Readout | None = None


@dataclass(frozen=True)
class NotePrompts:
    windows: list[Span]
    sentences: list[list[Span]]  # by window
    answer_ids: list[int]
    asked: dict[str, Asked]


def text_of(variant: str) -> str:
    """Variants that differ only in an inserted sentence read one text."""
    return variant if variant == AS_WRITTEN or variant in REWRITTEN.values() else PLAIN


class Prompter:
    def __init__(self, chat: ChatEncoder, policy: Policy, text: str, date: dt.date | None) -> None:
        self._chat, self._policy, self._text = chat, policy, text
        self._date = str(date or policy.prompt.no_date)
        self.windows = chat.windows(text, policy.window.tokens, policy.window.overlap)
        self.sentences = [sentences(text, *window) for window in self.windows]
        self._pieces = [text[start:end] for start, end in self.windows]
        self._versions = cache(self._versions_for)
        self._probed = self._is_probed()

    def ask(self, questions: Mapping[str, Question]) -> dict[str, Asked]:
        policy, turns, marked = self._policy, dict[tuple[str, Key], Turns](), {}
        for name, question in questions.items():
            probed = policy.probed(question) if self._probed else ()
            for version, pieces in self._versions(policy.neutralised(question), probed).items():
                inserted = policy.variants if version == PLAIN else {version: ""}
                for window, (note, starts) in enumerate(pieces):
                    for variant, sentence in inserted.items():
                        turns[name, (window, variant)] = policy.prompt.fill(
                            note=note, date=self._date, sex=sentence, phrase=question.phrase
                        )
                    if version == PLAIN and policy.evidence and starts:
                        places = [*starts, len(note)]
                        marked[name, (window, PLAIN)] = (note, places), question.phrase
        found = {name: Asked({}) for name in questions}
        unmarked = iter(self._chat.encode([own for at, own in turns.items() if at not in marked]))
        located = iter(self._chat.locate([(turns[at], *own) for at, own in marked.items()]))
        for name, key in turns:
            if (name, key) in marked:
                found[name].ids[key], edges, phrase = next(located)
                found[name].marks[key] = Marks(phrase, edges, policy.evidence)
            else:
                found[name].ids[key] = next(unmarked)
        return found

    def _versions_for(
        self, neutralised: tuple[Attribute, ...], probed: tuple[Attribute, ...]
    ) -> dict[str, list[tuple[str, list[int]]]]:
        """Each text of the note that is read. A probe with nothing to rewrite is left out."""
        plain = [neutralising(piece, neutralised) for piece in self._pieces]
        changes = {REWRITTEN[name]: [changing(p, name) for p in self._pieces] for name in probed}
        versions = {variant: edits for variant, edits in changes.items() if any(edits)}
        if versions and any(plain):
            versions = {AS_WRITTEN: [list[Edit]() for _ in plain]} | versions
        return {
            variant: [self._rewritten(window, own) for window, own in enumerate(edits)]
            for variant, edits in ({PLAIN: plain} | versions).items()
        }

    def _rewritten(self, window: int, edits: list[Edit]) -> tuple[str, list[int]]:
        """The window's text, and where its sentences start in that."""
        text, first = edited(self._pieces[window], edits), self.windows[window][0]
        starts = moved([start - first for start, _ in self.sentences[window]], edits)
        return text.strip(), [start - starts[0] for start in starts]

    def _is_probed(self) -> bool:
        """Drawn from the neutral text, so that being probed does not hang on the patient's sex."""
        settings = self._policy.probes
        text = edited(self._text, neutralising(self._text, self._policy.irrelevant))
        drawn = hashlib.sha256(f"{settings.seed} {text}".encode()).digest()
        return int.from_bytes(drawn[:4]) < settings.share * 2**32
