"""A physical standby of a private PostgreSQL, which can be promoted."""

import subprocess

from harness.postgres import Database, Postgres, private_folder, program, unprivileged
from harness.support import wait_until


def conninfo_of(*servers: Postgres, more: str = "") -> str:
    """Names all of them, in that order, and the database `postgres`."""
    hosts = ",".join(str(server.folder) for server in servers)
    return f"host={hosts} port=5432 user=postgres dbname=postgres {more}"


def admin_of(server: Postgres) -> Database:
    """The database `postgres`."""
    return server._admin


def restart_as_standby(server: Postgres) -> None:
    """Of a stopped server. It follows nobody, so it lags for good."""
    (server.folder / "data/standby.signal").touch()
    server.start()


class Standby(Postgres):
    """Streams from `primary`. It has another cluster_name, as standbys often do."""

    def __init__(self, primary: Postgres) -> None:
        self.folder = private_folder("carpool-standby-")
        self.socket_path = str(self.folder / ".s.PGSQL.5432")
        self.log_path = self.folder / "log"
        self._primary = primary
        self._admin = Database(self, "postgres")
        self._databases = [self._admin]
        copy = [str(program("pg_basebackup")), "-D", "data", "-d", conninfo_of(primary)]
        copy += ["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
        subprocess.run(copy, cwd=self.folder, check=True, **unprivileged())
        with (self.folder / "data/postgresql.auto.conf").open("a") as settings:
            settings.write("cluster_name = 'standby'\n")
        self.start()

    def catch_up(self) -> None:
        position = admin_of(self._primary).value("SELECT pg_current_wal_flush_lsn()")
        query = "SELECT pg_last_wal_replay_lsn() >= %s"
        wait_until(lambda: bool(self._admin.value(query, position)), "the standby to catch up")

    def promote(self) -> None:
        assert self._admin.value("SELECT pg_promote()")
