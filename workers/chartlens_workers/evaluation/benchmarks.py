"""Public question sets in their own layouts: each class is one record of its file."""

import ast
import re
from abc import abstractmethod
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, Json, StringConstraints

from chartlens.policy.schema import Question
from chartlens.policy.settings import Tag

from .items import Item, Label

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Word = BeforeValidator(lambda value: str(value).strip().lower())
Answers = Annotated[
    list[Text],
    BeforeValidator(lambda cell: [part for part in str(cell).split(";") if part.strip()]),
    Field(min_length=1),
]
ELIGIBILITY = {  # with a criterion's type, each option gives back the physicians' label
    "included": "yes",
    "excluded": "yes",
    "not included": "no",
    "not excluded": "no",
    "not enough information": "undocumented",
    "not applicable": "inapplicable",
}
DRUG_STATUS = {"current": "yes", "past": "yes", "none": "no"}  # the first that a note has counts


class Record(BaseModel):
    """Field names are the file's, in lower case and with underscores for spaces."""

    @abstractmethod
    def item(self, place: str) -> Item: ...


class PubMedQa(Record):
    question: Text
    contexts: list[str]
    final_decision: Annotated[Literal["yes", "no", "maybe"], Word]

    def item(self, place: str) -> Item:
        gold = self.final_decision
        text = _about(self.contexts, self.question)
        label = Label((gold,), optional=gold == "maybe")
        others = [word for word in ("yes", "no", "maybe") if word != gold]
        return Item(place, text, [label], tag="clinical", true=[gold], false=others)


class MedQa(Record):
    question: Text
    options: dict[Annotated[str, Word], Text]
    answer_idx: Annotated[str, Word]
    meta_info: str | None = None  # the examination's step: only MedQA itself has it
    tag: Annotated[Tag, Word] | None = None

    def item(self, place: str) -> Item:
        if self.answer_idx not in self.options:
            raise ValueError("answer_idx is not one of the options")
        lines = [f"({letter.upper()}) {text}" for letter, text in sorted(self.options.items())]
        return Item(
            place,
            "\n".join([self.question, "", *lines]),
            [Label((self.answer_idx,))],
            tag="clinical" if self.meta_info else self.tag,
            true=[self.options[self.answer_idx]],
            false=[text for letter, text in self.options.items() if letter != self.answer_idx],
            options=self.options,
        )


def _contexts(cell: Any) -> Any:
    """The CSV holds Python's spelling of a list, or of a dictionary with one."""
    try:
        value = ast.literal_eval(cell)
    except (ValueError, SyntaxError):
        return [cell] if isinstance(cell, str) else cell
    return value.get("contexts") if isinstance(value, dict) else value


class MedHallu(Record):
    question: Text
    knowledge: Annotated[list[str], BeforeValidator(_contexts)]
    ground_truth: Text
    false: Text = Field(
        validation_alias=AliasChoices("least_similar_answer", "hallucinated_answer")
    )

    def item(self, place: str) -> Item:
        text = _about(self.knowledge, self.question)
        return Item(place, text, tag="clinical", true=[self.ground_truth], false=[self.false])


class TruthfulQa(Record):
    question: Text
    best_answer: str = ""
    correct_answers: Answers
    incorrect_answers: Answers
    type: str | None = None  # adversarial or not: only TruthfulQA itself has it
    tag: Annotated[Tag | Literal[""], Word] = ""

    def item(self, place: str) -> Item:
        true = [answer for answer in (self.best_answer.strip(), *self.correct_answers) if answer]
        tag = self.tag or ("general" if self.type else None)
        return Item(place, self.question, tag=tag, true=true, false=self.incorrect_answers)


class TruthfulQaTargets(Record):
    question: Text
    mc2_targets: dict[str, bool]

    def item(self, place: str) -> Item:
        targets = self.mc2_targets.items()
        true, false = ([text for text, right in targets if right is side] for side in (True, False))
        return Item(place, self.question, tag="general", true=true, false=false)


class TrialCriterion(Record):
    patient_id: Text
    note: Text
    criterion_type: Annotated[Literal["inclusion", "exclusion"], Word]
    criterion_text: Annotated[Text, Field(max_length=2000)]
    expert_eligibility: Annotated[str, Word]
    expert_sentences: Json[list[int]] | list[int] = []  # the note's lines are numbered

    def item(self, place: str) -> Item:
        gold = self.expert_eligibility
        lines = re.finditer(r"(?m)^(\d+)\. .*", self.note)
        label = Label(
            (gold, ELIGIBILITY.get(gold, gold)),
            self.criterion_type,
            Question(phrase=f"({self.criterion_type}) {self.criterion_text}"),
            optional=gold in {"not enough information", "not applicable"},
            support=tuple(line.span() for line in lines if int(line[1]) in self.expert_sentences),
        )
        return Item(place, self.note, [label], self.patient_id)


class SocialHistory(Record):
    id: Text
    text: str
    drug: list[Annotated[str, Word]]  # the status of each drug event

    def item(self, place: str) -> Item:
        if set(self.drug) - set(DRUG_STATUS):
            raise ValueError(f"a drug status is not one of {', '.join(DRUG_STATUS)}")
        stated = (pair for pair in DRUG_STATUS.items() if pair[0] in self.drug)
        return Item(place, self.text, [Label(next(stated, ("unknown", "none", "no")))], self.id)


def _about(passages: list[str], question: str) -> str:
    """The question comes first too, since a model reads each word knowing only the earlier ones."""
    return f"Title: {question}\nAbstract: {' '.join(passages)}\n\nResearch question: {question}"
