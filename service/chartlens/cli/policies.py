"""Checking and approving policies and cohorts."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .door import Why, door
from .loading import open_reader, withheld
from .output import say, write_lines

if TYPE_CHECKING:
    from chartlens.cohorts.definition import Cohort
    from chartlens.policy.schema import Policy

app = typer.Typer(name="policy", help="Policies and cohort files.", no_args_is_help=True)


@app.command()
def check(
    name: Annotated[str, typer.Argument(help="A policy or a cohort: its name, or its file.")],
    question: Annotated[str | None, typer.Option(help="Show this one's prompt.")] = None,
    model: Annotated[str | None, typer.Option(help="Also check against this model.")] = None,
    dtype: options.Dtype = None,
) -> None:
    """Find mistakes, and show the prompt. With --model, show it as the model gets it."""
    from chartlens.cohorts.definition import cohort_files, load_cohort
    from chartlens.errors import InputError
    from chartlens.policy.loading import is_file_name, load_policy, mapping_in
    from chartlens.settings import load_settings

    settings = load_settings()
    site = settings.policy_dir
    if is_file_name(name):
        is_cohort = "include" in mapping_in(Path(name))
    else:
        is_cohort = name in cohort_files(site)
    if is_cohort:
        cohort, whole = load_cohort(name, site)
        policy = cohort.narrowed(whole)
        _describe(cohort)
    else:
        policy = whole = load_policy(name, site)
    print(f"Policy {whole.name}, version {whole.version}, digest {whole.digest}")
    if question and question not in policy.questions:
        raise InputError(f"--question takes one of: {', '.join(policy.questions)}")
    turns = _turns(policy, question)
    if model:
        reader = open_reader(settings, model, dtype, policy)
        print(f"\n{reader.model.chat.spelled_out(turns)}")
        for sentence in withheld(reader, policy):
            say(sentence)
    else:
        for role, text in zip(("System", "User", "Reply"), turns, strict=True):
            if text:
                print(f"\n[{role}]\n{text}")
        if not any(own.prompt_digest == policy.prompt_digest for own in policy.validations):
            say("No validation is bound to this prompt, so its answers will be unvalidated.")


@app.command()
def approve(
    policy: Annotated[str, typer.Argument(help="Its name in the service's policy folder.")],
    digest: Annotated[str, typer.Option(help="As `policy check` prints it.")],
    reason: Why,
    withdraw: Annotated[bool, typer.Option("--withdraw", help="Take an approval back.")] = False,
) -> None:
    """Let the service use this version of a site's policy, with its validations."""
    fields = {"policy": policy, "digest": digest, "reason": reason, "withdraw": withdraw}
    with door(embedded=False) as way:
        write_lines(sys.stdout, [way.call("policies/approve", **fields)])


def _turns(policy: "Policy", question: str | None) -> tuple[str, str, str]:
    phrase = policy.questions[question or next(iter(policy.questions))].phrase
    return policy.prompt.fill(note="<the note>", date="<its date>", sex="", phrase=phrase)


def _describe(cohort: "Cohort") -> None:
    import datetime as dt

    print(f"Cohort {cohort.name}, version {cohort.version}. A member meets all of:")
    for at, step in enumerate(cohort.steps, 1):
        print(f"  {at}. {step.label}")
    if missing := [name for name, value in cohort.purpose_fields().items() if not value]:
        say(f"The service will not run it without: {', '.join(missing)}.")
    if cohort.expires and cohort.expires < dt.datetime.now(dt.UTC).date():
        say(f"It expired on {cohort.expires}, and will not run.")
    counted = (c for c in cohort.leaves if c.question and c.question not in cohort.thresholds)
    if bare := [
        c.label for c in counted if (c.roll_up, c.at_least, c.confirm_from) == ("any", 1, None)
    ]:
        say(f"One false Yes in a long chart decides: {'; '.join(bare)}. See confirm_from.")
    if unused := {*cohort.questions, *cohort.thresholds} - set(cohort.asked):
        say(f"No criterion uses: {', '.join(sorted(unused))}.")
