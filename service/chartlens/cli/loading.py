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


def open_reader(
    settings: "Settings", model: str | None, dtype: str | None, policy: "Policy"
) -> "Reader":
    """Its weights are not loaded yet."""
    require_workers()
    from chartlens_workers.engine.errors import ModelError
    from chartlens_workers.reader import Reader

    reader = Reader(model or settings.model, dtype or settings.dtype, say)
    say(f"Model {reader.name}, {reader.model.precision} on {reader.model.device}.")
    try:
        reader.setup(policy)
    except ModelError as error:
        raise InputError(f"policy {policy.name}: {error}") from None
    return reader


def withheld(reader: "Reader", policy: "Policy") -> list[str]:
    """Why the policy's decider is not used, in sentences."""
    rules = reader.setup(policy).rules.values()
    said = [
        f"The model's own answers are released, with no correction: {reason}."
        for reason in dict.fromkeys(rule.withheld for rule in rules if rule.withheld)
    ]
    if not policy.max_tokens and any(rule.validation == "unvalidated" for rule in rules):
        said.append(
            f"Answers are unvalidated; a margin under {policy.review.margin:g} goes to review."
        )
    return said
