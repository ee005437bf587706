"""Commands that take labels: calibrate a policy, or evaluate it."""

import json
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chartlens.errors import InputError

from .cases import labelled_cases, open_session
from .loading import withheld
from .options import Dtype, Model, Out, Questions
from .output import destination, say
from .table import print_report

if TYPE_CHECKING:
    from chartlens.policy.validation import Evidence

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
ProbeShare = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="The share of notes that probes rewrite, if not the policy's."),
]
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
    probe_share: ProbeShare = None,
    cache: Cache = None,
    out: Out = None,
) -> None:
    """Make a validation for a policy: from labels, or from unlabelled notes for drift alone."""
    from chartlens.decision import calibration

    policy, cases, about = labelled_cases(
        files, policy_name, questions, sample, seed, probe_share, unlabelled=True
    )
    from chartlens_workers.evaluation.tables import review_in_words

    labels = [ask.label for case in cases for ask in case.asks]
    calibration.check_labels([case.item.group for case in cases], labels, policy)
    with destination(out, files) as file, open_session(policy, model, dtype, cache) as session:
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
            sheet = session.sheet(policy, cases, keep_states=any(labels))
            validation = calibration.calibrate(sheet, **origin)
        file.write(validation.model_dump_json(indent=1) + "\n")
    for decider, evidence in validation.evidence.items():
        objection = evidence.objection(policy.release)
        verdict = f"; not released: {objection}" if objection else "; can be released"
        say(f"{decider}: {_in_words(evidence)}{verdict if decider != 'greedy' else ''}")
    if nested := validation.nested:
        say(f"As released, in nested cross-validation: {_in_words(nested.released)}.")
        say(review_in_words(nested.review.model_dump()))
    elif not validation.evidence:
        say("No note has labels: this centres the lens and shows drift, and validates nothing.")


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
    probe_share: ProbeShare = None,
    cache: Cache = None,
    keep_states: Annotated[
        bool, typer.Option(help="Cache hidden states, which can leak text; adds the readout.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="The full report as JSON.")] = False,
    html: Annotated[Path | None, typer.Option(help="Also write the report as one page.")] = None,
    out: Out = None,
) -> None:
    """Measure a policy as it stands against labels, beside every other method."""
    policy, cases, about = labelled_cases(files, policy_name, questions, sample, seed, probe_share)
    if policy.max_tokens and (baseline or keep_states):
        raise InputError("--baseline and --keep-states need a policy whose answers are options")
    if html and out and html.resolve() == out.resolve():
        raise InputError("--html and --out name the same file")
    from chartlens_workers.evaluation import fixed_choice, free_form, tables

    with ExitStack() as stack:
        file = stack.enter_context(destination(out, files))
        page_file = html and stack.enter_context(destination(html, files))
        with open_session(policy, model, dtype, cache) as session:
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


def _in_words(evidence: "Evidence") -> str:
    low, high = evidence.intervals["accuracy"]
    return (
        f"{evidence.accuracy:.1%} of {evidence.answers} right ({low:.1%} to {high:.1%}), "
        f"{evidence.fixes} fixes, {evidence.breaks} breaks"
    )
