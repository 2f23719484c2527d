"""A write with a producer and a number takes effect at most once, and is never dropped."""

import random

import pytest
from doors import CallError, Write, statuses
from harness.ledger import archive_evens, interleaved_rows
from harness.pgbouncer import pgbouncer
from harness.relay import Fault
from harness.server import Server
from harness.support import wait_until

# Each effect leaves a row in `effects`, whose COMMIT waits while the advisory lock `id` is held.
SCHEMA = """
CREATE TABLE accounts (id bigint PRIMARY KEY, amount bigint CHECK (amount >= 0));
CREATE TABLE effects (id bigint, amount bigint);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO effects VALUES (NEW.id, NEW.amount);
    RETURN NULL;
END $$;
CREATE TRIGGER note AFTER INSERT OR UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION note();
CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$ BEGIN
    PERFORM pg_advisory_xact_lock_shared(NEW.id);
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON effects INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION gate();
CREATE TABLE owners (id bigint PRIMARY KEY);
CREATE TABLE pets (id bigint PRIMARY KEY, amount bigint REFERENCES owners INITIALLY DEFERRED);
"""
CONFIG = """
pipelines:
  table: {table: accounts}
  versioned: {table: accounts, version: amount}
  pets: {table: pets}
  command:
    params: {id: bigint, amount: bigint}
    key: [id]
    command: |
      INSERT INTO accounts SELECT id, amount FROM batch
      ON CONFLICT (id) DO UPDATE SET amount = excluded.amount
  append:
    params: {id: bigint, amount: bigint}
    key: none
    command: INSERT INTO effects SELECT id, amount FROM batch
  create:
    params: {id: bigint, amount: bigint}
    key: none
    command: INSERT INTO accounts SELECT id, amount FROM batch
  ignore: {params: {id: bigint, amount: bigint}, key: none, command: SELECT n FROM batch}
"""
HIGHEST = 2**63 - 3
MOST_RANGES = 2**20

pipelines = pytest.mark.parametrize("pipeline", ["table", "command", "append"])


class Producer:
    """A new name, and a row of its own."""

    def __init__(self, db, key):
        self.db, self.key, self.name = db, key, f"feed-{key}"

    def send(self, door, *numbers, pipeline="table", amount=None, op="upsert"):
        """Unless an amount is given, each write's is its number."""
        writes = [
            Write({"id": self.key, "amount": n if amount is None else amount}, op, sequence=n)
            for n in numbers
        ]
        return statuses(door.update(pipeline, writes, producer=self.name))

    def effects(self):
        return sorted(
            n for (n,) in self.db.sql("SELECT amount FROM effects WHERE id = %s", self.key)
        )


@pytest.fixture
def producer(db, new_id):
    return Producer(db, new_id())


@pytest.fixture(scope="module")
def replica(db):
    with Server(CONFIG, db.conninfo) as replica:
        yield replica


@pytest.fixture
def relayed(relay, start_server, connect):
    """A door to a replica whose way to the database can be broken. Its ledger is ready."""
    door = connect(start_server(CONFIG, relay.conninfo))
    door.reserve("warm-up", 1)
    return door


def first_refusal(call):
    """The result of a call's one item, or the error if the call failed as a whole."""
    try:
        return call()[0]
    except CallError as error:
        return error


@pipelines
def test_a_resend_is_a_duplicate_on_any_replica(door, replica, connect, producer, pipeline):
    assert producer.send(door, 1, 2, 3, pipeline=pipeline) == ["OK"] * 3
    assert producer.send(door, 2, pipeline=pipeline) == ["DUPLICATE"]
    assert producer.send(connect(replica), 3, 4, pipeline=pipeline) == ["DUPLICATE", "OK"]
    assert producer.send(door, 4, 5, pipeline=pipeline) == ["DUPLICATE", "OK"]
    assert producer.effects() == [1, 2, 3, 4, 5]


def test_numbers_start_anywhere_and_may_be_late(door, producer):
    numbers = [1_800_000_000_000_000, 7, 9, 8, 0, HIGHEST, 6]
    assert [producer.send(door, n) for n in numbers] == [["OK"]] * len(numbers)
    assert producer.send(door, *numbers) == ["DUPLICATE"] * len(numbers)
    assert producer.effects() == sorted(numbers)


@pipelines
def test_a_number_twice_in_one_list_runs_once(door, producer, pipeline):
    answers = producer.send(door, 5, 6, 5, 5, pipeline=pipeline)
    assert sorted(answers) == ["DUPLICATE", "DUPLICATE", "OK", "OK"]
    assert producer.effects() == [5, 6]


def test_a_number_whose_twin_in_the_list_failed_runs(one_door, producer, new_id):
    rows = [{"id": new_id(), "amount": -1}, {"id": producer.key, "amount": 1}]
    writes = [Write(row, sequence=1) for row in rows]
    assert statuses(one_door.update("table", writes, producer=producer.name)) == ["INVALID", "OK"]


@pytest.mark.parametrize(
    "refusal, failing",
    [("INVALID", {"amount": -1}), ("INVALID", {"amount": "x"}), ("NOT_FOUND", {"op": "merge"})],
)
def test_a_number_that_failed_runs_later(door, producer, refusal, failing):
    assert producer.send(door, 1, **failing) == [refusal]
    assert producer.send(door, 2) + producer.send(door, 1) == ["OK", "OK"]
    assert producer.effects() == [1, 2]


def test_a_number_that_failed_at_commit_runs_later(one_door, db, producer):
    number = producer.key
    assert producer.send(one_door, number, pipeline="pets") == ["INVALID"]
    db.sql("INSERT INTO owners VALUES (%s)", number)
    assert producer.send(one_door, number, number, pipeline="pets") == ["OK", "DUPLICATE"]


def test_a_bad_write_does_not_cost_its_neighbours_their_numbers(one_door, producer, new_id):
    writes = [Write({"id": new_id(), "amount": -1 if n == 5 else n}, sequence=n) for n in range(9)]
    for good in ("OK", "DUPLICATE"):
        answers = statuses(one_door.update("table", writes, producer=producer.name))
        assert answers == [good] * 5 + ["INVALID"] + [good] * 3


@pytest.mark.parametrize("op", ["insert", "delete"])
def test_a_resend_that_would_now_be_refused_is_a_duplicate(replica, connect, door, producer, op):
    if op == "delete":
        producer.send(door, 1)
    assert producer.send(door, 2, op=op) == ["OK"]
    assert producer.send(connect(replica), 2, op=op) == ["DUPLICATE"]


def test_a_stale_write_is_not_revived_by_a_resend(one_door, producer):
    assert producer.send(one_door, 9, 3, pipeline="versioned") == ["OK", "STALE"]
    assert producer.send(one_door, 10, op="delete") == ["OK"]
    assert producer.send(one_door, 3, pipeline="versioned") == ["DUPLICATE"]
    assert one_door.get("table", producer.key) is None


def test_a_name_spans_pipelines_and_names_are_apart(door, db, producer, new_id):
    assert producer.send(door, 1) + producer.send(door, 1, pipeline="append") == ["OK", "DUPLICATE"]
    for name in (producer.name.upper(), producer.name + "'\"{,}\\;--"):
        other = Producer(db, new_id())
        other.name = name
        assert other.send(door, 1) + other.send(door, 1) == ["OK", "DUPLICATE"]


@pytest.mark.parametrize(
    "name, number",
    [("p", None), (None, 1), ("p", -1), ("p", HIGHEST + 1), ("p" * 201, 1)],
    ids=["no number", "no name", "negative", "too high", "long name"],
)
def test_a_broken_name_or_number_is_invalid(door, producer, name, number):
    writes = [Write({"id": producer.key, "amount": 1}, sequence=number)]
    refusal = first_refusal(lambda: door.update("table", writes, producer=name))
    assert refusal.status == "INVALID" and refusal.message
    assert producer.effects() == []


@pytest.mark.parametrize(
    "fault, answer", [(Fault.CUT_BEFORE, "OK"), (Fault.CUT_AFTER, "DUPLICATE")]
)
def test_a_resend_settles_a_commit_in_doubt(relayed, relay, one_door, producer, fault, answer):
    relay.trap(b"COMMIT", fault)
    assert producer.send(relayed, 1, pipeline="append") == ["UNKNOWN"]
    assert producer.send(one_door, 1, pipeline="append") == [answer]
    assert producer.effects() == [1]


@pytest.mark.parametrize("commits", [True, False], ids=["commits", "rolls back"])
@pytest.mark.parametrize(
    "pipeline, op",
    [("append", "upsert"), ("table", "insert"), ("create", "upsert")],
    ids=["meets it in the ledger", "finds its row", "breaks a constraint on its row"],
)
def test_a_resend_waits_for_its_original(
    one_door, replica, connect, db, producer, background, pipeline, op, commits
):
    waiters = "SELECT pid FROM pg_locks WHERE NOT granted AND (locktype = 'advisory') = %s"
    with db.holding("SELECT pg_advisory_xact_lock(%s)", producer.key):
        original = background(producer.send, connect(replica), 1, pipeline=pipeline, op=op)
        [(committing,)] = wait_until(lambda: db.sql(waiters, True), "the original to commit")
        resend = background(producer.send, one_door, 1, pipeline=pipeline, op=op)
        wait_until(lambda: db.sql(waiters, False), "the resend to wait")
        assert not resend.done()
        if not commits:
            db.sql("SELECT pg_terminate_backend(%s, 10000)", committing)
    answers = original.result() + resend.result()
    assert answers == (["OK", "DUPLICATE"] if commits else ["UNKNOWN", "OK"])
    assert producer.effects() == [1]


def test_a_resend_that_overtakes_its_original_runs_in_its_place(
    relayed, relay, one_door, producer, background
):
    trap = relay.trap(b"INSERT INTO effects", Fault.FREEZE_BEFORE)
    original = background(producer.send, relayed, 1, pipeline="append")
    trap.wait()
    assert producer.send(one_door, 1, pipeline="append") == ["OK"]
    relay.thaw()
    assert original.result() == ["DUPLICATE"]
    assert producer.effects() == [1]


def test_names_stay_apart_in_a_batch_with_two_tokens_of_one_identity(
    db, start_server, connect, new_id, background, tmp_path
):
    tokens = "the-old-token", "the-new-token"
    (tmp_path / "app").write_text("\n".join(tokens))
    pairs = "  pairs: {table: accounts, batch_size: 2, max_delay: 20s}\n"
    access = f"access: [{{name: app, token_file: '{tmp_path}/app', write: '*'}}]\n"
    server = start_server(CONFIG + pairs + access)
    old, new = (connect(server, token=token) for token in tokens)
    first, second = Producer(db, new_id()), Producer(db, new_id())
    waiting = background(first.send, old, 1, pipeline="pairs")
    assert second.send(new, 2, pipeline="pairs") + waiting.result() == ["OK", "OK"]
    assert first.send(new, 1, 2) == ["DUPLICATE", "OK"]
    assert second.send(old, 1, 2) == ["OK", "DUPLICATE"]
    assert first.effects() == second.effects() == [1, 2]


def test_a_batch_of_many_producers_records_each(db, start_server, connect, background, new_id):
    config = "pipelines: {table: {table: accounts, batch_size: 40, max_delay: 20s}}"
    door = connect(start_server(config))
    keys = [new_id() for _ in range(40)]

    def send(key):
        write = Write({"id": key, "amount": 1}, sequence=1)
        return statuses(door.update("table", [write], producer=f"many-{key}"))

    for expected in ("OK", "DUPLICATE"):
        calls = [background(send, key) for key in keys]
        assert [call.result() for call in calls] == [[expected]] * len(keys)
    query = "SELECT count(*), count(DISTINCT xmin::text) FROM effects WHERE id = ANY(%s)"
    assert db.sql(query, keys) == [(len(keys), 1)]


@pytest.mark.parametrize("pooler", [False, True], ids=["direct", "PgBouncer"])
def test_racing_replicas_apply_each_number_once(
    db, start_server, connect, cleanup, producer, background, pooler
):
    conninfo = cleanup.enter_context(pgbouncer(db)) if pooler else None
    doors = [connect(start_server(f"{CONFIG}pooler: {pooler}", conninfo)) for _ in range(2)]
    numbers = range(0, 600, 3)

    def send_all(seed):
        order = random.Random(seed).sample(numbers, len(numbers))
        lists = (order[start : start + 10] for start in range(0, len(order), 10))
        return [
            s for some in lists for s in producer.send(doors[seed % 2], *some, pipeline="append")
        ]

    runs = [background(send_all, seed) for seed in range(4)]
    answers = [status for run in runs for status in run.result()]
    assert (answers.count("OK"), answers.count("DUPLICATE")) == (200, 600)
    assert producer.effects() == list(numbers)
    assert doors[0].reserve(producer.name, 1) > numbers[-1]


def test_the_ledger_outlasts_every_restart(postgres, start_server, connect, producer):
    server = start_server(CONFIG)
    assert producer.send(connect(server), 1, 3) == ["OK", "OK"]
    reserved = connect(server).reserve(producer.name, 10)
    server.kill()
    with postgres.down(crash=True):
        pass
    door = connect(start_server(CONFIG), "c_shm")
    assert producer.send(door, 1, 2, 3) == ["DUPLICATE", "OK", "DUPLICATE"]
    assert door.reserve(producer.name, 1) >= reserved + 10


def ledger_bytes(db, producer):
    rows = "SELECT sum(pg_column_size(t)) FROM carpool.{} t WHERE name = %s"
    tables = ("producers", "archive")
    return sum(db.value(rows.format(table), producer.name) or 0 for table in tables)


def test_numbers_without_gaps_take_no_room(db, start_server, connect, producer):
    door = connect(start_server(CONFIG), "http")
    assert set(producer.send(door, *range(5000), pipeline="ignore")) == {"OK"}
    assert ledger_bytes(db, producer) < 200


def test_gaps_that_are_filled_late_run_and_give_back_their_room(db, one_door, producer):
    wait_until(lambda: producer.send(one_door, 2000) == ["OK"], "Carpool to reconnect")
    assert set(producer.send(one_door, *range(0, 2000, 2), pipeline="ignore")) == {"OK"}
    before = ledger_bytes(db, producer)
    numbers = random.Random(1).sample(range(2000), 2000)
    answers = producer.send(one_door, *numbers, pipeline="ignore")
    assert answers == ["OK" if n % 2 else "DUPLICATE" for n in numbers]
    assert ledger_bytes(db, producer) < before / 4


def test_scattered_numbers_are_each_found_in_one_row_of_the_archive(db, one_door, producer):
    """A look-up reads only that row, so its time does not grow with the gaps."""
    draw = random.Random(2)
    used = set()
    for _ in range(30):
        low = draw.randrange(20_000)
        numbers = draw.sample(range(low, low + draw.choice([150, 1000, 20_000])), 120)
        answers = producer.send(one_door, *numbers, pipeline="ignore")
        assert answers == ["DUPLICATE" if n in used else "OK" for n in numbers]
        used.update(numbers)
    assert set(producer.send(one_door, *used, pipeline="ignore")) == {"DUPLICATE"}
    assert interleaved_rows(db) == 0
    counts = """SELECT archived_ranges = sum(range_count), avg(range_count) > 30
                FROM carpool.producers JOIN carpool.archive USING (owner, name)
                WHERE name = %s GROUP BY archived_ranges"""
    assert db.sql(counts, producer.name) == [(True, True)]


def test_recording_reads_only_the_rows_of_the_archive_that_it_needs(db, one_door, producer):
    assert producer.send(one_door, 10**6, pipeline="ignore") == ["OK"]
    archive_evens(db, producer.name, range(0, 256_000, 2))
    so_far = """(SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                 WHERE relname = 'archive')"""
    rows_read = f"""
        CREATE TEMPORARY TABLE earlier ON COMMIT DROP AS SELECT {so_far} AS count;
        SELECT carpool.record_one('', %s, range_agg(int8range(n, n + 1)))
        FROM generate_series(1001, 1800, 8) AS n;
        SELECT {so_far} - count FROM earlier"""
    assert 0 < db.value(rows_read, producer.name) < 1000  # of 2,000


def test_past_the_bound_the_lowest_numbers_are_unknown_and_do_not_run(
    db, server, connect, one_door, producer
):
    numbers = range(10, 10 + 2 * (MOST_RANGES + 1000), 2)
    assert producer.send(one_door, numbers[-1], pipeline="ignore") == ["OK"]
    archive_evens(db, producer.name, numbers[:-2000])
    assert set(producer.send(one_door, *numbers[-2000:-1], pipeline="ignore")) == {"OK"}
    assert ledger_bytes(db, producer) < 32 << 20
    for name in ("unary", "c_shm", "http"):
        writes = [Write({"id": producer.key, "amount": 1}, sequence=n) for n in (10, 11)]
        for result in connect(server, name).update("table", writes, producer=producer.name):
            assert result.status == "UNKNOWN" and "remembered" in result.message
    assert producer.effects() == []
    kept = numbers[-MOST_RANGES + 64]
    assert producer.send(one_door, kept, kept + 1) == ["DUPLICATE", "OK"]


def test_reservations_lie_above_all_that_was_used_or_reserved(door, replica, connect, producer):
    first = door.reserve(producer.name, 100)
    assert connect(replica).reserve(producer.name, 1) >= first + 100
    assert producer.send(door, first + 10**12) == ["OK"]
    assert door.reserve(producer.name, 1) > first + 10**12
    assert producer.send(door, first) == ["OK"]


@pytest.mark.parametrize("fault", [Fault.CUT_BEFORE, Fault.CUT_AFTER], ids=lambda f: f.name)
def test_a_reservation_outlasts_a_broken_connection(relayed, relay, producer, fault):
    first = relayed.reserve(producer.name, 100)
    trap = relay.trap(b"COMMIT", fault)
    assert relayed.reserve(producer.name, 1) >= first + 100
    trap.wait()


def test_reservations_made_together_do_not_overlap(
    one_door, replica, connect, producer, background
):
    doors = [one_door, connect(replica)] * 20
    blocks = [background(door.reserve, producer.name, 7) for door in doors]
    assert len({block.result() + n for block in blocks for n in range(7)}) == 7 * len(doors)


@pytest.mark.parametrize("name, count", [("p", 0), ("p", 10**9 + 1), ("", 1)])
def test_a_broken_reservation_is_invalid(door, name, count):
    with pytest.raises(CallError, match="^INVALID"):
        door.reserve(name, count)


def test_a_name_that_has_run_out_of_numbers_gets_none(one_door, producer):
    assert producer.send(one_door, HIGHEST - 5) == ["OK"]
    with pytest.raises(CallError, match="^INVALID"):
        one_door.reserve(producer.name, 100)


def test_a_name_is_kept_until_the_clock_has_passed_its_blocks(db, start_server, connect, new_id):
    """Or a client that slept through the expiry would hold numbers that are given out again."""
    ahead, expired, busy = (Producer(db, new_id()) for _ in range(3))
    door = connect(start_server(CONFIG))
    held = door.reserve(ahead.name, 10**9)
    door.reserve(expired.name, 1)
    age = "UPDATE carpool.producers SET used_at = now() - interval '8 days' WHERE name IN %s"
    db.sql(age, (ahead.name, expired.name))
    door = connect(start_server(CONFIG))
    numbers = iter(range(10**6))
    wait_until(lambda: busy.send(door, next(numbers)) and not ledger_bytes(db, expired), "expiry")
    assert door.reserve(ahead.name, 1) >= held + 10**9


def test_a_name_is_kept_for_seven_days_and_then_is_new(db, start_server, connect, new_id):
    kept, expired, busy = (Producer(db, new_id()) for _ in range(3))
    door = connect(start_server(CONFIG))
    reserved = door.reserve(expired.name, 1000)
    age = "UPDATE carpool.producers SET used_at = now() - %s::interval WHERE name = %s"
    for producer, idle in ((kept, "167 hours"), (expired, "169 hours")):
        assert producer.send(door, 1) == ["OK"]
        db.sql(age, idle, producer.name)
    door = connect(start_server(CONFIG))
    numbers = iter(range(10**6))
    wait_until(lambda: busy.send(door, next(numbers)) and not ledger_bytes(db, expired), "expiry")
    assert kept.send(door, 1) + expired.send(door, 1) == ["DUPLICATE", "OK"]
    assert door.reserve(expired.name, 1) >= reserved + 1000
