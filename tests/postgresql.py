"""A real PostgreSQL server on loopback."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.programs import free_port, program


class PostgreSQL:
    def __init__(self):
        self._initdb, self._pg_ctl = program("initdb"), program("pg_ctl")
        self._folder = Path(tempfile.mkdtemp(prefix="spanjudge-postgresql-"))
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self.port = free_port()

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(self._initdb, "--username=spanjudge", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run(self._pg_ctl, "start", "--wait", "--log=server.log", "-o", options)

    def stop(self):
        """As in a crash."""
        self._run(self._pg_ctl, "stop", "--wait", "--mode=immediate")

    def new_database(self):
        name, server = f"test_{secrets.token_hex(6)}", f"postgresql://spanjudge@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, *command):
        subprocess.run(
            [*command, "-D", "data"], cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL
        )
