"""A private PostgreSQL that listens only on a Unix socket in a temporary folder."""

import contextlib
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg2

from harness.support import PATIENCE_S, wait_until

SETTINGS = {
    "listen_addresses": "",
    "fsync": "off",
    "max_connections": "200",
    "wal_level": "logical",
    "max_wal_senders": "20",
    "max_replication_slots": "20",
    "deadlock_timeout": "100ms",
    # Not UTC and not ISO, so that nothing works only because of the server's defaults.
    "timezone": "Asia/Kathmandu",
    "datestyle": "SQL, DMY",
}


def unprivileged() -> dict[str, Any]:
    """Arguments for subprocess that drop root, under which PostgreSQL and PgBouncer do not run."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def private_folder(prefix: str) -> Path:
    """A temporary folder that belongs to the user of unprivileged()."""
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    if owner := unprivileged():
        os.chown(folder, owner["user"], owner["group"])
    return folder


def program(name: str) -> Path:
    """From $CARPOOL_POSTGRES_BIN, or else from the newest of Debian's packages."""
    if folder := os.environ.get("CARPOOL_POSTGRES_BIN"):
        return Path(folder).resolve() / name
    installed = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    return max(installed, key=lambda path: float(path.parts[-3]))


def signal_each(processes: list[str], number: int) -> None:
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(process), number)


class Database:
    """One database, and the test's own way into it, past Carpool."""

    def __init__(self, postgres: "Postgres", name: str) -> None:
        self.postgres = postgres
        self.name = name
        self.conninfo = self.conninfo_with()
        self._connection: Any = None

    def conninfo_with(self, **changes: object) -> str:
        """The libpq string, with another host, port or user, say."""
        parts = {"host": self.postgres.folder, "port": 5432, "user": "postgres"}
        parts |= {"dbname": self.name} | changes
        return " ".join(f"{key}={value}" for key, value in parts.items())

    def connect(self) -> Any:
        """A new psycopg2 connection, in autocommit and UTC."""
        connection = psycopg2.connect(self.conninfo, options="-c timezone=UTC -c datestyle=ISO")
        connection.autocommit = True
        return connection

    def sql(self, statement: str, *arguments: object) -> list[tuple[Any, ...]]:
        """Runs and commits SQL, and returns its rows, if any."""
        if self._connection is None:
            self._connection = self.connect()
        with self._connection.cursor() as cursor:
            cursor.execute(statement, arguments or None)
            return list(cursor.fetchall()) if cursor.description else []

    def value(self, statement: str, *arguments: object) -> Any:
        """The one value that a query gives."""
        [(value,)] = self.sql(statement, *arguments)
        return value

    @contextlib.contextmanager
    def holding(self, statement: str, *arguments: object) -> Iterator[Any]:
        """Runs SQL in a transaction that keeps its locks until the block ends, and then commits."""
        with contextlib.closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute("BEGIN")
            cursor.execute(statement, arguments or None)
            yield cursor
            cursor.execute("COMMIT")

    def wait_for_backend(self, event_type: str) -> None:
        """Returns once a backend has this wait_event_type, such as "Lock"."""
        query = "SELECT 1 FROM pg_stat_activity WHERE datname = %s AND wait_event_type = %s"
        wait_until(lambda: self.sql(query, self.name, event_type), f"a wait for a {event_type}")

    @contextlib.contextmanager
    def absent_standby(self, names: str = "absent") -> Iterator[None]:
        """For the length of the block, commits wait for a standby that never comes."""
        self.sql("ALTER SYSTEM SET synchronous_standby_names = %s", names)
        self.sql("SELECT pg_reload_conf()")
        try:
            wait_until(
                lambda: self.sql("SHOW synchronous_standby_names") == [(names,)], "the setting"
            )
            yield
        finally:
            self.sql("ALTER SYSTEM RESET synchronous_standby_names")
            self.sql("SELECT pg_reload_conf()")

    def disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None


class Postgres:
    """The server. Its superuser is `postgres`, and every role is trusted."""

    def __init__(self) -> None:
        self.folder = private_folder("carpool-pg-")
        self.socket_path = str(self.folder / ".s.PGSQL.5432")
        self.log_path = self.folder / "log"
        self._numbers = itertools.count(1)
        self._admin = Database(self, "postgres")
        self._databases = [self._admin]
        initdb = [str(program("initdb")), "-D", "data", "-U", "postgres", "-A", "trust"]
        initdb += ["--no-sync", "--encoding=UTF8", "--locale=C.UTF-8"]
        subprocess.run(
            initdb, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **unprivileged()
        )
        self.start()

    def start(self) -> None:
        command = [str(program("postgres")), "-D", "data", "-k", str(self.folder), "-p", "5432"]
        command += [f"--{name}={value}" for name, value in SETTINGS.items()]
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, **unprivileged()
            )
        wait_until(self._accepts, "PostgreSQL to start")

    @property
    def version(self) -> int:
        """The major version, such as 18."""
        return int(self._admin.value("SHOW server_version_num")) // 10000

    def _accepts(self) -> bool:
        assert self._process.poll() is None, self.log_path.read_text()
        try:
            self._admin.connect().close()
        except psycopg2.OperationalError:
            return False
        return True

    def stop(self, crash: bool = False) -> None:
        """A fast shutdown or, as a crash, one with no checkpoint that needs recovery."""
        for database in self._databases:
            database.disconnect()
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait(PATIENCE_S)

    @contextlib.contextmanager
    def down(self, crash: bool = False) -> Iterator[None]:
        """Stopped for the length of the block."""
        self.stop(crash)
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, but none of its processes runs until the block ends."""
        parent = self._process.pid
        os.kill(parent, signal.SIGSTOP)
        children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
        try:
            signal_each(children, signal.SIGSTOP)
            yield
        finally:
            signal_each([*children, str(parent)], signal.SIGCONT)

    @contextlib.contextmanager
    def database(self, schema: str = "", encoding: str = "UTF8") -> Iterator[Database]:
        """A new database, with `schema` run in it, for the length of the block."""
        database = Database(self, f"test_{next(self._numbers)}")
        options = "" if encoding == "UTF8" else f"TEMPLATE template0 LOCALE 'C' ENCODING {encoding}"
        self._admin.sql(f"CREATE DATABASE {database.name} {options}")
        self._databases.append(database)
        if schema:
            database.sql(schema)
        yield database
        database.disconnect()
        self._databases.remove(database)
        wait_until(lambda: not self._end_feeds(database), "replication slots to go")
        self._admin.sql(f"DROP DATABASE {database.name} WITH (FORCE)")

    def _end_feeds(self, database: Database) -> int:
        """Counts them, too. Even FORCE does not drop a database with a slot in use."""
        query = "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots"
        return len(self._admin.sql(query + " WHERE active AND database = %s", database.name))

    def close(self) -> None:
        self.stop(crash=True)
        shutil.rmtree(self.folder)
