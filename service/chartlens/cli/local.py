"""Commands that need no service: see what is read from files, and screen them in this process."""

from functools import partial
from typing import Annotated

import typer

from . import options
from .loading import open_reader, withheld, work_through
from .options import chosen_policy, read_files
from .output import destination, exit_for, paged, say, summarise, write_lines
from .table import write_results

app = typer.Typer()


@app.command()
def notes(
    files: options.Files,
    policy_name: options.PolicyName = "comorbidities",
    columns: options.Columns = None,
    date_order: options.DateOrder = None,
    source: options.Source = "",
    authority: options.Authority = "",
    out: options.Out = None,
) -> None:
    """Show each note as it would be screened, as JSON Lines. Needs no model and stores nothing."""
    from chartlens.jobs.embedded import file_batch, local_actor, note_rows
    from chartlens.jobs.status import batch_status
    from chartlens.settings import load_settings
    from chartlens.store.opening import scratch_store

    policy = chosen_policy(load_settings(), policy_name, None).for_screening()
    records = list(read_files(files, columns, date_order, source, authority))
    with destination(out, files) as file, scratch_store() as store:
        batch_id = file_batch(store, policy, records)
        write_lines(file, note_rows(store, batch_id, records))
        status = batch_status(store, local_actor(), batch_id)
    summarise(status, screened=False)
    exit_for(status)


@app.command()
def screen(
    files: options.Files,
    policy_name: options.PolicyName = "comorbidities",
    questions: options.Questions = None,
    model: options.Model = None,
    dtype: options.Dtype = None,
    trace: Annotated[bool, typer.Option(help="Add token ids, which spell out the note.")] = False,
    table: options.Table = False,
    columns: options.Columns = None,
    date_order: options.DateOrder = None,
    source: options.Source = "",
    authority: options.Authority = "",
    out: options.Out = None,
) -> None:
    """Screen notes here, on the embedded store in CHARTLENS_HOME. One row per note and question."""
    from chartlens.housekeeping import tidy
    from chartlens.jobs.batches import cancel_batch
    from chartlens.jobs.embedded import file_batch, local_actor
    from chartlens.jobs.results import Paging, results_page
    from chartlens.settings import load_settings
    from chartlens.store.opening import embedded_store

    settings, actor = load_settings(), local_actor()
    policy = chosen_policy(settings, policy_name, questions).for_screening()
    records = list(read_files(files, columns, date_order, source, authority))
    with destination(out, files) as file:
        store = embedded_store(settings.home, create=True)
        reader = open_reader(settings, model, dtype, policy)
        reader.provenance  # noqa: B018 (weights that do not load leave nothing stored)
        for sentence in withheld(reader, policy):
            say(sentence)
        batch_id = file_batch(store, policy, records)
        tracer = partial(reader.trace, policy) if trace else None
        try:
            status = work_through(store, reader, settings, batch_id)
            rows = paged(
                lambda after: results_page(
                    store, actor, batch_id, Paging(after=after), tracer=tracer
                )
            )
            write_results(file, rows, table=table, to_file=out is not None)
        finally:
            cancel_batch(store, actor, batch_id)  # what an interruption left; else nothing
            tidy(store, settings)
    summarise(status)
    exit_for(status)
