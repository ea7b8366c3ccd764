"""Connections and transactions. The differences between SQLite and PostgreSQL end here."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from sqlite3 import Connection as SqliteConnection
from typing import Any, TypeVar

import orjson
from sqlalchemy import URL, Connection, Dialect, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import postgresql, sqlite

from collector.errors import UserError
from collector.store.packing import json_text

T = TypeVar("T")

_CONFLICT_ATTEMPTS = 8
_DEADLOCK = "40P01"
_WRITER_CACHE_KIB = 6 * 1024
_SQLITE_PRAGMAS = (
    "journal_mode = WAL",
    # An acknowledgement must survive a power cut.
    "synchronous = FULL",
    # An index page that many commits change is then copied to the file once.
    "wal_autocheckpoint = 3000",
    "journal_size_limit = 33554432",
    # Some builds zero every freed page; `erase` rewrites the file instead.
    "secure_delete = OFF",
)
_POSTGRESQL_DEFAULTS = {
    "application_name": "spanjudge",
    "connect_timeout": "5",
    # A server that vanishes must fail the call and not hang it.
    "tcp_user_timeout": "15000",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
}


class StoreUnavailable(UserError):
    """The database is away, busy or full. The same work may succeed later."""


class Store:
    def __init__(self, url: str, *, create: bool = True) -> None:
        address = _parse(url)
        self.path = Path(address.database or "") if address.get_backend_name() == "sqlite" else None
        if self.path and not create and not self.path.exists():
            raise UserError(f"store: {self.path} does not exist")
        # SQLite's own wait for its write lock polls, and so starves whoever came second.
        self._write_lock = threading.Lock()
        self._writer: Connection | None = None
        self.engine = _sqlite_engine(address, self.path) if self.path else _postgresql_engine(address)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees what is committed when it starts."""
        with _outages(), self.engine.connect() as connection:
            yield connection

    def write(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction, and again if it collided with another replica's."""
        for _ in range(_CONFLICT_ATTEMPTS):
            with _outages():
                try:
                    with self._sqlite_transaction() if self.path else self.engine.begin() as connection:
                        return work(connection)
                except exc.DBAPIError as error:
                    collided = isinstance(error, exc.IntegrityError) or getattr(error.orig, "sqlstate", "") == _DEADLOCK
                    if self.path or not collided:
                        raise
        raise StoreUnavailable("the store is unavailable: too many conflicts between replicas")

    @contextmanager
    def _sqlite_transaction(self) -> Iterator[Connection]:
        """Always on one connection, since a write empties the page cache of every other."""
        with self._write_lock:
            if self._writer is None:
                self._writer = self.engine.connect()
                self._writer.exec_driver_sql(f"PRAGMA cache_size = -{_WRITER_CACHE_KIB}")
                self._writer.commit()
            with self._writer.begin():
                self._writer.exec_driver_sql("BEGIN IMMEDIATE")
                yield self._writer

    def compact(self) -> None:
        """Leave no trace of deleted rows: SQLite rewrites its file, PostgreSQL frees their space."""
        with self._write_lock, self.read() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM")
            if self.path and connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise StoreUnavailable("the store is busy, so its log still holds deleted rows; try again")

    def close(self) -> None:
        with self._write_lock:
            if self._writer:
                self._writer.close()
            self._writer = None
        self.engine.dispose()


def upsert(dialect: Dialect, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return sqlite.insert(table) if dialect.name == "sqlite" else postgresql.insert(table)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except exc.TimeoutError:
        raise StoreUnavailable("the store is unavailable: every connection is busy") from None
    except exc.DBAPIError as error:
        # 25006: a standby after a failover. 25P03: our own stalled transaction was ended.
        passing = getattr(error.orig, "sqlstate", "") in ("25006", "25P03") or error.connection_invalidated
        if passing or isinstance(error, exc.OperationalError | exc.InterfaceError):
            raise StoreUnavailable(f"the store is unavailable: {str(error.orig).splitlines()[0]}") from None
        raise


def _parse(url: str) -> URL:
    try:
        address = make_url(url)
    except (exc.ArgumentError, ValueError):
        raise UserError("store: must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE") from None
    if address.get_backend_name() in ("postgresql", "postgres"):
        if "@" in (address.host or ""):
            # The rest of the password would show in connection errors as part of the host.
            raise UserError("store: write an @ in the password as %40")
        return address.set(drivername="postgresql+psycopg", query={**_POSTGRESQL_DEFAULTS, **address.query})
    if address.drivername != "sqlite" or address.database in (None, "", ":memory:"):
        raise UserError("store: must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/DATABASE")
    return address


def _engine(address: URL, **options: Any) -> Engine:
    return create_engine(
        address,
        # Parameters hold conversations, and would otherwise show in errors.
        hide_parameters=True,
        json_serializer=json_text,
        json_deserializer=orjson.loads,
        pool_size=8,
        pool_timeout=5,
        pool_use_lifo=True,
        **options,
    )


def _sqlite_engine(address: URL, path: Path) -> Engine:
    try:
        # SQLite gives its log and index files the permissions of this one.
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        raise UserError(f"store: cannot create {path}: {error.strerror}") from None
    engine = _engine(address, connect_args={"isolation_level": None, "timeout": 5})

    @event.listens_for(engine, "connect")
    def configure(connection: SqliteConnection, _record: object) -> None:
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgresql_engine(address: URL) -> Engine:
    engine = _engine(address, pool_pre_ping=True, paramstyle="format")

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        # A frozen replica must not hold its row locks for ever.
        connection.execute("SET idle_in_transaction_session_timeout = '60s'")
        connection.commit()

    return engine
