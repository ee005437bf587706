"""Parquet tables. Only the columns that are used are unpacked."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from chartlens.intake import columns, rows
from chartlens.intake.limits import check_expanded
from chartlens.intake.records import Note, ReadOptions

_ROW_BYTES = 200  # what a row costs in memory, however little it holds
_BATCH_ROWS = 64  # few, because a dictionary can repeat one long text in every row


def read(data: bytes, options: ReadOptions, max_expanded: int) -> Iterator[Note]:
    file = pq.ParquetFile(pa.BufferReader(data))
    names = file.schema_arrow.names
    _, positions = columns.find_header([names], options)
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    check_expanded(sum(group.total_byte_size for group in groups), max_expanded)
    size = file.metadata.num_rows * _ROW_BYTES

    table: list[rows.Row] = []
    wanted = list({names[at] for at in positions.values()})
    for batch in file.iter_batches(_BATCH_ROWS, columns=wanted, use_threads=False):
        size += batch.nbytes
        check_expanded(size, max_expanded)
        for values in zip(*(_values(batch[names[at]]) for at in positions.values()), strict=True):
            table.append(
                rows.Row(f"row {len(table) + 1}", dict(zip(positions, values, strict=True)))
            )
    return rows.notes(table, options)


def _values(column: Any) -> Any:
    if pa.types.is_timestamp(column.type):  # Python's times stop at microseconds
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return column.to_pylist()
