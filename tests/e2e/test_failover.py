"""A real primary and its standby: which of them Carpool talks to, and what Redis shares."""

import contextlib

import pytest
from harness.postgres import Postgres
from harness.server import Server, startup_error
from harness.standby import Standby, admin_of, conninfo_of, restart_as_standby
from harness.support import wait_until

TABLES = """
CREATE TABLE users (id bigint PRIMARY KEY, name text);
INSERT INTO users VALUES (1, 'old');
CREATE PUBLICATION carpool FOR TABLE users;
"""
# A call to `gated` keeps its connection for as long as the test holds the lock.
GATED = """
  gated:
    params: {id: bigint}
    query: |
      SELECT n, pg_advisory_xact_lock_shared(1)::text AS gate, current_setting('cluster_name') AS at
      FROM batch
"""
WRITING = "pipelines:\n  users: {table: users}" + GATED
READING = "pipelines:\n  users: {table: users, read_only: true}" + GATED
CACHED = WRITING + "  cached: {table: users, cache: {}}\n"
OURS = "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'carpool%'"


@pytest.fixture
def first(cleanup):
    server = cleanup.enter_context(contextlib.closing(Postgres()))
    admin_of(server).sql(TABLES)
    return server


@pytest.fixture
def second(first, cleanup):
    return cleanup.enter_context(contextlib.closing(Standby(first)))


@pytest.fixture
def start(cleanup, connect):
    """Gives a door whose `server` it is."""

    def start(config, *servers, more=""):
        server = cleanup.enter_context(Server(config, conninfo_of(*servers, more=more)))
        door = connect(server)
        door.server = server
        return door

    return start


def name_in(door, pipeline="users"):
    """Or the status, if there is no row."""
    [result] = door.query(pipeline, [1])
    return result.row["name"] if result.status == "OK" else result.status


def rename(door, name):
    wait_until(lambda: door.put("users", {"id": 1, "name": name}).status == "OK", "a write")


def fail_over(first, second):
    second.catch_up()
    first.stop()
    second.promote()


@contextlib.contextmanager
def all_connections_busy(door, server, background):
    """So that any other call needs a new connection."""
    admin = admin_of(server)
    pooled = "SELECT wait_event FROM pg_stat_activity WHERE application_name = 'carpool'"
    calls = []
    with admin.holding("SELECT pg_advisory_xact_lock(1)"):
        while (waiting := admin.sql(pooled).count(("advisory",))) < len(admin.sql(pooled)):
            calls.append(background(door.get, "gated", len(calls)))
            wait_until(lambda: admin.sql(pooled).count(("advisory",)) > waiting, "a wait")
        yield
    assert len({call.result()["at"] for call in calls}) == 1


@pytest.mark.parametrize("more", ["", "target_session_attrs=any"])
def test_the_old_primary_returns_as_a_lagging_standby(first, second, start, background, more):
    door = start(CACHED, first, second, more=more)
    fail_over(first, second)
    rename(door, "new")
    restart_as_standby(first)
    with all_connections_busy(door, second, background):
        assert name_in(door) == name_in(door, "cached") == "new"
    second.stop()
    second.start()
    rename(door, "newer")
    wait_until(lambda: door.describe("cached")[0]["cache_live"], "the feed to return")
    assert name_in(door, "cached") == "newer"
    wait_until(lambda: admin_of(first).value(OURS) == 0, "the standby to be left alone")


def test_the_old_primary_returns_as_a_primary(first, second, start, background):
    door = start(CACHED, first, second)
    fail_over(first, second)
    rename(door, "new")
    first.start()
    with all_connections_busy(door, second, background):
        assert name_in(door) == "new"
    feeds = "FROM pg_stat_activity WHERE application_name = 'carpool feed'"
    before = {pid for (pid,) in admin_of(second).sql(f"SELECT pid {feeds}")}
    admin_of(second).sql(f"SELECT pg_terminate_backend(pid) {feeds}")
    wait_until(
        lambda: len({pid for (pid,) in admin_of(second).sql(f"SELECT pid {feeds}")} - before) == 2,
        "the feed to return to the pool's server",
    )


@pytest.mark.parametrize("config", [WRITING, READING], ids=["writing", "reading"])
def test_a_standby_never_stands_in_for_a_primary_that_is_down(first, second, start, config):
    door = start(config, second, first)
    assert door.get("gated", 1)["at"] == ""
    with first.down():
        wait_until(lambda: "only a standby answers" in door.server.log, "the reason")
        assert name_in(door) == "UNAVAILABLE"
    wait_until(lambda: name_in(door) == "old", "the primary to be used again")


def test_one_address_that_has_become_a_standby_is_left_alone(first, start):
    door = start(WRITING, first)
    first.stop()
    restart_as_standby(first)
    sessions = "SELECT sessions FROM pg_stat_database WHERE datname = 'postgres'"
    before = admin_of(first).value(sessions)
    wait_until(lambda: admin_of(first).value(sessions) > before + 2, "attempts to connect")
    assert name_in(door) == "UNAVAILABLE"
    admin_of(first).sql("SELECT pg_promote()")
    rename(door, "new")


@pytest.mark.parametrize("config", [WRITING, READING], ids=["writing", "reading"])
def test_nothing_starts_on_a_standby_among_several_hosts(first, second, config):
    with first.down():
        assert "only a standby answers" in startup_error(config, conninfo_of(first, second))


@pytest.mark.parametrize("config", [WRITING, READING], ids=["writing", "reading"])
def test_a_lone_standby_is_served(second, start, background, config):
    door = start(config, second)
    with all_connections_busy(door, second, background):
        assert name_in(door) == "old"
    second.stop()
    second.start()
    wait_until(lambda: name_in(door) == "old", "the standby to be used again")


@pytest.mark.parametrize("kind", ["any", "standby", "prefer-standby", "read-only"])
def test_a_stated_kind_of_server_is_followed(first, second, start, kind):
    door = start(WRITING, second, first, more=f"target_session_attrs={kind}")
    assert door.get("gated", 1)["at"] == "standby"


def test_a_pool_on_a_standby_grows_there(first, second, start, background):
    with first.down():
        door = start(READING, first, second, more="target_session_attrs=any")
    with all_connections_busy(door, second, background):
        assert name_in(door) == "old"
        assert admin_of(second).value(OURS) >= 2


def test_writes_leave_a_primary_that_no_longer_takes_them(first, second, start):
    """A switchover in which the old primary stays up, read-only, and keeps its connections."""
    with second.down():
        door = start(CACHED, second, first)
    second.promote()
    admin_of(first).sql("ALTER SYSTEM SET default_transaction_read_only = on")
    admin_of(first).sql("SELECT pg_reload_conf()")

    def reaches_second():
        door.put("users", {"id": 1, "name": "new"})
        return admin_of(second).value("SELECT name FROM users") == "new"

    wait_until(reaches_second, "a write on the new primary")
    wait_until(lambda: admin_of(first).value(OURS) == 0, "the feed to leave too")


def shared(redis):
    return WRITING + f"  cached: {{table: users, cache: {{invalidate: ttl, redis: '{redis.url}'}}}}"


def is_hit(door):
    before = door.describe("cached")[0]["cache_hits"]
    name_in(door, "cached")
    return door.describe("cached")[0]["cache_hits"] > before


def test_replicas_share_redis_across_a_failover(first, second, start, redis):
    survivor = start(shared(redis), first, second)
    with first.down():
        second.promote()
        rename(survivor, "promoted")
        restarted = start(shared(redis), first, second)
        wait_until(lambda: is_hit(survivor), "a hit")
        assert is_hit(restarted)
        rename(restarted, "new")
        assert name_in(survivor, "cached") == "new"


def test_a_promoted_standby_does_not_vouch_for_the_rows_that_it_gave_before(
    first, second, start, redis
):
    writer, reader = start(shared(redis), first, second), start(shared(redis), second)
    admin_of(second).sql("SELECT pg_wal_replay_pause()")
    state = "SELECT pg_get_wal_replay_pause_state()"
    wait_until(lambda: admin_of(second).value(state) == "paused", "the pause")
    rename(writer, "new")
    wait_until(lambda: is_hit(reader), "a hit")
    assert name_in(reader, "cached") == "old"
    admin_of(second).sql("SELECT pg_wal_replay_resume()")
    wait_until(lambda: name_in(reader) == "new", "the standby to catch up")
    with first.down():
        second.promote()
        wait_until(lambda: name_in(writer) == "new", "the failover")
        assert name_in(writer, "cached") == "new"


def test_a_physical_copy_shares_no_rows(first, second, start, redis):
    second.promote()
    admin_of(second).sql("UPDATE users SET name = 'copy'")
    original, copy = start(shared(redis), first), start(shared(redis), second)
    for door, name in [(original, "old"), (copy, "copy")] * 2:
        assert name_in(door, "cached") == name
        wait_until(lambda door=door: is_hit(door), "a hit")
