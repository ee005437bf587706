"""A run as a file. Each page of patients is recorded as disclosed before it is written."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import Field

from chartlens import spreadsheets
from chartlens.actors import Actor
from chartlens.errors import ConflictError
from chartlens.messages import Download, Fields
from chartlens.store.database import Store

from . import fhir, omop
from .definition import Cohort
from .lists import ListName, OfCohort, changes_in, disclosed, finished_run, pages_of
from .plan import Plan, Run
from .snapshot import lists_of

Format = Literal[
    "csv",
    "xlsx",
    "parquet",
    "jsonl",
    "omop-cohort",
    "omop-note-nlp",
    "fhir-group",
    "fhir-observations",
]
TABLES = {
    "csv": spreadsheets.csv_for_excel,
    "xlsx": spreadsheets.workbook,
    "parquet": spreadsheets.parquet,
}
OF_RUN = ("cohort", "cohort_version", "run", "run_date", "run_state")


class ExportRequest(OfCohort):
    format: Format = "csv"
    lists: list[ListName] = Field(default=["members"], min_length=1, max_length=5)
    partial: bool = Field(default=False, description="Take a run that is not whole.")


def export_run(store: Store, actor: Actor, request: ExportRequest) -> Download:
    """A run's patients as a file."""
    with store.read() as tx:
        run = finished_run(tx, actor, request)
        plan = Plan.of(tx, run)
        lists = lists_of(tx, run)
    if run.state == "partial" and not request.partial:
        raise ConflictError("the run is partial; read its warnings, then export it with `partial`")
    people = list(dict.fromkeys(person for name in request.lists for person in lists[name]))
    changes = changes_in(lists)
    form = request.format

    def pages() -> Iterator[list[Fields]]:
        for page in pages_of(people):
            with store.write() as tx:
                rows = disclosed(tx, actor, run, page, changes, "cohort.exported", format=form)
            yield rows

    if form in TABLES:
        steps = [f"{at}. {step.label}" for at, step in enumerate(plan.cohort.steps, 1)]
        columns = ["patient_id", "verdict", "change", *steps, "why", "notes", *OF_RUN]
        return Download(form, TABLES[form](_flat(pages(), run, plan.cohort, steps), columns))
    if form == "jsonl":
        about = _about(run, plan.cohort)
        lines = spreadsheets.json_lines([row | about for row in page] for page in pages())
        return Download("jsonl", lines)
    return {
        "omop-cohort": omop.cohort,
        "omop-note-nlp": omop.note_nlp,
        "fhir-group": fhir.group,
        "fhir-observations": fhir.observations,
    }[form](pages(), run, plan)


def _about(run: Run, cohort: Cohort) -> Fields:
    values = (cohort.name, cohort.version, str(run.id), run.date, run.state)
    return dict(zip(OF_RUN, values, strict=True))


def _flat(
    pages: Iterable[list[Fields]], run: Run, cohort: Cohort, steps: list[str]
) -> Iterator[list[Fields]]:
    def why(criterion: Fields) -> str:
        notes = dict.fromkeys(str(answer["note_id"]) for answer in criterion["answers"][:3])
        cited = f" (see {', '.join(notes)})" if notes else ""
        return f"{criterion['criterion']}: {criterion['why']}{cited}"

    about = _about(run, cohort)
    for page in pages:
        yield [
            row
            | about
            | dict(zip(steps, row.get("steps", ()), strict=False))
            | {"why": "; ".join(map(why, row["criteria"]))}
            for row in page
        ]
