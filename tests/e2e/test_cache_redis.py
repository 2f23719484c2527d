"""Replicas that share a cache through a real Redis."""

import socket
import time

import pytest
from harness.server import startup_error
from harness.support import wait_until

SCHEMA = """
CREATE TABLE users (id bigint PRIMARY KEY, name text);
CREATE PUBLICATION carpool FOR TABLE users;
CREATE FUNCTION gate() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_xact_lock_shared(1)';
"""


def config(url, invalidate="ttl", returns="[id, name]"):
    cache = f"invalidate: {invalidate}, redis: '{url}'"
    return f"""
    pipelines:
      users: {{table: users, returns: {returns}, cache: {{{cache}}}}}
      gated:
        params: {{id: bigint}}
        query: SELECT b.n, u.name, gate()::text FROM batch b JOIN users u USING (id)
        cache: {{{cache}, tables: [users]}}
    """


@pytest.fixture
def replica(start_server, connect, redis):
    """Starts one, and gives a door whose `server` it is."""

    def start(invalidate="ttl", url=None, door_name="unary", conninfo=None, **options):
        server = start_server(config(url or redis.url, invalidate, **options), conninfo)
        door = connect(server, door_name)
        door.server = server
        wait_for_live(door, True)
        return door

    return start


@pytest.fixture
def user(db, new_id):
    key = new_id()
    db.sql("INSERT INTO users VALUES (%s, 'old')", key)
    return key


def state(door, pipeline="users"):
    [description] = door.describe(pipeline)
    return description


def wait_for_live(door, is_live):
    wait_until(lambda: all(d["cache_live"] == is_live for d in door.describe()), f"live: {is_live}")


def read(door, key, pipeline="users"):
    """The name, and whether it was a hit."""
    before = state(door, pipeline)["cache_hits"]
    name = door.get(pipeline, key)["name"]
    return name, state(door, pipeline)["cache_hits"] > before


def warm(door, key):
    wait_until(lambda: read(door, key)[1], "a hit")


def rename(db, key, name="new"):
    db.sql("UPDATE users SET name = %s WHERE id = %s", name, key)


def test_replicas_share_entries_and_evictions(replica, db, redis, user):
    first, second = replica(), replica(door_name="c_shm")
    warm(first, user)
    assert read(second, user) == ("old", True)
    first.put("users", {"id": user, "name": "written"})
    assert read(second, user) == ("written", False)
    for keys in ([user], []):
        warm(first, user)
        rename(db, user, f"evicted {keys}")
        second.evict("users", keys)
        assert read(first, user) == (f"evicted {keys}", False)
    assert state(first)["cache"] == "redis"
    for key in redis.command("KEYS", "*").split():
        assert key.startswith("carpool:")
        assert int(redis.command("PTTL", key)) > 0


@pytest.mark.parametrize("whole", [False, True])
def test_a_slow_fill_loses_to_another_replicas_eviction(replica, db, user, background, whole):
    slow, other = replica(), replica()
    with db.holding("SELECT pg_advisory_xact_lock(1)"):
        answer = background(slow.get, "gated", user)
        db.wait_for_backend("Lock")
        rename(db, user)
        other.evict("gated", [] if whole else [user])
    answer.result()
    assert [door.get("gated", user)["name"] for door in (slow, other)] == ["new", "new"]


def test_under_ttl_it_stays_warm_over_a_restart_but_not_for_another_database(
    replica, postgres, user
):
    first = replica()
    warm(first, user)
    first.server.stop()
    assert read(replica(), user) == ("old", True)
    with postgres.database(SCHEMA) as other:
        other.sql("INSERT INTO users VALUES (%s, 'other')", user)
        stranger = replica(conninfo=other.conninfo)
        assert read(stranger, user) == ("other", False)
        stranger.server.stop()


def test_under_wal_it_stays_warm_only_while_some_replica_listens(replica, db, user):
    first = replica("wal")
    warm(first, user)
    second = replica("wal")
    assert read(second, user) == ("old", True)
    first.server.stop()
    assert read(second, user) == ("old", True)
    rename(db, user)
    wait_until(lambda: read(second, user) == ("new", True), "the change to show")
    second.server.kill()
    rename(db, user, "unheard")
    assert read(replica("wal"), user) == ("unheard", False)


def test_a_restart_from_an_older_snapshot_brings_nothing_back(replica, redis, user):
    door = replica()
    warm(door, user)
    redis.command("SAVE")
    door.put("users", {"id": user, "name": "new"})
    with redis.down():
        wait_for_live(door, False)
        assert read(door, user) == ("new", False)
    wait_for_live(door, True)
    assert read(door, user) == ("new", False)
    warm(door, user)


def test_an_eviction_that_a_slow_redis_missed_is_made_up_for(replica, redis, user):
    door = replica()
    warm(door, user)
    with redis.frozen():
        assert read(door, user) == ("old", False)
        wait_until(lambda: not state(door)["cache_live"], "Redis to be given up")
        assert door.put("users", {"id": user, "name": "new"}).status == "OK"
    wait_for_live(door, True)
    assert read(door, user) == ("new", False)


def test_replicas_with_other_fields_share_evictions_but_no_rows(replica, user):
    """As they also do between an ALTER TABLE and the moment when the last has noticed it."""
    wide, narrow = replica(), replica(returns="[name]")
    warm(wide, user)
    assert narrow.put("users", {"id": user, "name": "new"}).status == "OK"
    assert wide.get("users", user) == {"id": user, "name": "new"}
    warm(wide, user)
    assert narrow.get("users", user) == {"name": "new"}
    warm(narrow, user)
    assert wide.get("users", user) == {"id": user, "name": "new"}


@pytest.mark.parametrize("invalidate", ["ttl", "wal"])
def test_a_full_redis_gives_its_hits_and_takes_evictions(replica, db, redis, user, invalidate):
    first, second = replica(invalidate), replica(invalidate)
    warm(first, user)
    redis.command("CONFIG", "SET", "maxmemory", 1, "maxmemory-policy", "noeviction")
    db.sql("INSERT INTO users VALUES (%s, 'moves the log on')", -user)
    time.sleep(0.6)  # for the feeds to tell Redis so
    warm(first, user)
    rename(db, user)
    second.evict("users", [])
    assert read(first, user) == ("new", False)
    assert "OOM" not in first.server.log + second.server.log


def test_a_fill_that_reaches_redis_late_lives_no_longer_for_it(
    replica, db, redis, user, background
):
    door = replica()
    with db.holding("SELECT pg_advisory_xact_lock(1)") as holder:
        answer = background(door.get, "gated", user)
        db.wait_for_backend("Lock")
        with redis.frozen():
            holder.execute("ROLLBACK; BEGIN")
            answer.result()
            time.sleep(0.5)
    [key] = redis.command("KEYS", "carpool:gated:*:" + "?" * 16).split()
    wait_until(lambda: "old" in redis.command("GET", key), "the fill to land")
    assert 0 < int(redis.command("PTTL", key)) <= 30 * 60 * 1000 - 500


def test_a_password_a_database_and_a_host_name(replica, redis, user):
    redis.command("ACL", "SETUSER", "app", "on", ">p@ss", "~carpool:*", "+@all")
    door = replica(url=f"redis://app:p%40ss@localhost:{redis.port}/3")
    warm(door, user)
    assert "db3:" in redis.command("INFO", "keyspace")
    assert "p@ss" not in door.server.log


def test_a_unix_socket_that_is_not_there_at_first(start_server, connect, redis, user):
    with redis.down():
        door = connect(start_server(config(f"unix://{redis.socket_path}")))
        assert read(door, user) == ("old", False)
    warm(door, user)


def test_a_wrong_password_costs_only_the_cache(start_server, connect, redis, user):
    server = start_server(config(f"redis://app:secret@{redis.address}"))
    door = connect(server)
    wait_until(lambda: "WRONGPASS" in server.log, "the reason to be logged")
    assert [read(door, user) for _ in range(2)] == [("old", False)] * 2
    redis.command("ACL", "SETUSER", "app", "on", ">secret", "~carpool:*", "+@all")
    warm(door, user)
    assert "secret" not in server.log


@pytest.mark.parametrize("invalidate", ["ttl", "wal"])
def test_a_redis_that_refuses_an_eviction_gives_no_old_row(replica, redis, user, invalidate):
    """As after a failover, when it has become a replica and takes no writes."""
    door = replica(invalidate)
    warm(door, user)
    with socket.create_server(("127.0.0.1", 0)) as primary:
        redis.command("REPLICAOF", *primary.getsockname())
        assert door.put("users", {"id": user, "name": "new"}).status == "OK"
        wait_until(lambda: "READONLY" in door.server.log, "the reason to be logged")
        returns = door.server.log.count("users: Redis is up")

        def has_tried_again():
            assert door.get("users", user)["name"] == "new"
            return door.server.log.count("users: Redis is up") > returns

        wait_until(has_tried_again, "another try")
        redis.command("REPLICAOF", "NO", "ONE")
    wait_until(lambda: door.get("users", user)["name"] != "new" or read(door, user)[1], "a hit")
    assert read(door, user)[0] == "new"


@pytest.mark.parametrize(
    "spoil",
    [
        "redis.call('SET', KEYS[1], '', 'KEEPTTL')",
        "redis.call('SET', KEYS[1], redis.call('GET', KEYS[1]):sub(1, -2), 'KEEPTTL')",
        "redis.call('APPEND', KEYS[1], 'more')",
        "redis.call('DEL', KEYS[1]); redis.call('LPUSH', KEYS[1], 'a list')",
    ],
    ids=["empty", "cut short", "too long", "of another type"],
)
def test_a_spoiled_entry_is_a_miss(replica, db, redis, user, spoil):
    door = replica()
    warm(door, user)
    [key] = redis.command("KEYS", "carpool:users:*:" + "?" * 16).split()
    redis.command("EVAL", spoil, 1, key)
    rename(db, user)
    assert read(door, user) == ("new", False)


@pytest.mark.parametrize(
    "url",
    [
        "rediss://:secret@localhost",
        "redis://:secret@localhost/one",
        "redis://localhost?password=secret",
        "secret",
    ],
)
def test_a_wrong_url_stops_start_up_unrepeated(db, url):
    error = startup_error(config(url), db.conninfo, ["--check"])
    assert "`redis`" in error
    assert "secret" not in error
