"""Cases through the model, by way of the cache: each is read once, and each reply written once."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chartlens.decision.answer import Decision
from chartlens.decision.evidence import Span
from chartlens.decision.sheet import Example, Sheet
from chartlens.decision.trajectory import Trajectory
from chartlens.policy.schema import Policy
from chartlens.policy.settings import AltasSettings
from chartlens_workers.prompting import NotePrompts, Prompter, text_of
from chartlens_workers.reader import Reader
from chartlens_workers.writer import Protocol, Reply, write

from .cache import Cache, read_once
from .items import Case

BATCH = 32  # replies written side by side
BATCH_TOKENS = 6000
JOINED_TOKENS = 2500  # items join a forward pass until it has about this many

Readings = dict[str, list[Trajectory]]


@dataclass(frozen=True)
class Session:
    reader: Reader
    cache: Cache
    track: Callable[[Sequence[Any], str], Iterable[Any]]  # shows progress, under a heading

    def prompts(self, policy: Policy, case: Case) -> NotePrompts:
        """Keyed by each ask's position, since an item can bring several of one name."""
        questions = {str(at): ask.question for at, ask in enumerate(case.asks)}
        return self.reader.prompts(policy, case.item.text, case.item.date, questions)

    def sentences(self, policy: Policy, case: Case) -> list[list[Span]]:
        return Prompter(self.reader.model.chat, policy, case.item.text, None).sentences

    def sheet(
        self,
        policy: Policy,
        cases: Sequence[Case],
        heading: str = "Reading",
        keep_states: bool = False,
    ) -> Sheet:
        prompts = (self.prompts(policy, case) for case in self.track(cases, heading))
        readings = [own for group in _passes(prompts) for own in self._together(group, keep_states)]
        return sheet_of(policy, cases, readings)

    def decisions(self, sheet: Sheet) -> list[Decision]:
        """As the service would decide with this model."""
        return sheet.decisions([self.reader.rule(sheet.policy, e.question) for e in sheet.examples])

    def replies(
        self,
        prompts: Sequence[list[int]],
        max_tokens: int,
        protocol: Protocol,
        settings: AltasSettings,
    ) -> list[Reply]:
        model = self.reader.model
        how = (model.digest, model.precision, max_tokens, protocol != "greedy" and settings)
        marks = [hashlib.sha256(repr((how, protocol, ids)).encode()).digest() for ids in prompts]
        missing = {m: ids for m, ids in zip(marks, prompts, strict=True) if not self._kept(m)}
        for batch in self.track(_batches(missing, max_tokens), f"Writing ({protocol})"):
            written = write(
                self.reader, [missing[m] for m in batch], max_tokens, protocol, settings
            )
            for mark, reply in zip(batch, written, strict=True):
                self.cache.put("reply", mark, json.dumps(vars(reply)).encode())
        return [Reply(**json.loads(self._kept(mark))) for mark in marks]

    def _together(self, group: list[NotePrompts], keep_states: bool) -> list[Readings]:
        """Several items in one pass. Each text of a note is cached by itself, so that probing
        more notes reads only what is new."""
        parts, owners = {}, {}
        for at, prompts in enumerate(group):
            for name, asked in prompts.asked.items():
                for text in dict.fromkeys(text_of(variant) for _, variant in asked.ids):
                    ids = {key: own for key, own in asked.ids.items() if text_of(key[1]) == text}
                    marks = {key: own for key, own in asked.marks.items() if key in ids}
                    part = f"{at} {name} {text}"
                    parts[part], owners[part] = replace(asked, ids=ids, marks=marks), (at, name)
        read = read_once(self.reader, self.cache, parts, group[0].answer_ids, None, keep_states)
        found: list[Readings] = [{} for _ in group]
        for part, (at, name) in owners.items():
            found[at].setdefault(name, []).extend(read[part])
        return found

    def _kept(self, mark: bytes) -> bytes:
        return self.cache.get("reply", mark) or b""


def sheet_of(policy: Policy, cases: Sequence[Case], readings: Iterable[Readings]) -> Sheet:
    examples = [
        Example(
            c.item.group,
            ask.name,
            ask.question,
            ask.label,
            own,
            c.item.tag_under(policy),
            ask.weight,
        )
        for c, read in zip(cases, readings, strict=True)
        for ask, own in zip(c.asks, read.values(), strict=True)
    ]
    return Sheet(examples, policy)


def _passes(items: Iterable[NotePrompts]) -> Iterator[list[NotePrompts]]:
    group, size = [], 0
    for prompts in items:
        group.append(prompts)
        size += max(len(ids) for asked in prompts.asked.values() for ids in asked.ids.values())
        if size >= JOINED_TOKENS:
            yield group
            group, size = [], 0
    if group:
        yield group


def _batches(prompts: dict[bytes, list[int]], max_tokens: int) -> list[list[bytes]]:
    """Prompts of like length go together, so that little is padding."""
    batches: list[list[bytes]] = []
    for mark in sorted(prompts, key=lambda mark: len(prompts[mark])):
        room = min(BATCH, BATCH_TOKENS // (len(prompts[mark]) + max_tokens))
        if not batches or len(batches[-1]) >= room:
            batches.append([])
        batches[-1].append(mark)
    return batches
