"""The benchmark's own PostgreSQL, which listens only on a socket in a private folder."""

import os
import pwd
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .process import Command, Failure, daemon, output_of

SETTINGS = {
    "listen_addresses": "",
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": "1GB",
    "max_connections": "300",
    "wal_level": "logical",  # for the cache; all contenders pay for it alike
    # Checkpoints and vacuums never happen within a run.
    "max_wal_size": "64GB",
    "min_wal_size": "2GB",
    "checkpoint_timeout": "1d",
    "autovacuum": "off",
}

# What a team that tunes its batch statements sets: plan once, and go straight to the index.
BATCH_PLANNING = {
    "PGOPTIONS": "-c plan_cache_mode=force_generic_plan -c jit=off -c enable_seqscan=off"
    " -c enable_bitmapscan=off"
}


@dataclass(frozen=True)
class _Ticks:
    parent: int = 0
    own: int = 0
    reaped: int = 0  # of the children that have ended


def _ticks(pid: int) -> _Ticks:
    with suppress(OSError):
        state, parent, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        user, system, reaped_user, reaped_system = map(int, fields[9:13])
        if state != b"X":  # its parent is taking its time over
            return _Ticks(int(parent), user + system, reaped_user + reaped_system)
    return _Ticks()


@dataclass(frozen=True)
class Postgres:
    binaries: Path
    sockets: Path  # the folder
    pid: int

    @property
    def conninfo(self) -> str:
        return f"host={self.sockets} user=bench dbname=postgres"

    def cpu_seconds(self) -> float:
        """Of all its processes. One that ends meanwhile moves its time to the postmaster's account,
        and would be missed or counted twice, so then the count starts again."""
        while True:
            before = _ticks(self.pid)
            children = [_ticks(int(each.name)) for each in Path("/proc").glob("[0-9]*")]
            living = sum(each.own for each in children if each.parent == self.pid)
            if _ticks(self.pid).reaped == before.reaped:
                return (before.own + before.reaped + living) / os.sysconf("SC_CLK_TCK")

    @contextmanager
    def forking_on(self, core: int) -> Iterator[None]:
        """Meanwhile each new connection's backend keeps to that core."""
        usual = os.sched_getaffinity(self.pid)
        os.sched_setaffinity(self.pid, {core})
        try:
            yield
        finally:
            os.sched_setaffinity(self.pid, usual)

    @property
    def psql_command(self) -> Command:
        return [self.binaries / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-d", self.conninfo]

    def psql(self, *arguments: object) -> str:
        quiet = {"PGOPTIONS": "-c client_min_messages=error"}
        return output_of([*self.psql_command, *arguments], quiet).strip()

    def sql(self, statement: str) -> str:
        return self.psql("-c", statement)


def ns_each(cpu_seconds: float, operations: int) -> float | None:
    """None if the time is too short for a clock that ticks each 10 ms."""
    return 1e9 * cpu_seconds / operations if cpu_seconds >= 0.2 else None


def _as_owner(*folders: Path) -> dict[str, Any]:
    """PostgreSQL refuses to run as root, so root lends the folders to its account."""
    if os.geteuid() != 0:
        return {}
    account = pwd.getpwnam("postgres")
    for folder in folders:
        os.chown(folder, account.pw_uid, account.pw_gid)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "cwd": "/"}


def _claim(data: Path) -> bool:
    """True if the folder is new. One that holds anything but our own database is refused."""
    data.mkdir(parents=True, exist_ok=True)
    if any(data.iterdir()) and not (data / "carpool-bench").exists():
        raise Failure(f"{data} holds something else; give --data-dir a new or empty folder")
    return not (data / "carpool-bench").exists()


@contextmanager
def start_postgres(data: Path) -> Iterator[Postgres]:
    binaries = Path(output_of(["pg_config", "--bindir"]).strip())
    is_new = _claim(data)
    with tempfile.TemporaryDirectory(prefix="carpool-bench-") as sockets:
        owner = _as_owner(data, Path(sockets))
        if is_new:
            options = ["--username=bench", "--auth=trust", "--encoding=UTF8", "--locale=C"]
            output_of([binaries / "initdb", *options, data], **owner)
            (data / "carpool-bench").touch()
        settings = [f"--{name}={value}" for name, value in SETTINGS.items()]
        command = [binaries / "postgres", "-D", data, "-k", sockets, *settings]
        with daemon(command, stop_signal=signal.SIGINT, **owner) as server:
            server.wait_for_log(b"ready to accept connections")
            yield Postgres(binaries, Path(sockets), server.process.pid)
