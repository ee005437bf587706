-- Least-privilege roles. Run it as the database's owner after each `chartlens init`:
--   psql "$OWNER_URL" -v service=chartlens_service -v worker=chartlens_worker -f deploy/roles.sql
-- Neither role can change an audit record, drop a trigger or alter a table.
\set ON_ERROR_STOP on
BEGIN;
REVOKE ALL ON ALL TABLES IN SCHEMA public FROM :"service", :"worker";
GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO :"service", :"worker";

-- The API and the scheduler.
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO :"service";
REVOKE UPDATE, DELETE ON audit_records, audit_patients, audit_decisions, audit_policies,
    audit_leaves, audit_checkpoints FROM :"service";
REVOKE INSERT, UPDATE, DELETE ON alembic_version FROM :"service";

-- A worker reads notes and adds answers. It sees no token and no cohort, and deletes nothing.
GRANT SELECT ON alembic_version, data_keys, batches, entries, note_texts, patients, answers,
    models, audit_records, audit_policies TO :"worker";
GRANT INSERT ON answers, models, audit_records, audit_patients, audit_decisions,
    unsealed_records TO :"worker";
GRANT UPDATE ON entries, models TO :"worker";
COMMIT;
