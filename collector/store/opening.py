"""Opens a store at this program's format version."""

import fcntl
import os
from pathlib import Path

from sqlalchemy import Connection, exc, func, inspect, select, text

from collector.errors import UserError
from collector.store.database import Store

FORMAT_VERSION = "0001"
MIGRATIONS = Path(__file__).parent / "migrations"
# Not Alembic's default name, which another application in the same database may use.
VERSION_TABLE = "spanjudge_version"
_MIGRATION_LOCK = int.from_bytes(b"spanjdg")


def open_store(url: str) -> Store:
    """For commands that work on what a server stored: a mistyped path must not become a new, empty store."""
    store = Store(url, create=False)
    migrate(store)
    return store


def migrate(store: Store) -> None:
    try:
        with store.read() as connection:
            if _version(connection) == FORMAT_VERSION:
                return
        store.write(_upgrade)
    except exc.DatabaseError as error:
        raise UserError(f"store: cannot be opened: {str(error.orig).splitlines()[0]}") from None


def serve_alone(store: Store) -> None:
    """Refuse a second server on one SQLite file. The lock ends with the process, however that ends."""
    if store.path is None:
        return
    try:
        lock = os.open(f"{store.path.resolve()}-lock", os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UserError(f"store: another spanjudge is serving {store.path}; replicas need PostgreSQL") from None
    except OSError as error:
        raise UserError(f"store: cannot lock {store.path}: {error.strerror}") from None


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.execute(text(f"SELECT version_num FROM {VERSION_TABLE}")).scalar()


def _upgrade(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    if connection.dialect.name == "postgresql":
        # Replicas that start together migrate one at a time, and the later ones find nothing to do.
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if (found := _version(connection) or "") > FORMAT_VERSION:
        raise UserError(f"store: its format {found} is newer than this program's {FORMAT_VERSION}; upgrade spanjudge")
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, FORMAT_VERSION)
