"""The judge's replies on disk, so that a run which is repeated or resumed does not pay twice."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from collector.errors import UserError

KEEP_DAYS = 30


def default_path() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spanjudge" / "replies.db"


class DiskCache:
    """Replies quote conversations, so the file is its owner's alone. Several runs may share it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Apart from making it, so that a run which needs no judge leaves no file behind."""
        path = self._path
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives its log the permissions of this file.
            path.touch(mode=0o600)
            self._database = database = sqlite3.connect(path, isolation_level=None, timeout=30)
            if database.execute("SELECT 1 FROM sqlite_master WHERE tbl_name != 'replies'").fetchone():
                raise sqlite3.DatabaseError("it is another kind of database")
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
                "CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL, made REAL NOT NULL);"
                "CREATE INDEX IF NOT EXISTS replies_by_age ON replies (made);"
            )
            database.execute("DELETE FROM replies WHERE made < ?", (time.time() - KEEP_DAYS * 86400,))
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"cannot use the cache {path} ({error}); give --cache FILE or --no-cache") from None
        with closing(database):
            yield

    def get(self, key: str) -> str | None:
        with suppress(sqlite3.Error):
            for (reply,) in self._database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchall():
                return str(reply)
        return None

    def put(self, key: str, reply: str) -> None:
        # A full disk must not cost a verdict that is already paid for.
        with suppress(sqlite3.Error):
            self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", (key, reply, time.time()))
