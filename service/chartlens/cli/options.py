"""Arguments and options that several commands share."""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from chartlens.errors import InputError
from chartlens.intake.records import Column, Note, Patient, ReadOptions

if TYPE_CHECKING:
    from chartlens.policy.schema import Policy
    from chartlens.settings import Settings

READING = "Reading the files"


Files = Annotated[list[Path], typer.Argument(help="Files or folders of notes.", metavar="FILE...")]
Out = Annotated[Path | None, typer.Option(help="Write here, not to standard output.")]
PolicyName = Annotated[str, typer.Option("--policy", help="A policy's name, or its YAML file.")]
Questions = Annotated[
    Path | None, typer.Option(help="A JSON object {name: phrase} that replaces the questions.")
]
Model = Annotated[str | None, typer.Option(help="A fetched model's name, or a model folder.")]
Dtype = Annotated[
    str | None, typer.Option(help="auto, float32, bfloat16, float16, int8 or float8.")
]
Table = Annotated[bool, typer.Option("--table", help="Print a table for people to read.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME",
        help=f"A table's name for one of: {', '.join(get_args(Column))}. Can be repeated.",
        rich_help_panel=READING,
    ),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None,
    typer.Option(help="How to read a date such as 01/02/2024.", rich_help_panel=READING),
]
Source = Annotated[
    str,
    typer.Option(help="Keeps this feed's note ids apart from others'.", rich_help_panel=READING),
]
Authority = Annotated[
    str,
    typer.Option(help="For patient ids whose file names no authority.", rich_help_panel=READING),
]


def read_files(
    files: list[Path],
    columns: list[str] | None = None,
    date_order: DateOrder = None,
    source: str = "",
    authority: str = "",
) -> Iterator[Note | Patient]:
    from chartlens.intake.files import read_paths

    return read_paths(files, reading(columns, date_order, source, authority))


def bytes_of(path: Path) -> bytes:
    with opened(path) as file:
        return file.read()


def opened(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from None


def reading(
    columns: list[str] | None, date_order: DateOrder, source: str, authority: str
) -> ReadOptions:
    names: dict[Any, str] = {}
    for pair in columns or ():
        field, _, name = pair.partition("=")
        if field not in get_args(Column) or not name:
            raise InputError(
                f"--column takes FIELD=NAME; the fields: {', '.join(get_args(Column))}"
            )
        names[field] = name
    return ReadOptions(names, date_order, source, authority)


def chosen_policy(settings: "Settings", name: str, questions: Path | None) -> "Policy":
    from chartlens.policy.loading import load_policy, mapping_in, with_questions

    policy = load_policy(name, settings.policy_dir)
    return with_questions(policy, mapping_in(questions)) if questions else policy
