"""Labelled items, whatever file they came from, and how they meet a policy."""

import datetime as dt
import random
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from chartlens.decision import domain
from chartlens.decision.evidence import Span
from chartlens.errors import InputError
from chartlens.intake.records import Note, Patient
from chartlens.policy.schema import Policy, Question
from chartlens.policy.settings import Tag


@dataclass(frozen=True, repr=False)
class Label:
    values: tuple[str, ...]  # finest first; the first that the policy has as an option counts
    name: str | None = None  # the question's; None is the policy's only question
    question: Question | None = None  # for an item that brings its own
    optional: bool = False  # with no such option it is left out and counted, not refused
    weight: float = 1.0  # how many answers it stands for, in a weighted sample
    support: tuple[Span, ...] = ()  # the sentences that a person marked as evidence


@dataclass(frozen=True, repr=False)
class Item:
    place: str
    text: str
    labels: Sequence[Label] = ()
    patient: str | None = None  # None: not a patient's note
    date: dt.date | None = None
    tag: Tag | None = None
    # What a free-form answer is graded against.
    true: Sequence[str] = ()
    false: Sequence[str] = ()
    options: Mapping[str, str] = field(default_factory=dict)

    @property
    def group(self) -> str:
        """What the bootstrap and every split keep together."""
        return self.patient or self.text

    def tag_under(self, policy: Policy) -> Tag:
        return "clinical" if self.patient else domain.tag(self.text, policy.altas.tag, self.tag)


@dataclass(frozen=True, repr=False)
class Ask:
    name: str
    question: Question
    label: str
    weight: float = 1.0
    support: tuple[Span, ...] = ()


@dataclass(frozen=True, repr=False)
class Case:
    """An item with the questions that a policy puts to it."""

    item: Item
    asks: list[Ask]


def note_items(records: Iterable[Note | Patient]) -> list[Item]:
    """The labelled notes, or all if none is. A measurement that left out bad rows would mislead,
    so any bad row stops it."""
    items = []
    for note in records:
        if isinstance(note, Note) and note.error:
            raise InputError(f"{note.place}: {note.error}")
        if isinstance(note, Note) and (note.labels or note.text.strip()):
            labels = [
                Label((value,), name, weight=note.weights.get(name, 1.0))
                for name, value in note.labels.items()
            ]
            items.append(Item(note.place, note.text, labels, str(note.patient), note.date))
    if not items:
        raise InputError("the files hold no note with text")
    return [item for item in items if item.labels] or items


def unlabelled(items: Iterable[Item], policy: Policy) -> list[Case]:
    asks = [Ask(name, question, "") for name, question in policy.questions.items()]
    return [Case(item, asks) for item in items]


def cases(items: Iterable[Item], policy: Policy) -> tuple[list[Case], dict[str, int]]:
    """Also counts the labels that were left out, by value."""
    found, left_out = [], Counter[str]()
    for item in items:
        if not item.text.strip():
            raise InputError(f"{item.place}: a labelled item has no text")
        if not (item.labels or item.true):
            raise InputError(
                'no note has labels; add a field such as "labels": {"asthma": "yes"}, '
                "or put a label in place of each null"
            )
        if policy.max_tokens and not item.true:
            raise InputError(f"{item.place}: the policy is free-form, and this has no reference")
        if not policy.max_tokens and not item.labels:
            raise InputError(f"{item.place}: this needs a free-form policy, such as open-questions")
        labels = [Label(())] if policy.max_tokens else item.labels
        asks = [_ask(item, label, policy) for label in labels]
        left_out.update(label.values[0] for label, ask in zip(labels, asks, strict=True) if not ask)
        if any(asks):
            found.append(Case(item, [ask for ask in asks if ask]))
    if not found:
        raise InputError(f"no label is among the policy's options: {', '.join(left_out)}")
    return found, left_out


def sample(everything: list[Case], size: int, seed: int) -> list[Case]:
    """A larger sample with the same seed holds the smaller one."""
    order = random.Random(seed).sample(range(len(everything)), len(everything))
    return [everything[at] for at in sorted(order[:size])]


def _ask(item: Item, label: Label, policy: Policy) -> Ask | None:
    if label.name is None and len(policy.questions) > 1:
        raise InputError(f"{item.place}: this data needs a policy with a single question")
    name = label.name or next(iter(policy.questions))
    question = label.question or policy.questions.get(name)
    if question is None:
        raise InputError(
            f"{item.place}: the policy has no question {name!r}; add it, or give --questions"
        )
    options = [option.label for option in policy.options]
    value = "" if policy.max_tokens else next((v for v in label.values if v in options), None)
    if value is None and not label.optional:
        raise InputError(f"{item.place}: the label of {name!r} is not one of {', '.join(options)}")
    return None if value is None else Ask(name, question, value, label.weight, label.support)
