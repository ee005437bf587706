"""The first schema."""

from functools import partial

import sqlalchemy as sa
from alembic import op

from chartlens.store.dialect import make_append_only, store_as_is

revision = "0001"
down_revision = None

INSTANT = sa.DateTime(timezone=True)
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
required = partial(sa.Column, nullable=False)


def upgrade() -> None:
    op.create_table(
        "answers",
        required("serial", sa.BigInteger(), autoincrement=False),
        required("version_id", sa.Uuid()),
        required("key_id", sa.Uuid()),
        required("policy_digest", sa.Text()),
        required("model", sa.Text()),
        required("note_mac", sa.LargeBinary()),
        required("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("serial", name="answers_pk"),
    )
    op.create_index("answers_key_id_ix", "answers", ["key_id"])
    op.create_index("answers_note_mac_ix", "answers", ["note_mac"])
    op.create_index("answers_version_id_ix", "answers", ["version_id"])
    op.create_table(
        "audit_checkpoints",
        required("size", sa.BigInteger(), autoincrement=False),
        required("note", sa.Text()),
        required("frontier", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("size", name="audit_checkpoints_pk"),
    )
    op.create_table(
        "audit_decisions",
        required("serial", sa.BigInteger(), autoincrement=False),
        required("lines", sa.Text()),
        sa.PrimaryKeyConstraint("serial", name="audit_decisions_pk"),
    )
    op.create_table(
        "audit_leaves",
        required("position", sa.BigInteger(), autoincrement=False),
        required("serial", sa.BigInteger()),
        required("hash", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("position", name="audit_leaves_pk"),
        sa.UniqueConstraint("serial", name="audit_leaves_serial_uq"),
    )
    op.create_table(
        "audit_patients",
        required("serial", sa.BigInteger()),
        required("patient_id", sa.Uuid()),
        sa.PrimaryKeyConstraint("serial", "patient_id", name="audit_patients_pk"),
    )
    op.create_index(
        "audit_patients_patient_id_serial_ix", "audit_patients", ["patient_id", "serial"]
    )
    op.create_table(
        "audit_policies",
        required("digest", sa.Text()),
        required("document", sa.Text()),
        sa.PrimaryKeyConstraint("digest", name="audit_policies_pk"),
    )
    op.create_table(
        "audit_records",
        required("serial", SERIAL),
        required("header", sa.Text()),
        required("body", sa.LargeBinary()),
        required("mac", sa.LargeBinary()),
        required("id", sa.Uuid()),
        required("time", INSTANT),
        required("kind", sa.Text()),
        required("actor", sa.Text()),
        sa.Column("batch_id", sa.Uuid()),
        sa.Column("policy_digest", sa.Text()),
        sa.Column("model_digest", sa.Text()),
        sa.PrimaryKeyConstraint("serial", name="audit_records_pk"),
        sa.UniqueConstraint("id", name="audit_records_id_uq"),
        sqlite_autoincrement=True,
    )
    op.create_index("audit_records_actor_serial_ix", "audit_records", ["actor", "serial"])
    op.create_index("audit_records_batch_id_serial_ix", "audit_records", ["batch_id", "serial"])
    op.create_index("audit_records_kind_serial_ix", "audit_records", ["kind", "serial"])
    op.create_index(
        "audit_records_model_digest_serial_ix", "audit_records", ["model_digest", "serial"]
    )
    op.create_index(
        "audit_records_policy_digest_serial_ix", "audit_records", ["policy_digest", "serial"]
    )
    op.create_index("audit_records_time_ix", "audit_records", ["time"])
    op.create_table(
        "batches",
        required("id", sa.Uuid()),
        required("submitter", sa.Text()),
        required("reference_mac", sa.LargeBinary()),
        required("request_mac", sa.LargeBinary()),
        required("sealed", sa.LargeBinary()),
        required("policy_digest", sa.Text()),
        required("parts", sa.Integer()),
        required("state", sa.Text()),
        required("created_at", INSTANT),
        required("last_part_at", INSTANT),
        required("priority", sa.Integer()),
        sa.Column("ended_at", INSTANT),
        sa.Column("summary", sa.LargeBinary()),
        required("drifted", sa.Boolean(), server_default="0"),
        sa.PrimaryKeyConstraint("id", name="batches_pk"),
        sa.UniqueConstraint(
            "submitter", "reference_mac", name="batches_submitter_reference_mac_uq"
        ),
    )
    op.create_index("batches_created_at_ix", "batches", ["created_at"])
    op.create_index("batches_ended_at_ix", "batches", ["ended_at"])
    op.create_index("batches_state_ix", "batches", ["state"])
    op.create_table(
        "data_keys",
        required("id", sa.Uuid()),
        required("wrapped", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id", name="data_keys_pk"),
    )
    op.create_table(
        "entries",
        required("id", SERIAL),
        required("batch_id", sa.Uuid()),
        required("position", sa.BigInteger()),
        required("key_id", sa.Uuid()),
        sa.Column("version_id", sa.Uuid()),
        required("sealed", sa.LargeBinary()),
        required("state", sa.Text()),
        sa.Column("reason", sa.Text()),
        required("priority", sa.Integer()),
        required("attempts", sa.Integer(), server_default="0"),
        sa.Column("claim", sa.Uuid()),
        sa.Column("lease_ends_at", INSTANT),
        sa.Column("record_serial", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id", name="entries_pk"),
        sa.UniqueConstraint("batch_id", "position", name="entries_batch_id_position_uq"),
    )
    op.create_index("entries_batch_id_state_ix", "entries", ["batch_id", "state"])
    op.create_index("entries_key_id_ix", "entries", ["key_id"])
    op.create_index("entries_record_serial_ix", "entries", ["record_serial"])
    op.create_index("entries_state_priority_id_ix", "entries", ["state", "priority", "id"])
    op.create_index("entries_version_id_ix", "entries", ["version_id"])
    op.create_table(
        "erased_patients",
        required("identifier_mac", sa.LargeBinary()),
        required("patient_id", sa.Uuid()),
        sa.PrimaryKeyConstraint("identifier_mac", "patient_id", name="erased_patients_pk"),
    )
    op.create_table(
        "facts",
        required("patient_id", sa.Uuid()),
        required("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("patient_id", name="facts_pk"),
    )
    op.create_table(
        "marks",
        required("kind", sa.Text()),
        required("identifier_mac", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("kind", "identifier_mac", name="marks_pk"),
    )
    op.create_table(
        "measurements",
        required("key_id", sa.Uuid()),
        required("threshold", sa.Text()),
        required("version_id", sa.Uuid()),
        required("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("key_id", "threshold", "version_id", name="measurements_pk"),
    )
    op.create_table(
        "models",
        required("model", sa.Text()),
        required("name", sa.Text()),
        required("locator", sa.Text()),
        required("loaded_at", INSTANT),
        sa.PrimaryKeyConstraint("model", name="models_pk"),
    )
    op.create_table(
        "note_replacements",
        required("replaced_mac", sa.LargeBinary()),
        required("note_mac", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("replaced_mac", "note_mac", name="note_replacements_pk"),
    )
    op.create_table(
        "note_texts",
        required("version_id", sa.Uuid()),
        required("kept_at", INSTANT),
        required("wrapped_key", sa.LargeBinary()),
        required("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("version_id", name="note_texts_pk"),
    )
    op.create_index("note_texts_kept_at_ix", "note_texts", ["kept_at"])
    op.create_table(
        "note_versions",
        required("id", sa.Uuid()),
        required("note_mac", sa.LargeBinary()),
        required("key_id", sa.Uuid()),
        required("content_mac", sa.LargeBinary()),
        required("sealed", sa.LargeBinary()),
        required("arrived_at", INSTANT),
        required("arrived_position", sa.BigInteger()),
        sa.Column("withdrawn", sa.Text()),
        required("text_expired", sa.Boolean(), server_default="0"),
        sa.PrimaryKeyConstraint("id", name="note_versions_pk"),
    )
    op.create_index("note_versions_key_id_ix", "note_versions", ["key_id"])
    op.create_index("note_versions_note_mac_ix", "note_versions", ["note_mac"])
    op.create_table(
        "notices",
        required("id", sa.Uuid()),
        required("body", sa.Text()),
        required("tries", sa.Integer()),
        required("next_at", INSTANT),
        sa.PrimaryKeyConstraint("id", name="notices_pk"),
    )
    op.create_index("notices_next_at_ix", "notices", ["next_at"])
    op.create_table(
        "patient_identifiers",
        required("identifier_mac", sa.LargeBinary()),
        required("patient_id", sa.Uuid()),
        required("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("identifier_mac", name="patient_identifiers_pk"),
    )
    op.create_index("patient_identifiers_patient_id_ix", "patient_identifiers", ["patient_id"])
    op.create_table(
        "patients",
        required("id", sa.Uuid()),
        required("person_id", sa.Uuid()),
        required("created_at", INSTANT),
        required("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id", name="patients_pk"),
    )
    op.create_index("patients_created_at_ix", "patients", ["created_at"])
    op.create_index("patients_person_id_ix", "patients", ["person_id"])
    op.create_table(
        "reviews",
        required("serial", sa.BigInteger(), autoincrement=False),
        required("key_id", sa.Uuid()),
        required("version_id", sa.Uuid()),
        required("question_key", sa.Text()),
        required("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("serial", name="reviews_pk"),
    )
    op.create_index("reviews_key_id_ix", "reviews", ["key_id"])
    op.create_table(
        "run_patients",
        required("run_id", sa.Uuid()),
        required("patient_id", sa.Uuid()),
        required("sealed", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("run_id", "patient_id", name="run_patients_pk"),
    )
    op.create_index("run_patients_patient_id_ix", "run_patients", ["patient_id"])
    op.create_table(
        "runs",
        required("serial", SERIAL),
        required("id", sa.Uuid()),
        required("cohort", sa.Text()),
        required("date", sa.Date()),
        required("state", sa.Text()),
        sa.Column("slot", INSTANT),
        sa.Column("cohort_digest", sa.Text()),
        sa.Column("policy_digest", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("since_serial", sa.BigInteger()),
        sa.Column("batch_id", sa.Uuid()),
        required("started_at", INSTANT),
        sa.Column("cutoff_at", INSTANT),
        sa.Column("filed_at", INSTANT),
        sa.Column("deadline_at", INSTANT),
        sa.Column("ended_at", INSTANT),
        sa.Column("summary", sa.LargeBinary()),
        sa.Column("lists", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("serial", name="runs_pk"),
        sa.UniqueConstraint("cohort", "slot", name="runs_cohort_slot_uq"),
        sa.UniqueConstraint("id", name="runs_id_uq"),
    )
    op.create_index("runs_state_ix", "runs", ["state"])
    op.create_table(
        "schedules",
        required("cohort", sa.Text()),
        required("cron", sa.Text()),
        required("zone", sa.Text()),
        required("wait_minutes", sa.Integer()),
        required("screen_minutes", sa.Integer()),
        required("next_at", INSTANT),
        sa.PrimaryKeyConstraint("cohort", name="schedules_pk"),
    )
    op.create_table(
        "tokens",
        required("id", sa.Uuid()),
        required("secret_mac", sa.LargeBinary()),
        required("name", sa.Text()),
        required("roles", sa.Text()),
        required("cohorts", sa.Text()),
        required("created_at", INSTANT),
        required("expires_at", INSTANT),
        sa.Column("revoked_at", INSTANT),
        sa.Column("seen_at", INSTANT),
        sa.Column("parent", sa.Uuid()),
        sa.PrimaryKeyConstraint("id", name="tokens_pk"),
        sa.UniqueConstraint("secret_mac", name="tokens_secret_mac_uq"),
    )
    op.create_table(
        "unsealed_records",
        required("serial", sa.BigInteger(), autoincrement=False),
        sa.PrimaryKeyConstraint("serial", name="unsealed_records_pk"),
    )
    op.create_table(
        "batch_binaries",
        required("batch_id", sa.Uuid()),
        required("key_mac", sa.LargeBinary()),
        required("sealed", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name="batch_binaries_batch_id_fk"),
        sa.PrimaryKeyConstraint("batch_id", "key_mac", name="batch_binaries_pk"),
    )
    op.create_table(
        "batch_parts",
        required("batch_id", sa.Uuid()),
        required("number", sa.Integer()),
        required("content_mac", sa.LargeBinary()),
        sa.ForeignKeyConstraint(["batch_id"], ["batches.id"], name="batch_parts_batch_id_fk"),
        sa.PrimaryKeyConstraint("batch_id", "number", name="batch_parts_pk"),
    )
    for table in ("records", "patients", "decisions", "policies", "leaves", "checkpoints"):
        make_append_only(op.get_bind(), f"audit_{table}")
    store_as_is(op.get_bind(), "audit_records", "body")
