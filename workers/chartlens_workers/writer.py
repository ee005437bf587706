"""Free-form replies: greedy, or with ALTAS's corrector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from chartlens.decision import altas
from chartlens.errors import InputError
from chartlens.policy.schema import Policy
from chartlens.policy.settings import AltasSettings, Tag

from .prompting import NotePrompts
from .reader import Reader

Protocol = Literal["greedy", "dola_delta", "always_on"]  # the last two: without and with g


@dataclass(frozen=True, repr=False)
class Reply:
    tokens: list[int]
    scores: dict[str, float]  # the gate's readings, from the pass that gave the first token


def write(
    reader: Reader,
    prompts: Sequence[list[int]],
    max_tokens: int,
    protocol: Protocol,
    settings: AltasSettings,
) -> list[Reply]:
    from .engine.generation import Corrector, generate

    def score(logits: Any, entropies: Any) -> Any:
        return altas.corrected(logits, entropies if protocol == "always_on" else None, settings)

    corrector = None if protocol == "greedy" else Corrector(settings.candidates, score)
    made = generate(reader.model.engine, prompts, max_tokens, corrector)
    readings = altas.gate_readings(made.leaders, made.entropies)
    return [
        Reply(tokens, {name: float(values[row]) for name, values in readings.items()})
        for row, tokens in enumerate(made.tokens)
    ]


def only_prompt(prompts: NotePrompts) -> list[int]:
    found = [ids for asked in prompts.asked.values() for ids in asked.ids.values()]
    if len(found) > 1:
        raise InputError("a free-form answer needs one question, and text within window.tokens")
    return found[0]


def answer(reader: Reader, policy: Policy, text: str, tag: Tag) -> dict[str, Any]:
    """The corrected reply is written where the gate opens, and released only if validated."""
    if not policy.max_tokens:
        raise InputError(f"policy {policy.name} has no max_tokens; use one like open-questions")
    prompt = only_prompt(reader.prompts(policy, text, None))
    (question,) = policy.questions.values()
    rule = reader.rule(policy, question)
    (original,) = write(reader, [prompt], policy.max_tokens, "greedy", policy.altas)
    verdict = altas.gate(policy.altas, rule.r2, tag, original.scores["entropy"]).item()
    corrected = original
    if verdict == altas.OPEN:
        (corrected,) = write(reader, [prompt], policy.max_tokens, "always_on", policy.altas)
    released = corrected if rule.decider == "altas" else original
    decode = reader.model.chat.decode
    return {
        "answer": decode(released.tokens),
        "cut_short": len(released.tokens) == policy.max_tokens,
        "decided_by": rule.decider,
        "validation": rule.validation,
        "withheld": rule.withheld,
        "original_answer": decode(original.tokens),
        "corrected_answer": decode(corrected.tokens),
        "altas": altas.record(verdict, tag, rule.r2),
        "scores": original.scores,
    }
