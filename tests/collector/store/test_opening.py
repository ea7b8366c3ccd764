import stat
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text

from collector.errors import UserError
from collector.store.database import Store
from collector.store.opening import FORMAT_VERSION, MIGRATIONS, VERSION_TABLE, migrate, open_store
from collector.store.schema import metadata


def test_the_migrations_build_the_schema(store_url):
    store = Store(store_url)
    migrate(store)
    with store.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []
    assert ScriptDirectory(str(MIGRATIONS)).get_current_head() == FORMAT_VERSION


def test_replicas_may_start_together(postgresql):
    url = postgresql.new_database()
    script = f"from collector.store.opening import open_store; open_store({url!r})"
    replicas = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(4)]
    assert [replica.wait(60) for replica in replicas] == [0] * 4


def test_a_newer_store_is_refused(store_url):
    store = Store(store_url)
    migrate(store)
    store.write(lambda connection: connection.execute(text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")))
    with pytest.raises(UserError, match="9999 is newer"):
        open_store(store_url)


def test_the_files_are_private(tmp_path):
    store = Store(f"sqlite:///{tmp_path}/deep/store.db")
    migrate(store)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "deep").iterdir()}
    assert modes == dict.fromkeys(["store.db", "store.db-wal", "store.db-shm"], 0o600)


def test_another_kind_of_file_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Not a database. " * 100)
    with pytest.raises(UserError, match="not a database"):
        open_store(f"sqlite:///{path}")
    assert path.read_text() == "Not a database. " * 100


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "mysql://u:hunter2@h/d",
        "sqlite://",
        "postgresql://u:x@hunter2@h/d",
        "postgresql://u:hunter2@127.0.0.1:1/d",
    ],
)
def test_a_bad_address_is_one_line_without_the_password(url):
    with pytest.raises(UserError) as caught:
        open_store(url)
    assert "hunter2" not in str(caught.value)
    assert "\n" not in str(caught.value)
