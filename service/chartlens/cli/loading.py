"""The command line's way to the workers, which an API host need not have installed."""

from datetime import timedelta
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from uuid import UUID

from chartlens.errors import InputError, SetupError

from .output import progress_bar, say

if TYPE_CHECKING:
    from chartlens.audit.replay import Reread
    from chartlens.policy.schema import Policy
    from chartlens.settings import Settings
    from chartlens.store.database import Store
    from chartlens_workers.reader import Reader


def require_workers() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise SetupError('this command needs the extra `worker`: pip install ".[worker]"')


def load_reader(model: str, dtype: str) -> "Reader":
    """Its weights are not loaded yet."""
    require_workers()
    from chartlens_workers.reader import Reader

    reader = Reader(model, dtype, say)
    say(f"Model {reader.name}, {reader.model.precision} on {reader.model.device}.")
    return reader


def load_rereader(model: str, dtype: str) -> "Reread":
    reader = load_reader(model, dtype)
    from chartlens_workers.rereading import reread

    return partial(reread, reader)


def open_reader(
    settings: "Settings", model: str | None, dtype: str | None, policy: "Policy"
) -> "Reader":
    reader = load_reader(model or settings.model, dtype or settings.dtype)
    from chartlens_workers.engine.errors import ModelError

    try:
        reader.setup(policy)
    except ModelError as error:
        raise InputError(f"policy {policy.name}: {error}") from None
    return reader


def work_through(
    store: "Store", reader: "Reader", settings: "Settings", batch_id: UUID
) -> dict[str, Any]:
    """Screen a batch in this process. Gives its status."""
    from chartlens.jobs.embedded import local_actor
    from chartlens.jobs.status import batch_status
    from chartlens.logs import configure_logging
    from chartlens_workers.screening import Screener

    configure_logging()
    screener = Screener(store, reader, timedelta(seconds=settings.lease_seconds))
    pending = batch_status(store, local_actor(), batch_id)["counts"]["pending"]
    with progress_bar() as bar:
        screener.drain(batch_id, partial(bar.advance, bar.add_task("Screening", total=pending)))
    return batch_status(store, local_actor(), batch_id)


def withheld(reader: "Reader", policy: "Policy") -> list[str]:
    """Why the policy's decider is not used, in sentences."""
    rules = reader.setup(policy).rules.values()
    said = []
    if reasons := "; ".join(dict.fromkeys(rule.withheld for rule in rules if rule.withheld)):
        said.append(f"The model's own answers are released, with no correction: {reasons}.")
    if not policy.max_tokens and any(rule.validation == "unvalidated" for rule in rules):
        said.append(
            f"Answers are unvalidated; a margin under {policy.review.margin:g} goes to review."
        )
    return said
