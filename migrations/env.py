"""Alembic runs inside the transaction that `chartlens init` hands it."""

from alembic import context

from chartlens.store.tables import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
