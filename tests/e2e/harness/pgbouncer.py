"""A real PgBouncer in transaction mode, in front of one database."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator

from harness.postgres import Database, private_folder, unprivileged
from harness.support import wait_until

# Two server connections used in turn, so that nothing left in a session can be relied on.
SETTINGS = """
[databases]
{name} = {conninfo}
[pgbouncer]
listen_addr =
unix_socket_dir = {folder}
listen_port = 5432
auth_type = any
pool_mode = transaction
default_pool_size = 2
server_round_robin = 1
"""


@contextlib.contextmanager
def pgbouncer(database: Database) -> Iterator[str]:
    """Gives the libpq string that leads through it."""
    folder = private_folder("carpool-pgbouncer-")
    settings = folder / "pgbouncer.ini"
    settings.write_text(
        SETTINGS.format(name=database.name, conninfo=database.conninfo, folder=folder)
    )
    command = [shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", str(settings)]
    process = subprocess.Popen(command, cwd=folder, **unprivileged())
    try:
        wait_until((folder / ".s.PGSQL.5432").exists, "PgBouncer to start")
        yield database.conninfo_with(host=folder)
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(folder)
