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
    note: bytes = b""  # a digest of its text
    preamble: tuple[int, ...] = ()  # what the policy's prompts begin with, whatever the note


@dataclass(frozen=True)
class NotePrompts:
    digest: bytes  # of the neutral text and its date. Key it before storing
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
        self._neutralising = cache(neutralising)
        # Of the neutral text, so that being probed does not hang on the patient's sex.
        neutral = edited(text, self._neutralising(text, policy.irrelevant))
        drawn = hashlib.sha256(f"{policy.probes.seed} {neutral}".encode()).digest()
        self._probed = int.from_bytes(drawn[:4]) < policy.probes.share * 2**32
        dated = self._date if "date" in policy.prompt.placeholders else ""
        self.digest = hashlib.sha256(f"{dated} {neutral}".encode()).digest()
        self._note = hashlib.sha256(f"{self._date} {text}".encode()).digest()

    def ask(self, questions: Mapping[str, Question]) -> dict[str, Asked]:
        policy = self._policy
        by_note: dict[str, list[tuple[str, Key, Turns, list[int]]]] = {}
        found = {name: Asked({}, note=self._note) for name in questions}
        for name, question in questions.items():
            probed = policy.probed(question) if self._probed else ()
            for version, pieces in self._versions(policy.neutralised(question), probed).items():
                inserted = policy.variants if version == PLAIN else {version: ""}
                for window, (note, starts) in enumerate(pieces):
                    for variant, sentence in inserted.items():
                        turns = policy.prompt.fill(
                            note=note, date=self._date, sex=sentence, phrase=question.phrase
                        )
                        by_note.setdefault(note, []).append(
                            (name, (window, variant), turns, starts)
                        )
                        found[name].ids[window, variant] = []  # keeps their order
        for note, wanted in by_note.items():
            prompts = self._chat.about(note, [turns for _, _, turns, _ in wanted])
            for (name, key, _, starts), prompt in zip(wanted, prompts, strict=True):
                found[name].ids[key] = prompt.ids
                if key[1] == PLAIN and policy.evidence and starts:
                    phrase = prompt.span(questions[name].phrase, len(note))
                    edges = prompt.in_note([*starts, len(note)])
                    found[name].marks[key] = Marks(phrase, edges, policy.evidence)
        return found

    def _versions_for(
        self, neutralised: tuple[Attribute, ...], probed: tuple[Attribute, ...]
    ) -> dict[str, list[tuple[str, list[int]]]]:
        """Each text of the note that is read. A probe with nothing to rewrite is left out."""
        plain = [self._neutralising(piece, neutralised) for piece in self._pieces]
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
        text = edited(self._pieces[window], edits)
        first = self.windows[window][0]
        starts = moved([start - first for start, _ in self.sentences[window]], edits)
        return text.strip(), [start - starts[0] for start in starts]
