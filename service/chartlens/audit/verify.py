"""Is the log whole? Checks every column of every audit table, and needs no patient's key."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from uuid import UUID

from sqlalchemy import Row, Table, exists, func, select

from chartlens.canonical import digest
from chartlens.errors import TamperedError
from chartlens.store.database import Store, Transaction
from chartlens.store.tables import (
    audit_checkpoints,
    audit_decisions,
    audit_leaves,
    audit_patients,
    audit_policies,
    audit_records,
    data_keys,
    entries,
    unsealed_records,
)

from .checkpoint import Signer, copies
from .merkle import Frontier
from .records import decision_rows, leaf_of, patient_rows, search_columns

CHUNK = 500
MAX_PROBLEMS = 50


@dataclass
class Report:
    sealed: int = 0
    unsealed: int = 0
    checkpoints: int = 0
    problems: list[str] = field(default_factory=list)


def verify(store: Store) -> Report:
    report = Report()
    try:
        # Read before the snapshot is taken, so that every copy is of a checkpoint within it.
        outside = copies(store.checkpoint_file)
    except (OSError, ValueError):
        return Report(problems=[f"{store.checkpoint_file} is missing or damaged"])
    with store.read() as tx:
        try:
            for check in (_check_tree(tx, outside, report), _check_records(tx), _check_links(tx)):
                report.problems.extend(islice(check, MAX_PROBLEMS))
        except (ValueError, TypeError, AttributeError):  # SQLite lets any type into any column
            report.problems.append("an audit table holds a value of the wrong type")
        report.unsealed = tx.execute(
            select(func.count()).select_from(unsealed_records)
        ).scalar_one()
    return report


def _check_tree(tx: Transaction, outside: list[str], report: Report) -> Iterator[str]:
    signer = Signer(tx.keyring.signing_keys)
    checkpoints = {row.size: row for row in tx.execute(select(audit_checkpoints))}
    report.checkpoints = len(checkpoints)
    if lost := len(set(outside) - {row.note for row in checkpoints.values()}):
        yield f"the database lacks {lost} checkpoints of the outside copy: it was rolled back"
    covered, tree = max(checkpoints, default=0), Frontier()
    in_order = select(audit_leaves).order_by(audit_leaves.c.position)
    for leaf in tx.execute(in_order, execution_options={"yield_per": 20 * CHUNK}):
        if leaf.position != tree.size:
            yield f"the leaf at position {tree.size} is missing"
            return
        tree.append(leaf.hash)
        report.sealed = tree.size
        if row := checkpoints.pop(tree.size, None):
            try:
                if (signer.open(row.note), row.frontier) != ((tree.size, tree.root()), tree.pack()):
                    yield f"the first {tree.size} leaves do not match their checkpoint"
            except TamperedError:
                yield f"the checkpoint of size {tree.size} has no valid signature"
    if checkpoints or covered != tree.size:
        yield f"the log has {tree.size} leaves, but its checkpoints cover {covered}"


def _check_records(tx: Transaction) -> Iterator[str]:
    policies = set()
    for row in tx.execute(select(audit_policies)):
        policies.add(row.digest)
        if digest(row.document) != row.digest:
            yield f"policy {row.digest} was changed"
    serial = audit_records.c.serial
    waits = exists().where(unsealed_records.c.serial == serial).label("waits")
    query = (
        select(audit_records, audit_leaves.c.hash, waits)
        .outerjoin(audit_leaves, audit_leaves.c.serial == serial)
        .order_by(serial)
    )
    for rows in tx.execute(query, execution_options={"yield_per": CHUNK}).partitions():
        yield from _check_chunk(tx, rows, policies)


def _check_chunk(tx: Transaction, rows: Sequence[Row[Any]], policies: set[str]) -> Iterator[str]:
    headers = {}
    for row in rows:
        leaf = leaf_of(row.header, row.body)
        if not tx.keyring.wrote(leaf, row.mac):
            yield f"record {row.serial} was changed or forged"
            continue
        header = headers[row.serial] = json.loads(row.header)
        if row.hash != leaf and (row.hash is not None or not row.waits):
            yield f"record {row.serial} is not where it was sealed"
        if any(getattr(row, name) != value for name, value in search_columns(header).items()):
            yield f"record {row.serial}: a search column differs from its header"
        if "policy" in header and header["policy"] not in policies:
            yield f"record {row.serial}: its policy is missing"

    for table, derive in ((audit_patients, patient_rows), (audit_decisions, decision_rows)):
        names = table.c.keys()
        expected = {
            tuple(row[name] for name in names) for item in headers.items() for row in derive(*item)
        }
        found = set(map(tuple, tx.execute(select(table).where(tx.among(table.c.serial, headers)))))
        for differing in sorted({row[0] for row in expected ^ found}):
            yield f"record {differing}: its rows in {table.name} differ from its header"

    key_ids = {serial: UUID(header["key"]) for serial, header in headers.items()}
    stored = select(data_keys.c.id).where(tx.among(data_keys.c.id, set(key_ids.values())))
    present = set(tx.execute(stored).scalars())
    for serial, key_id in key_ids.items():
        if key_id not in present:
            yield f"record {serial}: the key to its body is missing"


def _check_links(tx: Transaction) -> Iterator[str]:
    """Rows that point at a record which is gone."""
    pointers: list[tuple[Table, str]] = [
        (audit_leaves, "serial"),
        (audit_patients, "serial"),
        (audit_decisions, "serial"),
        (unsealed_records, "serial"),
        (entries, "record_serial"),
    ]
    for table, name in pointers:
        column = table.c[name]
        gone = column.is_not(None) & ~exists().where(audit_records.c.serial == column)
        for serial in tx.execute(
            select(column).where(gone).distinct().limit(MAX_PROBLEMS)
        ).scalars():
            yield f"record {serial} is missing, but {table.name} names it"
