"""The command line's way to the workers, which an API host need not have installed."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from chartlens.errors import InputError, SetupError

from .output import say

if TYPE_CHECKING:
    from chartlens.policy.schema import Policy
    from chartlens.settings import Settings
    from chartlens_workers.reader import Reader


def require_workers() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise SetupError('this command needs the extra `worker`: pip install ".[worker]"')


def load_reader(
    settings: "Settings", model: str | None, dtype: str | None, policy: "Policy"
) -> "Reader":
    require_workers()
    from chartlens_workers.engine.errors import ModelError
    from chartlens_workers.reader import Reader

    reader = Reader(model or settings.model, dtype or settings.dtype)
    found = reader.provenance
    say(f"Model {found.model_name}, {found.precision} on {found.device}.")
    if reader.engine.plain_reason:
        say(f"Prompts are read one by one, which is slower: {reader.engine.plain_reason}.")
    try:
        reader.answer_ids(policy)
    except ModelError as error:
        raise InputError(f"policy {policy.name}: {error}") from None
    return reader


def say_what_is_released(reader: "Reader", policy: "Policy") -> None:
    from chartlens.decision.rule import rule_for

    model = reader.provenance
    rules = [
        rule_for(policy, question, model.model_digest, model.precision)
        for question in policy.questions.values()
    ]
    for reason in dict.fromkeys(rule.withheld for rule in rules if rule.withheld):
        say(f"The model's own answers are released, without `{policy.decider}`: {reason}.")
