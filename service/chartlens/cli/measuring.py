"""Commands that take labels: calibrate a policy, or evaluate it."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chartlens import __version__
from chartlens.errors import InputError

from .loading import open_reader, require_workers, withheld
from .options import Dtype, Model, Out, Questions, chosen_policy
from .output import destination, progress_bar, say
from .table import print_report

if TYPE_CHECKING:
    from chartlens.policy.schema import Policy
    from chartlens.policy.validation import Evidence
    from chartlens_workers.evaluation.items import Case
    from chartlens_workers.evaluation.session import Session

app = typer.Typer()


class Baseline(StrEnum):
    PROMPTS = "prompts"
    CHAIN_OF_THOUGHT = "chain-of-thought"
    ACTIVATION = "activation"


Labelled = Annotated[
    list[Path], typer.Argument(help="Labelled notes, or a public data set.", metavar="FILE...")
]
PolicyName = Annotated[
    str | None,
    typer.Option("--policy", help="A name or a YAML file. By default, the one that fits the data."),
]
Cache = Annotated[
    Path | None,
    typer.Option(help="Where readings are kept, encrypted. By default, in CHARTLENS_HOME."),
]
Sample = Annotated[int | None, typer.Option(min=1, help="Take this many items at random.")]
Seed = Annotated[int, typer.Option(help="For --sample.")]


@app.command()
def calibrate(
    files: Labelled,
    policy_name: PolicyName = None,
    questions: Questions = None,
    model: Model = None,
    dtype: Dtype = None,
    data: Annotated[str, typer.Option(help="Where the labels come from, for the record.")] = "",
    sample: Sample = None,
    seed: Seed = 0,
    cache: Cache = None,
    out: Out = None,
) -> None:
    """Fit and cross-validate the corrections on labelled notes; gives a validation for a policy."""
    from chartlens.decision import calibration

    policy, cases, about = _labelled(files, policy_name, questions, sample, seed)
    labels = [ask.label for case in cases for ask in case.asks]
    calibration.check_labels([case.item.group for case in cases], labels, policy)
    with destination(out, files) as file, _session(policy, model, dtype, cache) as session:
        origin = {
            "model_name": session.reader.name,
            "model_digest": session.reader.model.digest,
            "precision": session.reader.model.precision,
            "data": data or f"{about['layout']}, {len(cases)} items",
        }
        if policy.max_tokens:
            from chartlens_workers.evaluation.free_form import Replies

            validation = Replies(session, policy, cases).validation(**origin)
        else:
            validation = calibration.calibrate(session.sheet(policy, cases), **origin)
        file.write(validation.model_dump_json(indent=1) + "\n")
    for decider, evidence in validation.evidence.items():
        objection = evidence.objection(policy.release)
        verdict = f"; not released: {objection}" if objection else "; can be released"
        say(f"{decider}: {_in_words(evidence)}{verdict if decider != 'greedy' else ''}")


@app.command()
def evaluate(
    files: Labelled,
    policy_name: PolicyName = None,
    questions: Questions = None,
    model: Model = None,
    dtype: Dtype = None,
    baseline: Annotated[
        list[Baseline] | None,
        typer.Option(help="Add a baseline that reads the items again. Can be repeated."),
    ] = None,
    reasoning_tokens: Annotated[int, typer.Option(min=1, help="The chain of thought's cap.")] = 256,
    sample: Sample = None,
    seed: Seed = 0,
    cache: Cache = None,
    keep_states: Annotated[
        bool, typer.Option(help="Also cache hidden states, which can leak a note's text.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="The full report as JSON.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write the report as one page.")] = None,
    out: Out = None,
) -> None:
    """Measure a policy as it stands against labels, beside every other method."""
    policy, cases, about = _labelled(files, policy_name, questions, sample, seed)
    if policy.max_tokens and (baseline or keep_states):
        raise InputError("--baseline and --keep-states need a policy whose answers are options")
    if html and out and html.resolve() == out.resolve():
        raise InputError("--html and --out name the same file")
    from chartlens_workers.evaluation import fixed_choice, free_form, tables

    with ExitStack() as stack:
        file = stack.enter_context(destination(out, files))
        page_file = html and stack.enter_context(destination(html, files))
        with _session(policy, model, dtype, cache) as session:
            if policy.max_tokens:
                report = free_form.Replies(session, policy, cases).report()
            else:
                wanted = baseline or ()
                report = fixed_choice.report(
                    session, policy, cases, wanted, reasoning_tokens, keep_states
                )
            capped = Baseline.CHAIN_OF_THOUGHT in (baseline or ())
            report["about"] = about | {
                "model": session.reader.name,
                "model_digest": session.reader.model.digest,
                "precision": session.reader.model.precision,
                "max_tokens": reasoning_tokens if capped else policy.max_tokens,
                "withheld": withheld(session.reader, policy),
            }
        if page_file:
            from chartlens_workers.evaluation.page import page

            page_file.write(page(report))
        if as_json:
            file.write(json.dumps(report, indent=1, allow_nan=False) + "\n")
            say("\n".join(tables.summary(report)))
        else:
            print_report(
                file, tables.summary(report), tables.main_tables(report), tables.findings(report)
            )


def _labelled(
    files: list[Path], name: str | None, questions: Path | None, size: int | None, seed: int
) -> tuple["Policy", list["Case"], dict[str, Any]]:
    """The policy, the cases, and what a report says about them."""
    require_workers()
    from chartlens.settings import load_settings
    from chartlens_workers.evaluation import items, layouts

    data = layouts.read_labelled(files)
    policy = chosen_policy(load_settings(), name or data.policy, questions)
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
def _session(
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


def _in_words(evidence: "Evidence") -> str:
    low, high = evidence.intervals["accuracy"]
    return (
        f"{evidence.accuracy:.1%} of {evidence.answers} right ({low:.1%} to {high:.1%}), "
        f"{evidence.fixes} fixes, {evidence.breaks} breaks"
    )
