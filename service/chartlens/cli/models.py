"""Commands that use a model by itself: fetch it, or ask it."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from chartlens.errors import InputError

from .loading import open_reader, require_workers
from .options import Dtype, Model, PolicyName, chosen_policy
from .output import printable, say

app = typer.Typer()
models = typer.Typer(help="Models on this machine.", no_args_is_help=True)
app.add_typer(models, name="models")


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
def ask(
    question: Annotated[str, typer.Argument(help="The question, or - for standard input.")],
    policy_name: PolicyName = "open-questions",
    tag: Annotated[
        Literal["clinical", "general"] | None,
        typer.Option(help="A clinical question is never corrected. By default, keywords decide."),
    ] = None,
    model: Model = None,
    dtype: Dtype = None,
    as_json: Annotated[bool, typer.Option("--json", help="Add the gate's readings.")] = False,
) -> None:
    """Answer one question in free form, through ALTAS. Nothing is stored or audited."""
    from chartlens.decision import domain
    from chartlens.settings import load_settings

    text = sys.stdin.read() if question == "-" else question
    if not text.strip():
        raise InputError("the question is empty")
    settings = load_settings()
    policy = chosen_policy(settings, policy_name, None)
    reader = open_reader(settings, model, dtype, policy)
    from chartlens_workers.reader import model_faults
    from chartlens_workers.writer import answer

    with model_faults():
        found = answer(reader, policy, text, domain.tag(text, policy.altas.tag, tag))
    if found["withheld"]:
        say(f"This is the model's own answer, without ALTAS: {found['withheld']}.")
    if found["cut_short"]:
        say(f"It stops at the policy's max_tokens, {policy.max_tokens}.")
    print(json.dumps(found) if as_json else "\n".join(map(printable, found["answer"].split("\n"))))
