"""Draws the answers that are worth a person's label."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from chartlens.errors import InputError
from chartlens.intake.records import Note

from . import options
from .output import destination, say, write_lines

app = typer.Typer()

NoteKey = tuple[str, str]  # a source and a note id


@app.command()
def sample(
    files: options.Files,
    results: Annotated[Path, typer.Option(help="What `screen` or `results` wrote for the files.")],
    size: Annotated[int, typer.Option(min=1, help="How many answers to draw.")] = 400,
    seed: int = 0,
    columns: options.Columns = None,
    date_order: options.DateOrder = None,
    source: options.Source = "",
    authority: options.Authority = "",
    out: options.Out = None,
) -> None:
    """Draw a weighted random set of notes to label, for `calibrate` and `evaluate`."""
    from chartlens.decision.sampling import weighted_sample

    strata, patients = _answers(results)
    if size < (least := len(set(strata.values()))):
        raise InputError(f"--size must be at least {least}: one for each question and answer")
    weights: dict[NoteKey, dict[str, float]] = {}
    for (key, question), weight in weighted_sample(strata, size, seed).items():
        weights.setdefault(key, {})[question] = round(weight, 3)
    notes: dict[NoteKey, Note] = {}
    for note in options.read_files(files, columns, date_order, source, authority):
        if not (isinstance(note, Note) and note.id in weights and note.text):
            continue
        if notes.setdefault(note.id, note).text != note.text:
            raise InputError(f"{note.place}: a second version of a note; give only the last")
    if missing := len(weights.keys() - notes.keys()):
        raise InputError(
            f"the files lack {missing} of the drawn notes; give those that were screened"
        )
    with destination(out, [*files, results]) as file:
        # The model's answers are left out, so that they cannot sway the labels.
        rows = (
            {
                "note_id": "|".join(filter(None, key)),
                "patient_id": patients[key],
                "date": note.date,
                "labels": dict.fromkeys(sorted(weights[key])),
                "label_weights": weights[key],
                "text": note.text,
            }
            for key, note in notes.items()
        )
        write_lines(file, rows)
    count = sum(map(len, weights.values()))
    say(f"{count:,} answers on {len(notes):,} notes. Put each label in place of its null.")


def _answers(results: Path) -> tuple[dict[tuple[NoteKey, str], Any], dict[NoteKey, str]]:
    """Each answer's stratum, which is its question and what it said; and each note's patient."""
    from chartlens.intake.jsonfile import placed_values
    from chartlens.intake.text import decode

    strata, patients = {}, {}
    try:
        rows: Iterable[tuple[str, Any]] = placed_values(decode(results.read_bytes()))
        for _, row in rows:
            if row["question"] is not None:  # a skipped or failed note has none
                key = row.get("source", ""), row["note_id"]
                strata[key, row["question"]] = row["question"], row["answer"]
                patients[key] = row["patient_id"]
    except OSError as error:
        raise InputError(f"{results}: {error.strerror}") from None
    except (InputError, KeyError, TypeError):
        raise InputError(f"{results.name} does not hold result rows") from None
    if not strata:
        raise InputError(f"{results.name} holds no answers")
    return strata, patients
