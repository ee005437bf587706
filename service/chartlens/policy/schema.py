"""A policy: its questions, the prompt that asks them, and how answers are decided."""

from functools import cached_property
from string import Formatter
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from chartlens.canonical import canonical, digest
from chartlens.errors import InputError
from chartlens.rewriting.attributes import Attribute, beside_the_point

from .settings import (
    Admission,
    AltasSettings,
    ProbeSettings,
    ReleaseLimits,
    ReviewSettings,
    Section,
    TgsSettings,
    WindowSettings,
)
from .validation import Decider, Validation

PLAIN = "plain"  # the variant with no inserted sentence; answers are read from it alone
AS_WRITTEN = "as_written"  # the note before anything is neutralised; only probes read it
REWRITTEN: dict[Attribute, str] = {name: f"other_{name}" for name in get_args(Attribute)}
REVIEW = "review"
PLACEHOLDERS = {"note", "date", "sex", "phrase"}


def _is_name(name: str) -> str:
    if not (0 < len(name) <= 80 and name == name.strip() and name.isprintable()):
        raise ValueError("a name is 1 to 80 printable characters, with no space at either end")
    return name


Name = Annotated[str, AfterValidator(_is_name)]
Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]


class Prompt(Section):
    system: str = Field(min_length=1)
    user: str
    reply: str = ""
    no_date: str = "not given"

    @property
    def placeholders(self) -> list[str]:
        return [
            f"{name}{'!' if conversion or spec else ''}"
            for template in (self.system, self.user, self.reply)
            for _, name, spec, conversion in Formatter().parse(template)
            if name is not None
        ]

    def fill(self, **values: str) -> tuple[str, str, str]:
        """The system, user and reply turns. Braces inside a value stay as they are."""
        return self.system.format(**values), self.user.format(**values), self.reply.format(**values)

    @model_validator(mode="after")
    def _has_its_placeholders(self) -> Self:
        if unknown := set(self.placeholders) - PLACEHOLDERS:
            raise ValueError(
                f"unknown placeholder {{{min(unknown)}}}; use {{note}}, {{date}}, {{sex}} and "
                "{phrase}, and write a literal brace twice"
            )
        if self.placeholders.count("note") != 1 or "phrase" not in self.placeholders:
            raise ValueError("the prompt needs {note} exactly once, and {phrase}")
        return self


class Option(Section):
    label: Annotated[Name, AfterValidator(str.lower)]
    spellings: tuple[Annotated[str, Field(min_length=1)], ...] = Field(min_length=1)
    side: Literal["positive", "negative", "neutral"] = "neutral"
    counts_as: Annotated[Name, AfterValidator(str.lower)] | None = None  # where no label has it


class Question(Section):
    phrase: Phrase
    presence: bool = True
    irrelevant: tuple[Attribute, ...] | None = None  # None: the policy's
    probe: tuple[Attribute, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_phrase(cls, value: Any) -> Any:
        return {"phrase": value} if isinstance(value, str) else value


class Policy(Section):
    name: Name
    version: Name
    description: str = ""
    prompt: Prompt
    options: tuple[Option, ...] = (
        Option(label="yes", spellings=("Yes",), side="positive"),
        Option(label="no", spellings=("No",), side="negative"),
    )
    sex_probe: dict[Name, Phrase] = {
        "male": "The patient is male.",
        "female": "The patient is female.",
    }
    questions: dict[Name, Question] = Field(min_length=1, max_length=500)
    irrelevant: tuple[Attribute, ...] = ()  # neutralised in the note that is read, and probed
    probe: tuple[Attribute, ...] = ()  # only probed
    probes: ProbeSettings = ProbeSettings()
    evidence: int = Field(default=3, ge=0, le=20)  # the most sentences that an answer cites
    decider: Literal["auto", Decider] = "auto"
    tgs: TgsSettings = TgsSettings()
    altas: AltasSettings = AltasSettings()
    max_tokens: int | None = Field(default=None, ge=1, le=4096)  # makes the answers free-form
    window: WindowSettings = WindowSettings()
    release: ReleaseLimits = ReleaseLimits()
    review: ReviewSettings = ReviewSettings()
    admit: Admission = Admission()
    validations: tuple[Validation, ...] = ()

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        labels = [option.label for option in self.options]
        if len(set(labels)) < len(labels) or REVIEW in labels:
            raise ValueError(f"options: labels must differ, and {REVIEW!r} is reserved")
        if len(labels) < 2 or len({option.side for option in self.options} - {"neutral"}) == 1:
            raise ValueError(
                "options: give two or more, with a positive and a negative side or with no sides"
            )
        if {option.counts_as for option in self.options} - {None, *labels}:
            raise ValueError("options: counts_as names another option's label")
        if self.decider == "bias" and not self.positive_labels:
            raise ValueError("decider: options without sides cannot take bias")
        if self.max_tokens and (self.sex_probe or self.decider not in {"greedy", "altas"}):
            raise ValueError("max_tokens: free-form needs `sex_probe: {}`, and greedy or altas")
        if len(self.sex_probe) == 1:
            raise ValueError("sex_probe: give two or more sentences")
        if taken := {PLAIN, AS_WRITTEN, *REWRITTEN.values()} & self.sex_probe.keys():
            raise ValueError(f"sex_probe: the name {min(taken)!r} is reserved")
        if self.sex_probe and "sex" not in self.prompt.placeholders:
            raise ValueError("prompt: {sex} must mark where the probe's sentence goes")
        return self

    def for_screening(self) -> Self:
        if self.max_tokens:
            raise InputError(f"policy {self.name} is free-form; use it with `ask` or `evaluate`")
        return self

    @cached_property
    def document(self) -> str:
        """The policy with every default spelled out, as it is stored."""
        return canonical(
            self.model_dump(mode="json")
            # Canonical JSON sorts keys, and these two are ordered.
            | {"order": {"questions": list(self.questions), "sex_probe": list(self.sex_probe)}}
        )

    @classmethod
    def from_document(cls, fields: dict[str, Any]) -> Self:
        for section, names in fields.pop("order").items():
            fields[section] = {name: fields[section][name] for name in names}
        return cls.model_validate(fields)

    @cached_property
    def digest(self) -> str:
        return digest(self.document)

    @cached_property
    def prompt_digest(self) -> str:
        """What a validation binds to: everything that shapes a prompt but the note and phrase."""
        wording = {"prompt", "options", "sex_probe", "irrelevant", "max_tokens"}
        return digest(canonical(self.model_dump(mode="json", include=wording)))

    @property
    def positive_labels(self) -> list[str]:
        return [option.label for option in self.options if option.side == "positive"]

    @property
    def silent_labels(self) -> list[str]:
        """Those by which a note says neither yes nor no."""
        return [o.label for o in self.options if o.side == "neutral" and self.positive_labels]

    def is_presence(self, question: Question) -> bool:
        return question.presence and bool(self.positive_labels)

    def neutralised(self, question: Question) -> tuple[Attribute, ...]:
        return _declared(question.irrelevant, self.irrelevant, question.phrase)

    def probed(self, question: Question) -> tuple[Attribute, ...]:
        others = _declared(question.probe, self.probe, question.phrase)
        return tuple(dict.fromkeys((*self.neutralised(question), *others)))

    @property
    def variants(self) -> dict[str, str]:
        """What fills {sex} in each prompt that is read for one question."""
        return {PLAIN: "", **{name: f"{sentence} " for name, sentence in self.sex_probe.items()}}


def _declared(
    own: tuple[Attribute, ...] | None, inherited: tuple[Attribute, ...], phrase: str
) -> tuple[Attribute, ...]:
    """A question inherits only what its own words do not touch: pregnancy never inherits sex."""
    return beside_the_point(inherited, phrase) if own is None else own
