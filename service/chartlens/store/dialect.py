"""All that differs between PostgreSQL and the embedded SQLite."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    StaticPool,
    Table,
    any_,
    bindparam,
    create_engine,
    event,
    func,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError

Rows = Sequence[Mapping[str, Any]]
PRAGMAS = ("journal_mode=WAL", "secure_delete=ON", "temp_store=MEMORY", "case_sensitive_like=ON")


class Lock(IntEnum):
    MIGRATE = 0x434C_0001
    INTAKE = 0x434C_0002
    SEAL = 0x434C_0003
    RUNS = 0x434C_0004


def connect(url: URL) -> Engine:
    # hide_parameters keeps bound values out of error messages.
    if url.get_backend_name() != "sqlite":
        engine = create_engine(
            url.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            connect_args={"connect_timeout": 10},
        )
        event.listen(engine, "before_cursor_execute", _in_binary)
        return engine
    engine = create_engine(
        url,
        hide_parameters=True,
        connect_args={"timeout": 600, "isolation_level": None},
        poolclass=None if url.database else StaticPool,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        for pragma in PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def limit_idling(engine: Engine, seconds: float) -> None:
    """PostgreSQL ends the transaction of a process that froze in it, and so frees its locks."""

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: Any) -> None:
        connection.execute(f"SET idle_in_transaction_session_timeout = {int(seconds * 1000)}")
        connection.commit()

    engine.dispose()


def unsafe_settings(connection: Connection) -> list[str]:
    """Those that are off, and without which a crash loses what was committed."""
    names = () if _is_sqlite(connection) else ("fsync", "synchronous_commit", "full_page_writes")
    return [
        name for name in names if connection.scalar(select(func.current_setting(name))) == "off"
    ]


def may_read(connection: Connection, table: Table) -> bool:
    if _is_sqlite(connection):
        return True
    return bool(connection.scalar(select(func.has_table_privilege(table.name, "SELECT"))))


def begin(connection: Connection, *, write: bool, snapshot: bool) -> None:
    """With `snapshot`, later commits of others stay unseen. SQLite has one writer at a time."""
    if _is_sqlite(connection):
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
    elif snapshot:
        connection.execution_options(isolation_level="REPEATABLE READ")


def lock(connection: Connection, name: Lock) -> None:
    """Held until the transaction ends."""
    if not _is_sqlite(connection):
        connection.execute(select(func.pg_advisory_xact_lock(name.value)))


def now(connection: Connection) -> datetime:
    """The database's clock, which every host shares."""
    if _is_sqlite(connection):
        return datetime.now(UTC)
    moment: datetime = connection.execute(select(func.clock_timestamp())).scalar_one()
    return moment.astimezone(UTC)


def among(
    connection: Connection, column: ColumnElement[Any], values: Iterable[Any]
) -> ColumnElement[bool]:
    """`column IN values`; PostgreSQL plans one array far faster than thousands of parameters."""
    if _is_sqlite(connection):
        return column.in_(list(values))
    return column == any_(bindparam(None, list(values), postgresql.ARRAY(column.type)))


def insert_many(connection: Connection, table: Table, rows: Rows) -> None:
    if not rows:
        return
    if _is_sqlite(connection):
        connection.execute(table.insert(), rows)
        return
    names = list(rows[0])
    columns = ", ".join(f'"{name}"' for name in names)
    statement = f"COPY {table.name} ({columns}) FROM STDIN (FORMAT BINARY)"
    driver: Any = connection.connection.driver_connection
    try:
        with driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types([table.c[n].type.compile(connection.dialect).lower() for n in names])
            for row in rows:
                copy.write_row([row[name] for name in names])
    except driver.OperationalError as error:  # SQLAlchemy does not see this cursor
        raise OperationalError(statement, None, error) from None


def insert_numbered(connection: Connection, table: Table, rows: Rows) -> list[int]:
    """Gives each row's new `serial`."""
    if _is_sqlite(connection):
        insert = table.insert().returning(table.c.serial, sort_by_parameter_order=True)
        return list(connection.execute(insert, rows).scalars())
    fresh = func.nextval(func.pg_get_serial_sequence(table.name, "serial"))
    numbers = select(fresh).select_from(func.generate_series(1, len(rows)))
    serials = list(connection.execute(numbers).scalars())
    insert_many(connection, table, [{"serial": n, **r} for n, r in zip(serials, rows, strict=True)])
    return serials


def insert_missing(connection: Connection, table: Table, rows: Rows) -> None:
    if rows:
        connection.execute(_insert(connection, table).on_conflict_do_nothing(), rows)


def upsert(connection: Connection, table: Table, rows: Rows) -> None:
    if rows:
        insert = _insert(connection, table)
        keys = table.primary_key.columns.keys()
        changed = {name: insert.excluded[name] for name in rows[0] if name not in keys}
        connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=changed), rows)


def store_as_is(connection: Connection, table: str, column: str) -> None:
    """For ciphertext, which PostgreSQL would try to compress."""
    if not _is_sqlite(connection):
        connection.exec_driver_sql(f"ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL")


def make_append_only(connection: Connection, table: str) -> None:
    refusal = "'the audit log is append-only'"
    if _is_sqlite(connection):
        statements = [
            f"CREATE TRIGGER {table}_no_{verb} BEFORE {verb} ON {table} "
            f"BEGIN SELECT RAISE(ABORT, {refusal}); END"
            for verb in ("update", "delete")
        ]
    else:
        statements = [
            "CREATE OR REPLACE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
            f"AS $$ BEGIN RAISE EXCEPTION {refusal}; END $$",
            f"CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
            "FOR EACH STATEMENT EXECUTE FUNCTION refuse_change()",
        ]
    for statement in statements:
        connection.exec_driver_sql(statement)


def _in_binary(_connection: Any, cursor: Any, statement: str, *_: Any) -> None:
    """As text, a record's body would travel as hexadecimal."""
    if "audit_records.body" in statement:
        cursor.format = 1


def _insert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if _is_sqlite(connection) else postgresql.insert(table)


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"
