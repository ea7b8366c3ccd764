"""Alembic's entry point. It runs inside the transaction of `collector.store.opening.migrate`."""

from alembic import context

from collector.store.opening import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
