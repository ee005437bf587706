"""Is the log whole, and do the tables that are served agree with it? Needs no patient's key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any
from uuid import UUID

from more_itertools import chunked
from pydantic_core import from_json
from sqlalchemy import Table, exists, func, select

from chartlens.canonical import digest
from chartlens.errors import SetupError, TamperedError
from chartlens.store.answers import row_digest
from chartlens.store.database import Store, Transaction
from chartlens.store.tables import (
    answers,
    audit_checkpoints,
    audit_decisions,
    audit_leaves,
    audit_patients,
    audit_policies,
    audit_records,
    data_keys,
    entries,
    reviews,
    unsealed_records,
)

from . import witness
from .checkpoint import Signer, claimed_size
from .merkle import Frontier
from .mirrors import check_mirrors
from .records import (
    Header,
    decision_rows,
    leaf_of,
    patient_rows,
    records_of_kind,
    restore_summary,
    search_columns,
)

CHUNK = 250
MAX_PROBLEMS = 50


@dataclass
class Report:
    sealed: int = 0
    unsealed: int = 0
    checkpoints: int = 0
    restores: list[dict[str, Any]] = field(default_factory=list)  # each with what it lost
    problems: list[str] = field(default_factory=list)


def verify(store: Store) -> Report:
    report = Report()
    try:
        # Before the snapshot is taken, so that every copy is of a checkpoint within it.
        copied = witness.length(store.checkpoint_file)
    except SetupError as error:
        return Report(problems=[str(error)])
    with store.read() as tx:
        for check in (
            _check_tree(tx, report),
            _check_records(tx),
            _check_links(tx),
            _check_copies(store, tx, copied, report),
            check_mirrors(tx),
        ):
            try:
                report.problems.extend(islice(check, MAX_PROBLEMS))
            except TamperedError as error:
                report.problems.append(str(error))
            except (ValueError, TypeError, AttributeError):  # SQLite lets any type into any column
                report.problems.append("a table holds a value of the wrong type")
        waiting = select(func.count()).select_from(unsealed_records)
        report.unsealed = tx.execute(waiting).scalar_one()
    return report


def _check_copies(store: Store, tx: Transaction, end: int, report: Report) -> Iterator[str]:
    """What a recorded restore lost is accounted for."""
    restores = [header for header, _ in records_of_kind(tx, "log.restored")]
    report.restores = list(map(restore_summary, restores))
    start = max((header["witnessed"] for header in restores), default=0)
    copies = (
        one for one in witness.items(store.checkpoint_file, start, end) if isinstance(one, str)
    )
    lost: list[int] = []
    for notes in chunked(copies, CHUNK):
        chunk = {note: claimed_size(note) for note in notes}
        same = tx.among(audit_checkpoints.c.size, chunk.values())
        stored = set(tx.execute(select(audit_checkpoints.c.note).where(same)).scalars())
        if sizes := [*lost, *(size for note, size in chunk.items() if note not in stored)]:
            lost = [min(sizes), max(sizes)]
    if lost:
        yield (
            f"the outside copy has checkpoints of sizes {lost[0]} to {lost[1]} that the database "
            "lacks: it was rolled back"
        )


def _check_tree(tx: Transaction, report: Report) -> Iterator[str]:
    signer = Signer(tx.keyring.signing_keys)
    tree = Frontier()
    good = 0
    leaf = audit_leaves.c
    in_order = (
        select(leaf.position, leaf.hash, audit_checkpoints.c.note, audit_checkpoints.c.frontier)
        .outerjoin(audit_checkpoints, audit_checkpoints.c.size == leaf.position + 1)
        .order_by(leaf.position)
    )
    for position, own, note, frontier in chain.from_iterable(tx.stream(in_order, 10_000)):
        if position != tree.size:
            yield f"the leaf at position {tree.size} is missing"
            return
        tree.append(own)
        report.sealed = tree.size
        if note is not None:
            try:
                if (signer.open(note), frontier) != ((tree.size, tree.root()), tree.pack()):
                    yield f"the leaves from {good} to {position} do not match their checkpoint"
                    return
            except TamperedError:
                yield f"the checkpoint of size {tree.size} has no valid signature"
            good, report.checkpoints = tree.size, report.checkpoints + 1
    sizes = select(func.max(audit_checkpoints.c.size), func.count())
    covered, count = tx.execute(sizes).one()
    if (covered or 0, count) != (tree.size, report.checkpoints):
        yield f"the log has {tree.size} leaves, but its checkpoints cover {covered or 0}"


def _check_records(tx: Transaction) -> Iterator[str]:
    policies = set()
    for row in tx.execute(select(audit_policies)):
        policies.add(row.digest)
        if digest(row.document) != row.digest:
            yield f"policy {row.digest} was changed"
    serial = audit_records.c.serial
    erased = set[str]()
    for row in tx.execute(select(audit_records).where(audit_records.c.kind == "patient.erased")):
        erased.update(from_json(row.header)["patients"])  # a forged one is reported below
    waits = exists().where(unsealed_records.c.serial == serial).label("waits")
    query = (
        select(audit_records, audit_leaves.c.hash, waits)
        .outerjoin(audit_leaves, audit_leaves.c.serial == serial)
        .order_by(serial)
    )
    for rows in tx.stream(query, CHUNK):
        headers: dict[int, Header] = {}
        yield from _check_chunk(tx, rows, policies, headers)
        yield from _check_derived(tx, headers)
        yield from _check_served(tx, headers, erased)


def _check_chunk(
    tx: Transaction, rows: Sequence[Any], policies: set[str], headers: dict[int, Header]
) -> Iterator[str]:
    """`headers` gains those of the genuine records."""
    for row in rows:
        leaf = leaf_of(row.header, row.body)
        if not tx.keyring.wrote(leaf, row.mac):
            yield f"record {row.serial} was changed or forged"
            continue
        header = headers[row.serial] = from_json(row.header)
        if row.hash != leaf and (row.hash is not None or not row.waits):
            yield f"record {row.serial} is not where it was sealed"
        if any(getattr(row, name) != value for name, value in search_columns(header).items()):
            yield f"record {row.serial}: a search column differs from its header"
        if "policy" in header and header["policy"] not in policies:
            yield f"record {row.serial}: its policy is missing"


def _check_derived(tx: Transaction, headers: dict[int, Header]) -> Iterator[str]:
    for table, derive in ((audit_patients, patient_rows), (audit_decisions, decision_rows)):
        expected = {tuple(row.values()) for item in headers.items() for row in derive(*item)}
        found = set(map(tuple, tx.execute(select(table).where(tx.among(table.c.serial, headers)))))
        for differing in sorted({row[0] for row in expected ^ found}):
            yield f"record {differing}: its rows in {table.name} differ from its header"


def _check_served(tx: Transaction, headers: dict[int, Header], erased: set[str]) -> Iterator[str]:
    """Each record's key, its answers or review as cohorts read them, and its note's entry."""
    wanted = tx.among(data_keys.c.id, map(UUID, {header["key"] for header in headers.values()}))
    keys = set(map(str, tx.execute(select(data_keys.c.id).where(wanted)).scalars()))
    served = {
        row.serial: row_digest(row._asdict())
        for table in (answers, reviews)
        for row in tx.execute(select(table).where(tx.among(table.c.serial, headers)))
    }
    columns = entries.c["record_serial", "batch_id", "position", "state"]
    found = tx.execute(select(*columns).where(tx.among(entries.c.record_serial, headers)))
    places = {serial: (str(batch), position, state) for serial, batch, position, state in found}
    for serial, header in headers.items():
        if header["key"] in erased:
            if header["key"] in keys:
                yield f"record {serial}: its patient was erased, but the key is still there"
        elif header["key"] not in keys:
            yield f"record {serial}: the key to its body is missing"
        elif served.get(serial) != header.get("released"):
            yield f"record {serial}: the answer that is served differs from it"
        elif "decisions" in header and places.get(serial) != (
            header["batch"],
            header["entry"],
            "answered",
        ):
            yield f"record {serial}: its batch no longer serves it"


def _check_links(tx: Transaction) -> Iterator[str]:
    """Rows that point at a record which is gone."""
    tables = (audit_leaves, audit_patients, audit_decisions, unsealed_records, answers, reviews)
    pointers: list[tuple[Table, str]] = [(table, "serial") for table in tables]
    for table, name in (*pointers, (entries, "record_serial")):
        column = table.c[name]
        gone = column.is_not(None) & ~exists().where(audit_records.c.serial == column)
        for serial in tx.execute(
            select(column).where(gone).distinct().limit(MAX_PROBLEMS)
        ).scalars():
            yield f"record {serial} is missing, but {table.name} names it"
