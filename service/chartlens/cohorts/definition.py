"""A cohort's file: criteria over a policy's questions, the patient, and structured facts."""

import datetime as dt
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from chartlens.canonical import canonical, digest
from chartlens.errors import InputError
from chartlens.intake.records import Sex
from chartlens.messages import validated
from chartlens.policy.loading import (
    DEFAULT_POLICY,
    is_file_name,
    load_policy,
    mapping_in,
    named_files,
    named_policy,
    with_questions,
)
from chartlens.policy.schema import Name, Policy, Question
from chartlens.policy.settings import Section

from .ranges import COMPARISONS, Range
from .thresholds import Threshold

FOLDER = "cohorts"
# Each kind of criterion, with the settings that it takes.
KINDS = {
    "all": set[str](),
    "any": set[str](),
    "not": set[str](),
    "question": {
        "roll_up",
        "at_least",
        "confirm_from",
        "answer",
        "documented_by",
        "within_days",
        "undocumented",
    },
    "fact": {"equals", "within_days", "undocumented", *COMPARISONS},
    "age": {"undocumented"},
    "sex": {"undocumented"},
}
Labels = Annotated[
    tuple[Annotated[str, BeforeValidator(lambda label: str(label).strip().lower())], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class Criterion(Range):
    name: Name | None = None
    all: tuple["Criterion", ...] = ()
    any: tuple["Criterion", ...] = ()
    negated: "Criterion | None" = Field(default=None, alias="not")
    question: Name | None = None
    fact: Name | None = None
    age: Range | None = None
    sex: Sex | None = None

    roll_up: Literal["any", "all", "latest"] = "any"
    at_least: int = Field(default=1, ge=1)
    confirm_from: int | None = Field(default=None, ge=2)  # notes, among which one yes is in doubt
    answer: Labels = ()  # the options that count as yes; by default the positive ones
    documented_by: Name | None = None  # a note is silent unless this question's answer is yes
    within_days: int | None = Field(default=None, ge=0, le=100_000)
    equals: Labels = ()
    undocumented: Literal["unknown", "no", "yes"] = "unknown"

    @cached_property
    def parts(self) -> tuple["Criterion", ...]:
        return (self.negated,) if self.negated else self.all or self.any

    def leaves(self) -> Iterator["Criterion"]:
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()

    @cached_property
    def label(self) -> str:
        if self.name:
            return self.name
        if self.parts:
            inner = [f"({p.label})" if p.parts[1:] and not p.name else p.label for p in self.parts]
            return (
                f"not {inner[0]}" if self.negated else (" and " if self.all else " or ").join(inner)
            )
        words = [
            self.question or self.fact or (f"age {self.age.limits}" if self.age else self.sex),
            self.limits,
            (self.answer or self.equals) and f"is {' or '.join(self.answer or self.equals)}",
            {"all": "in every note", "latest": "in the latest note"}.get(self.roll_up),
            self.at_least > 1 and f"in {self.at_least} notes or more",
            self.within_days is not None and f"within {self.within_days} days",
        ]
        return " ".join(word for word in words if isinstance(word, str) and word)

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = set(self.model_dump(by_alias=True, exclude_defaults=True)) - {"name"}
        if len(kinds := given & KINDS.keys()) != 1:
            raise ValueError(f"a criterion has exactly one of {', '.join(KINDS)}")
        if stray := given - kinds - KINDS[kind := min(kinds)]:
            raise ValueError(f"{min(stray)} does not go with {kind}")
        if len(ways := given & {"roll_up", "at_least", "confirm_from"}) > 1:
            raise ValueError(f"give only one of {' and '.join(sorted(ways))}")
        if self.fact and bool(self.equals) == bool(self.limits):
            raise ValueError("a fact takes either equals, or any of min, max, above and below")
        if self.age and not self.age.limits:
            raise ValueError("age takes any of min, max, above and below")
        return self


class Cohort(Section):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_. -]{0,59}$")
    version: Name = "1"
    description: str = ""
    policy: str = DEFAULT_POLICY
    questions: dict[Name, Question] = {}  # beside the policy's
    thresholds: dict[Name, Threshold] = {}  # questions that code answers, and not the model
    include: Criterion
    exclude: Criterion | None = None
    feeds: dict[str, Annotated[int, Field(ge=1)]] = {}  # by source, the fewest notes in a day
    protocol: Name | None = None
    purpose: Annotated[str, Field(min_length=1, max_length=500)] | None = None
    expires: dt.date | None = None
    omop_id: int | None = Field(default=None, ge=0, lt=2**31)

    @cached_property
    def steps(self) -> tuple[Criterion, ...]:
        """All must hold. The funnel counts who is left after each."""
        included = self.include.all if self.include.all else (self.include,)
        excluded = (self.exclude.any or (self.exclude,)) if self.exclude else ()
        return (*included, *(Criterion.model_validate({"not": one}) for one in excluded))

    @cached_property
    def leaves(self) -> list[Criterion]:
        return [leaf for step in self.steps for leaf in step.leaves()]

    @cached_property
    def asked(self) -> list[str]:
        """The questions and thresholds that the criteria use."""
        return list(
            dict.fromkeys(q for c in self.leaves for q in (c.question, c.documented_by) if q)
        )

    @cached_property
    def document(self) -> str:
        return canonical(self.model_dump(mode="json", by_alias=True, exclude_defaults=True))

    @cached_property
    def digest(self) -> str:
        return digest(self.document)

    def narrowed(self, policy: Policy) -> Policy:
        """The policy with only the questions that the criteria use. Finds what does not fit."""
        known = policy.for_screening().questions | self.questions
        used = [name for name in self.asked if name not in self.thresholds]
        if twice := self.thresholds.keys() & known.keys():
            raise InputError(f"cohort {self.name}: {min(twice)} is a question and a threshold")
        if unknown := [name for name in used if name not in known]:
            raise InputError(
                f"cohort {self.name}: there is no question {unknown[0]!r}; policy {policy.name} "
                f"has {', '.join(policy.questions)}, and the cohort's `questions` can add more"
            )
        if len({known[name].phrase for name in used}) < len(used):
            raise InputError(f"cohort {self.name}: two questions have one phrase; use one of them")
        for leaf in self.leaves:
            if leaf.question and (problem := _misfit(leaf, policy, self.thresholds)):
                raise InputError(f"cohort {self.name}, {leaf.label}: {problem}")
        return with_questions(policy, {name: known[name] for name in used}) if used else policy

    def purpose_fields(self) -> dict[str, Any]:
        """What every disclosure records."""
        return self.model_dump(mode="json", include={"protocol", "purpose", "expires"})


def cohort_files(site_folder: Path | None) -> dict[str, Path]:
    return named_files(site_folder, FOLDER)


def named_cohort(name: str, site_folder: Path | None) -> tuple[Cohort, Policy]:
    """A site's cohort or a shipped one, with its whole policy. No name is taken as a path."""
    if name not in (files := cohort_files(site_folder)):
        raise InputError(f"unknown cohort; the known ones are: {', '.join(sorted(files))}")
    cohort = _cohort_file(files[name])
    if cohort.name != name:
        raise InputError(f"{files[name].name}: the cohort's name must be its file's, {name}")
    return cohort, named_policy(cohort.policy, site_folder)


def load_cohort(name_or_file: str, site_folder: Path | None) -> tuple[Cohort, Policy]:
    """A policy's path is relative to the cohort's file."""
    if not is_file_name(name_or_file):
        return named_cohort(name_or_file, site_folder)
    cohort = _cohort_file(path := Path(name_or_file))
    beside = str(path.parent / cohort.policy)
    return cohort, load_policy(beside if is_file_name(beside) else cohort.policy, site_folder)


def _cohort_file(path: Path) -> Cohort:
    return validated(Cohort, mapping_in(path), path.name)


def _misfit(leaf: Criterion, policy: Policy, thresholds: Collection[str]) -> str | None:
    if leaf.question in thresholds:
        return "a threshold takes no `answer`" if leaf.answer else None
    labels = [option.label for option in policy.options]
    if set(leaf.answer) - set(labels):
        return f"answer takes the policy's options: {', '.join(labels)}"
    if not policy.positive_labels and (not leaf.answer or leaf.documented_by):
        return "the policy's options have no sides; name the `answer`, and no documented_by"
    if leaf.roll_up != "any" and not (leaf.documented_by or policy.silent_labels):
        return (
            f"roll_up: {leaf.roll_up} must tell a silent note from a denial, and this policy "
            "answers no to both; name a question under documented_by, or use a policy with an "
            "option such as undocumented"
        )
    return None
