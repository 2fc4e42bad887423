"""Alembic's entry point. `upgrade` in this package gives it the connection."""

from alembic import context

from roundtable_store.schema import version

context.configure(connection=context.config.attributes["connection"], version_table=version.name)
context.run_migrations()
