"""Commands about the model: fetch it, calibrate it, measure it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .loading import load_reader, require_workers, say_what_is_released
from .options import Dtype, Files, Model, Out, PolicyName, Questions, chosen_policy, read_files
from .output import destination, progress_bar, say

if TYPE_CHECKING:
    from chartlens.decision.calibration import Example
    from chartlens.intake.records import Note
    from chartlens.policy.schema import Policy
    from chartlens.policy.validation import Evidence
    from chartlens.settings import Settings
    from chartlens_workers.reader import Reader

app = typer.Typer()
models = typer.Typer(help="Models on this machine.", no_args_is_help=True)
app.add_typer(models, name="models")

Cache = Annotated[
    Path | None, typer.Option(help="Keep trajectories here, encrypted, and use them again.")
]


@models.command()
def fetch(
    name: str,
    to: Annotated[Path | None, typer.Option(help="A folder to carry to an offline host.")] = None,
) -> None:
    """Download a model from Hugging Face. No other command reaches the internet."""
    require_workers()
    from chartlens_workers.models import fetch

    print(fetch(name, to))


@app.command()
def calibrate(
    files: Files,
    policy_name: PolicyName = "comorbidities",
    questions: Questions = None,
    model: Model = None,
    dtype: Dtype = None,
    data: Annotated[str, typer.Option(help="Where the labels come from, for the record.")] = "",
    cache: Cache = None,
    out: Out = None,
) -> None:
    """Fit and cross-validate the corrections on labelled notes; gives a validation for a policy."""
    from chartlens.decision import calibration
    from chartlens.settings import load_settings
    from chartlens_workers.evaluation.labelled import labelled_notes

    settings = load_settings()
    policy = chosen_policy(settings, policy_name, questions)
    notes = labelled_notes(read_files(files), policy)
    labels = [label for note in notes for label in note.labels.values()]
    calibration.check_labels([str(note.patient) for note in notes], labels, policy)
    with destination(out, files) as file:
        reader = load_reader(settings, model, dtype, policy)
        validation = calibration.calibrate(
            _examples(settings, notes, policy, reader, cache),
            policy,
            model_name=reader.provenance.model_name,
            model_digest=reader.provenance.model_digest,
            precision=reader.provenance.precision,
            data=data or f"{len(notes)} labelled notes",
        )
        file.write(validation.model_dump_json(indent=1) + "\n")
    for decider, evidence in validation.evidence.items():
        objection = evidence.objection(policy.release)
        verdict = f"; not released: {objection}" if objection else "; can be released"
        say(f"{decider}: {_in_words(evidence)}{verdict if decider != 'greedy' else ''}")


@app.command()
def evaluate(
    files: Files,
    policy_name: PolicyName = "comorbidities",
    questions: Questions = None,
    model: Model = None,
    dtype: Dtype = None,
    cache: Cache = None,
    as_json: Annotated[bool, typer.Option("--json", help="The full report as JSON.")] = False,
    out: Out = None,
) -> None:
    """Measure a policy as it stands against labelled notes. Nothing is fitted."""
    from chartlens.decision.evaluation import evaluate
    from chartlens.settings import load_settings
    from chartlens_workers.evaluation.labelled import labelled_notes

    settings = load_settings()
    policy = chosen_policy(settings, policy_name, questions)
    notes = labelled_notes(read_files(files), policy)
    with destination(out, files) as file:
        reader = load_reader(settings, model, dtype, policy)
        say_what_is_released(reader, policy)
        found = reader.provenance
        examples = _examples(settings, notes, policy, reader, cache)
        report = evaluate(examples, policy, found.model_digest, found.precision)
        if as_json:
            about = {"policy": policy.name, "policy_digest": policy.digest, "model": vars(found)}
            json.dump(about | {k: v.model_dump() for k, v in report.items()}, file, indent=1)
            file.write("\n")
        else:
            file.writelines(f"{name}: {_in_words(evidence)}\n" for name, evidence in report.items())


def _examples(
    settings: "Settings", notes: list["Note"], policy: "Policy", reader: "Reader", cache: Cache
) -> list["Example"]:
    from chartlens.store.opening import embedded_store
    from chartlens_workers.evaluation.labelled import TrajectoryCache, read_examples

    kept = None
    if cache:
        kept = TrajectoryCache(cache, embedded_store(settings.home, create=True).keyring.lookup)
    with progress_bar() as bar:
        return list(read_examples(bar.track(notes, description="Reading"), policy, reader, kept))


def _in_words(evidence: "Evidence") -> str:
    low, high = evidence.accuracy_interval
    return (
        f"{evidence.accuracy:.1%} of {evidence.answers} right ({low:.1%} to {high:.1%}), "
        f"{evidence.fixes} fixes, {evidence.breaks} breaks"
    )
