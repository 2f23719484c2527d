"""The fixtures. A module that sets SCHEMA (SQL) and CONFIG (YAML) shares one `db` and `server`."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.register_assert_rewrite("harness", "doors")

from doors import DOORS  # noqa: E402
from harness.certificates import Certificates  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.redis import Redis  # noqa: E402
from harness.relay import Relay  # noqa: E402
from harness.server import Server  # noqa: E402

IDS = itertools.count(1_000_000)


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_postgres(version): skipped on an older PostgreSQL")


@pytest.fixture(autouse=True)
def skip_on_older_postgres(request):
    if marker := request.node.get_closest_marker("needs_postgres"):
        [version] = marker.args
        if request.getfixturevalue("postgres").version < version:
            pytest.skip(f"needs PostgreSQL {version}")


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres()) as postgres:
        yield postgres


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def redis():
    """An empty Redis for this test alone."""
    with contextlib.closing(Redis()) as redis:
        yield redis


@pytest.fixture(scope="module")
def db(postgres, request):
    """The module's own database, holding its SCHEMA."""
    with postgres.database(getattr(request.module, "SCHEMA", "")) as database:
        yield database


@pytest.fixture(scope="module")
def server(db, request):
    """The module's own carpoold, serving its CONFIG from `db`."""
    with Server(request.module.CONFIG, db.conninfo) as server:
        yield server


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_server(db, cleanup):
    """Starts a carpoold for this test alone."""

    def start(config, conninfo=None, arguments=(), env=None):
        return cleanup.enter_context(Server(config, conninfo or db.conninfo, arguments, env))

    return start


@pytest.fixture
def relay(db, cleanup):
    """A relay to PostgreSQL. Its `conninfo` leads through it to `db`."""
    relay = cleanup.enter_context(Relay(db.postgres.socket_path))
    relay.conninfo = db.conninfo_with(host="127.0.0.1", port=relay.port, sslmode="disable")
    return relay


@pytest.fixture
def connect(cleanup):
    """Opens a door of a server, until the test ends. The options are `token` and `tls`."""

    def open_door(server, name="unary", **options):
        return cleanup.enter_context(contextlib.closing(DOORS[name](server, **options)))

    return open_door


@pytest.fixture(params=list(DOORS))
def door_name(request):
    return request.param


@pytest.fixture
def door(server, connect, door_name):
    """Each door of the module's server in turn."""
    return connect(server, door_name)


@pytest.fixture
def one_door(server, connect):
    """For cases that do not depend on the door. Threads may share this one."""
    return connect(server)


@pytest.fixture
def new_id():
    """Gives integers that no other test uses, so that tests can share tables."""
    return lambda: next(IDS)


@pytest.fixture
def background():
    """background(function, *arguments) runs it in a thread, and gives its future."""
    pool = ThreadPoolExecutor(64)
    yield pool.submit
    pool.shutdown(wait=False, cancel_futures=True)
