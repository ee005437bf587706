"""Every table. A column named `sealed` is ciphertext; `*_mac` is a keyed HMAC."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    Uuid,
)


class Instant(TypeDecorator[datetime]):
    """Always UTC, also on SQLite, which keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Serial = BigInteger().with_variant(Integer, "sqlite")
metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pk",
        "fk": "%(table_name)s_%(column_0_name)s_fk",
        "uq": "%(table_name)s_%(column_0_N_name)s_uq",
        "ix": "%(table_name)s_%(column_0_N_name)s_ix",
    }
)


def required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


# A patient's key has the patient's id, a batch's key the batch's, and the log's key the nil UUID.
data_keys = Table(
    "data_keys",
    metadata,
    required("id", Uuid, primary_key=True),
    required("wrapped", LargeBinary),
)
tokens = Table(
    "tokens",
    metadata,
    required("id", Uuid, primary_key=True),
    required("secret_mac", LargeBinary, unique=True),
    required("name", Text),
    required("roles", Text),
    required("cohorts", Text),
    required("created_at", Instant),
    required("expires_at", Instant),
    Column("revoked_at", Instant),
    Column("seen_at", Instant),  # only a person's session has it
    Column("parent", Uuid),  # the token that a session was started with
)

patients = Table(
    "patients",
    metadata,
    required("id", Uuid, primary_key=True),
    required("person_id", Uuid, index=True),  # the patient that this one was merged into, or itself
    required("created_at", Instant, index=True),
    required("sealed", LargeBinary),
)
patient_identifiers = Table(
    "patient_identifiers",
    metadata,
    required("identifier_mac", LargeBinary, primary_key=True),
    required("patient_id", Uuid, index=True),
    required("sealed", LargeBinary),
)
# By identifier, so that they hold for a patient who is not known yet, or no longer.
marks = Table(
    "marks",
    metadata,
    required("kind", Text, primary_key=True),  # opt_out, hold or erased
    required("identifier_mac", LargeBinary, primary_key=True),
)
erased_patients = Table(
    "erased_patients",
    metadata,
    required("identifier_mac", LargeBinary, primary_key=True),
    required("patient_id", Uuid, primary_key=True),
)
facts = Table(
    "facts",
    metadata,
    required("patient_id", Uuid, primary_key=True),
    required("sealed", LargeBinary),
)
note_versions = Table(
    "note_versions",
    metadata,
    required("id", Uuid, primary_key=True),
    required("note_mac", LargeBinary, index=True),
    required("key_id", Uuid, index=True),  # the patient; the log's key for a bare retraction
    required("content_mac", LargeBinary),
    required("sealed", LargeBinary),
    required("arrived_at", Instant),  # with `arrived_position`, when it was last received
    required("arrived_position", BigInteger),
    Column("withdrawn", Text),  # replaced or retracted; null while it stands
    required("text_expired", Boolean, server_default="0"),
)
note_texts = Table(
    "note_texts",
    metadata,
    required("version_id", Uuid, primary_key=True),
    required("kept_at", Instant, index=True),
    required("wrapped_key", LargeBinary),
    required("sealed", LargeBinary),
)
note_replacements = Table(
    "note_replacements",
    metadata,
    required("replaced_mac", LargeBinary, primary_key=True),
    required("note_mac", LargeBinary, primary_key=True),
)

batches = Table(
    "batches",
    metadata,
    required("id", Uuid, primary_key=True),
    required("submitter", Text),
    required("reference_mac", LargeBinary),
    required("request_mac", LargeBinary),
    required("sealed", LargeBinary),
    required("policy_digest", Text),
    required("parts", Integer),
    required("state", Text, index=True),  # receiving, accepted, cancelled or expired
    required("created_at", Instant, index=True),
    required("last_part_at", Instant),
    required("priority", Integer),  # the lowest goes first
    Column("ended_at", Instant, index=True),
    Column("summary", LargeBinary),  # ciphertext: its drift, once it has ended
    required("drifted", Boolean, server_default="0"),
    UniqueConstraint("submitter", "reference_mac"),
)
batch_parts = Table(
    "batch_parts",
    metadata,
    Column("batch_id", ForeignKey("batches.id"), primary_key=True),
    required("number", Integer, primary_key=True),
    required("content_mac", LargeBinary),
)
batch_binaries = Table(
    "batch_binaries",
    metadata,
    Column("batch_id", ForeignKey("batches.id"), primary_key=True),
    required("key_mac", LargeBinary, primary_key=True),
    required("sealed", LargeBinary),
)
# One row for each note in each batch: its place in the queue, then its outcome.
entries = Table(
    "entries",
    metadata,
    required("id", Serial, primary_key=True),
    required("batch_id", Uuid),
    required("position", BigInteger),
    required("key_id", Uuid, index=True),  # the patient; the batch for a row that names none
    Column("version_id", Uuid, index=True),
    required("sealed", LargeBinary),
    required("state", Text),  # waiting, queued, running; then answered, skipped or failed
    Column("reason", Text),
    required("priority", Integer),
    required("attempts", Integer, server_default="0"),
    Column("claim", Uuid),
    Column("lease_ends_at", Instant),
    Column("record_serial", BigInteger, index=True),
    UniqueConstraint("batch_id", "position"),
    Index(None, "state", "priority", "id"),
    Index(None, "batch_id", "state"),
)
# A screened note's released answers, without trajectories. `serial` is their audit record's.
answers = Table(
    "answers",
    metadata,
    required("serial", BigInteger, primary_key=True, autoincrement=False),
    required("version_id", Uuid, index=True),
    required("key_id", Uuid, index=True),
    required("policy_digest", Text),
    required("model", Text),  # digest/precision
    required("note_mac", LargeBinary, index=True),  # finds readings that can be used again
    required("sealed", LargeBinary),
)
# Those that have screened here. The last to be loaded is the current one.
models = Table(
    "models",
    metadata,
    required("model", Text, primary_key=True),
    required("name", Text),
    required("locator", Text),  # its fetched name, or its folder
    required("loaded_at", Instant),
)

reviews = Table(
    "reviews",
    metadata,
    required("serial", BigInteger, primary_key=True, autoincrement=False),  # its audit record's
    required("key_id", Uuid, index=True),
    required("version_id", Uuid),
    required("question_key", Text),
    required("sealed", LargeBinary),
)
measurements = Table(
    "measurements",
    metadata,
    required("key_id", Uuid, primary_key=True),
    required("threshold", Text, primary_key=True),
    required("version_id", Uuid, primary_key=True),
    required("sealed", LargeBinary),
)
schedules = Table(
    "schedules",
    metadata,
    required("cohort", Text, primary_key=True),
    required("cron", Text),
    required("zone", Text),
    required("wait_minutes", Integer),
    required("screen_minutes", Integer),
    required("next_at", Instant),
)
runs = Table(
    "runs",
    metadata,
    required("serial", Serial, primary_key=True),
    required("id", Uuid, unique=True),  # its key's too
    required("cohort", Text),
    required("date", Date),
    required("state", Text, index=True),  # waiting, screening; then done, partial or failed
    Column("slot", Instant),
    Column("cohort_digest", Text),  # these two are null if the cohort's file was at fault
    Column("policy_digest", Text),
    Column("model", Text),
    Column("since_serial", BigInteger),
    Column("batch_id", Uuid),  # the notes that it had to screen
    required("started_at", Instant),
    Column("cutoff_at", Instant),
    Column("filed_at", Instant),
    Column("deadline_at", Instant),
    Column("ended_at", Instant),
    Column("summary", LargeBinary),  # these two are ciphertext
    Column("lists", LargeBinary),
    UniqueConstraint("cohort", "slot"),
)
run_patients = Table(
    "run_patients",
    metadata,
    required("run_id", Uuid, primary_key=True),
    required("patient_id", Uuid, primary_key=True, index=True),
    required("sealed", LargeBinary),
)
notices = Table(
    "notices",
    metadata,
    required("id", Uuid, primary_key=True),
    required("body", Text),
    required("tries", Integer),
    required("next_at", Instant, index=True),
)

# The database refuses to change or remove a row of any `audit_*` table.
audit_records = Table(
    "audit_records",
    metadata,
    required("serial", Serial, primary_key=True),
    required("header", Text),
    required("body", LargeBinary),
    required("mac", LargeBinary),
    # Copies of header fields, for searching.
    required("id", Uuid, unique=True),
    required("time", Instant, index=True),
    required("kind", Text),
    required("actor", Text),
    Column("batch_id", Uuid),
    Column("policy_digest", Text),
    Column("model_digest", Text),
    Index(None, "batch_id", "serial"),
    Index(None, "kind", "serial"),
    Index(None, "actor", "serial"),
    Index(None, "policy_digest", "serial"),
    Index(None, "model_digest", "serial"),
    sqlite_autoincrement=True,
)
audit_patients = Table(
    "audit_patients",
    metadata,
    required("serial", BigInteger, primary_key=True),
    required("patient_id", Uuid, primary_key=True),
    Index(None, "patient_id", "serial"),
)
audit_decisions = Table(
    "audit_decisions",
    metadata,
    required("serial", BigInteger, primary_key=True, autoincrement=False),
    required("lines", Text),  # see audit/decisions.py
)
audit_policies = Table(
    "audit_policies",
    metadata,
    required("digest", Text, primary_key=True),
    required("document", Text),
)
audit_leaves = Table(
    "audit_leaves",
    metadata,
    required("position", BigInteger, primary_key=True, autoincrement=False),
    required("serial", BigInteger, unique=True),
    required("hash", LargeBinary),
)
audit_checkpoints = Table(
    "audit_checkpoints",
    metadata,
    required("size", BigInteger, primary_key=True, autoincrement=False),
    required("note", Text),
    required("frontier", LargeBinary),
)
unsealed_records = Table(
    "unsealed_records",
    metadata,
    required("serial", BigInteger, primary_key=True, autoincrement=False),
)
