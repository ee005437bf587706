"""From the command line's arguments to cases, and to a session that reads them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from chartlens import __version__

from .loading import open_reader, require_workers
from .options import chosen_policy
from .output import progress_bar

if TYPE_CHECKING:
    from chartlens.policy.schema import Policy
    from chartlens_workers.evaluation.items import Case
    from chartlens_workers.evaluation.session import Session


def labelled_cases(
    files: list[Path],
    name: str | None,
    questions: Path | None,
    size: int | None = None,
    seed: int = 0,
    probe_share: float | None = None,
    unlabelled: bool = False,
) -> tuple["Policy", list["Case"], dict[str, Any]]:
    """The policy, the cases, and what a report says about them."""
    require_workers()
    from chartlens.settings import load_settings
    from chartlens_workers.evaluation import items, layouts

    data = layouts.read_labelled(files)
    policy = chosen_policy(load_settings(), name or data.policy, questions)
    if probe_share is not None:
        probes = policy.probes.model_copy(update={"share": probe_share})
        policy = policy.model_copy(update={"probes": probes})
    if unlabelled and not (
        policy.max_tokens or any(item.labels or item.true for item in data.items)
    ):
        everything = items.unlabelled(data.items, policy)
        left_out = dict[str, int]()
    else:
        everything, left_out = items.cases(data.items, policy)
    cases = items.sample(everything, size, seed) if size else everything
    return (
        policy,
        cases,
        {
            "software": f"Chartlens {__version__}",
            "layout": data.layout,
            "items": len(cases),
            "sample": size and f"{len(cases)} of {len(everything)} items, seed {seed}",
            "left_out": left_out,
            "policy": policy.name,
            "policy_digest": policy.digest,
            **policy.model_dump(include={"tgs", "altas"}),
        },
    )


@contextmanager
def open_session(
    policy: "Policy", model: str | None, dtype: str | None, cache: Path | None
) -> Iterator["Session"]:
    from chartlens.settings import load_settings
    from chartlens.store.opening import embedded_store
    from chartlens_workers.evaluation.cache import Cache
    from chartlens_workers.evaluation.session import Session
    from chartlens_workers.reader import model_faults

    settings = load_settings()
    key = embedded_store(settings.home, create=True).keyring.lookup
    kept = Cache(cache or settings.home / "evaluation.cache", key)
    reader = open_reader(settings, model, dtype, policy)
    with progress_bar() as bar, model_faults():
        yield Session(
            reader,
            kept,
            lambda steps, heading: bar.track(steps, description=heading) if steps else (),
        )
