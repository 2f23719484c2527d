"""Jobs on one replica: tickets, the line, results and limits."""

import json
import time
from decimal import Decimal

import pytest
from doors.door import CallError, Json
from harness.gate import at_gate, closed_gate, wait_at_gate
from harness.jobs import EFFECTS, effects, ending, submit, work
from harness.metrics import Metrics
from harness.support import wait_until

SCHEMA = f"""{EFFECTS}
CREATE TABLE counters (id numeric PRIMARY KEY, count int);
INSERT INTO counters VALUES (1, 0), (2, 0), (5, 0);
CREATE TABLE late (gate bigint, counter numeric REFERENCES counters DEFERRABLE INITIALLY DEFERRED);
CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(NEW.gate); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER gated AFTER INSERT ON late INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION pass_gate();
"""
CONFIG = f"""
pipelines:
  counters: {{table: counters}}
  determinant: {{plugin: determinant.so, jobs: {{max_running: 1}}}}
  echo:
    params: {{t: text, i: bigint, d: numeric, f: boolean, b: bytea, j: json, a: "int[]", day: date}}
    query: SELECT * FROM batch
    jobs: {{}}
  series:
    params: {{last: int}}
    query: SELECT n, nullif(i, 1) AS i FROM batch, generate_series(0, last) AS i
    many: true
    jobs: {{}}
  bump:
    params: {{id: numeric}}
    key: [id]
    command: >
      UPDATE counters c SET count = count + 1 FROM batch b WHERE c.id = b.id RETURNING n, count
    jobs: {{}}
  keyed:
    params: {{id: numeric, gate: bigint}}
    key: [id]
    command: SELECT n FROM batch WHERE pg_advisory_xact_lock_shared(gate) IS NOT NULL
    jobs: {{max_running: 4}}
  impatient:
    params: {{id: int}}
    key: none
    command: SELECT n FROM batch b JOIN counters c USING (id) FOR UPDATE OF c NOWAIT
    jobs: {{}}
  late:
    params: {{gate: bigint, counter: int}}
    command: INSERT INTO late SELECT gate, counter FROM batch RETURNING 1 AS n
    jobs: {{}}
  huge:
    params: {{size: int}}
    key: none
    command: SELECT n, repeat(chr(1), size) AS text FROM batch
    jobs: {{}}
  stuck:
    params: {{gate: bigint}}
    query: SELECT n FROM batch WHERE pg_advisory_xact_lock_shared(gate) IS NOT NULL
    jobs: {{time_limit: 200ms}}
{work("work", "max_running: 1")}
{work("order", "max_running: 1")}
{work("long_line", "max_running: 1")}
{work("small", "max_running: 1, capacity: 2")}
{work("hasty", "max_running: 1, time_limit: 200ms")}
{work("fickle", "max_running: 1, abandon_after: 2s")}
{work("brief", "keep_for: 100ms")}
"""
NOTHING = dict.fromkeys(["t", "i", "d", "f", "b", "j", "a", "day"])


@pytest.fixture
def job(new_id):
    return f"job {new_id()} é?%"


def run(door, pipeline, job, fields):
    assert door.submit_job(pipeline, job, fields).status == "OK"
    return ending(door, pipeline, job)


def place(ticket):
    return ticket.state, ticket.position


def test_a_ticket_goes_from_the_line_to_its_result(door, db, job, new_id):
    first, second, third = (f"{job} {number}" for number in range(3))
    with closed_gate(db, new_id()) as gate:
        submit(door, "work", first, gate)
        wait_at_gate(db, gate)
        assert place(door.look_at_job("work", first)) == ("running", None)
        assert place(submit(door, "work", second)) == ("queued", 0)
        assert place(submit(door, "work", third)) == ("queued", 1)
        assert place(submit(door, "work", second)) == ("queued", 0)
        assert place(door.cancel_job("work", second)) == ("cancelled", None)
        assert place(door.look_at_job("work", third)) == ("queued", 0)
    done = ending(door, "work", third)
    assert (done.state, done.result.parse(), done.error) == ("done", {"tag": f"work/{third}"}, None)
    assert submit(door, "work", third) == door.cancel_job("work", third) == done
    assert effects(db, "work")[-2:] == [first, third]


def test_bad_calls_are_refused_and_leave_no_ticket(door, job):
    assert door.submit_job("echo", job, {**NOTHING, "i": "x"}).status == "INVALID"
    assert door.submit_job("echo", job, {"t": "the others are missing"}).status == "INVALID"
    assert door.look_at_job("echo", job).status == "NOT_FOUND"
    assert door.watch_job("echo", job, 30).status == "NOT_FOUND"
    assert door.cancel_job("echo", job).status == "NOT_FOUND"
    assert door.submit_job("echo", job, NOTHING).status == "OK"
    assert door.submit_job("echo", job, {**NOTHING, "t": ""}).status == "ALREADY_EXISTS"


def test_a_plug_in_runs_jobs(door, job):
    done = run(door, "determinant", job, {"matrix": Json("[[1, 2], [2, 4]]")})
    assert done.result.parse() == {"determinant": 0, "sign": 0, "log_abs": None}


def test_a_plug_in_refuses_bad_input_before_there_is_a_ticket(door, job):
    for matrix in (Json("[[1, 2], [3]]"), Json("[]"), None):
        refused = door.submit_job("determinant", job, {"matrix": matrix})
        assert (refused.status, "matrix" in refused.message) == ("INVALID", True)
    assert door.look_at_job("determinant", job).status == "NOT_FOUND"
    assert run(door, "determinant", job, {"matrix": Json("[[3]]")}).state == "done"


@pytest.mark.parametrize(
    ("pipeline", "fields"),
    [
        ("echo", {**NOTHING, "day": "2027-02-30"}),
        ("echo", {**NOTHING, "d": "1,5"}),
        ("echo", {**NOTHING, "a": Json('["x"]')}),
        ("determinant", {"matrix": Json("[[1")}),
    ],
)
def test_a_value_that_only_the_database_can_judge_is_refused_at_once(
    one_door, job, pipeline, fields
):
    assert one_door.submit_job(pipeline, job, fields).status == "INVALID"
    assert one_door.look_at_job(pipeline, job).status == "NOT_FOUND"


def test_a_bad_value_spoils_no_other_submit_of_its_batch(server, connect, db, job, background):
    days = ["2027-02-30" if i % 5 == 2 else "2027-02-03" for i in range(12)]
    doors = [connect(server) for _ in days]
    with db.holding("SELECT carpool.lock_line('echo')"):
        submits = [
            background(door.submit_job, "echo", f"{job}{i}", {**NOTHING, "day": day})
            for i, (door, day) in enumerate(zip(doors, days, strict=True))
        ]
        db.wait_for_backend("Lock")
    expected = ["INVALID" if day.endswith("30") else "OK" for day in days]
    assert [each.result().status for each in submits] == expected


def test_runs_are_counted_under_the_door_jobs(server, one_door, job):
    def counts():
        metrics = Metrics(server)
        runs = metrics.total("carpool_items_total", pipeline="series", door="jobs", status="OK")
        return runs, metrics.total("carpool_batch_size_count", pipeline="series")

    runs, batches = counts()
    run(one_door, "series", job, {"last": 2})
    wait_until(lambda: counts() == (runs + 1, batches + 1), "the run to be counted")


@pytest.mark.parametrize("job", ["", "x" * 201, "a\0b"])
def test_a_bad_id_is_invalid(one_door, job):
    with pytest.raises(CallError, match="INVALID: a job's id"):
        one_door.look_at_job("echo", job)


def test_a_pipeline_takes_jobs_or_plain_calls_but_not_both(one_door):
    with pytest.raises(CallError, match="runs jobs"):
        one_door.query("series", [1])
    with pytest.raises(CallError, match="has no `jobs:`"):
        one_door.look_at_job("counters", "1")
    with pytest.raises(CallError, match="NOT_FOUND"):
        one_door.query("_/work.look", [("", "1")])


def test_no_name_collides_with_a_pipeline_of_the_servers_own(start_server, connect):
    names = ["_sequences", "_heavy.look", "_heavy.submit", "_heavy.check"]
    config = "pipelines:\n  heavy: {plugin: determinant.so, jobs: {}}\n"
    config += "".join(f"  {name}: {{table: counters}}\n" for name in names)
    door = connect(start_server(config))
    assert [door.query(name, [5])[0].status for name in names] == ["OK"] * len(names)
    assert door.look_at_job("heavy", "none").status == "NOT_FOUND"


def test_input_of_every_type_reaches_the_job_unchanged(one_door, job):
    fields = {
        "t": "'\"\\\n{é}",
        "i": -(2**63),
        "d": Decimal("17.90"),
        "f": False,
        "b": b"\0\xff",
        "j": Json('{"x": [1e400, "\\u0000"]}'),
        "a": Json("[[1], [null]]"),
        "day": "2027-01-02",
    }
    result = run(one_door, "echo", job, fields).result
    shown = {**fields, "b": "AP8=", "j": fields["j"].parse(), "a": [[1], [None]]}
    assert result.parse() == shown
    assert "17.90" in result.text


def test_the_same_input_may_be_spelled_another_way(one_door, job):
    spellings = [
        ({"i": 5, "j": Json('{"a": 1, "b": 2}')}, "OK"),
        ({"i": "5", "j": Json('{"b":2,"a":1}')}, "OK"),
        ({"i": 5, "j": Json('{"a": 1, "b": 3}')}, "ALREADY_EXISTS"),
        ({"i": 5, "j": Json('"\\u0000"')}, "ALREADY_EXISTS"),
    ]
    for fields, status in spellings:
        assert one_door.submit_job("echo", job, NOTHING | fields).status == status


@pytest.mark.parametrize(
    ("pipeline", "fields", "result"),
    [
        ("series", {"last": 1}, [{"i": 0}, {"i": None}]),
        ("series", {"last": -1}, []),
        ("bump", {"id": 404}, None),
    ],
)
def test_zero_null_and_nothing_are_results(one_door, job, pipeline, fields, result):
    done = run(one_door, pipeline, job, fields)
    assert (done.state, done.result, done.error) == ("done", Json(json.dumps(result)), None)


def test_too_large_an_input_or_result_spoils_only_its_own_job(one_door, job):
    escaped = {**NOTHING, "t": "\x01" * (6 << 20)}
    assert one_door.submit_job("echo", job, escaped).status == "TOO_LARGE"
    assert run(one_door, "huge", job, {"size": 6 << 20}).error.startswith("TOO_LARGE: ")
    assert run(one_door, "huge", f"{job} next", {"size": 1}).result.parse() == {"text": "\x01"}


def test_a_job_follows_a_change_of_its_table(one_door, db, job):
    assert run(one_door, "bump", job, {"id": 5}).result.parse() == {"count": 1}
    db.sql("ALTER TABLE counters ALTER count TYPE bigint")
    assert run(one_door, "bump", f"{job} next", {"id": 5}).result.parse() == {"count": 2}


def test_a_command_waits_for_the_earlier_jobs_of_its_key(one_door, db, new_id):
    with closed_gate(db, new_id()) as gate:
        jobs = {"first": ("1.0", gate), "same": ("1", 0), "dropped": ("1", 0), "other": ("2", 0)}
        for job, (key, its_gate) in jobs.items():
            one_door.submit_job("keyed", job, {"id": Decimal(key), "gate": its_gate})
        assert ending(one_door, "keyed", "other").state == "done"
        assert one_door.look_at_job("keyed", "same").state == "running"
        assert one_door.cancel_job("keyed", "dropped").state == "cancelled"
        slots = "SELECT count(run) FROM carpool.jobs WHERE pipeline = 'keyed'"
        wait_until(lambda: db.value(slots) == 2, "only the first two to hold slots")
    assert ending(one_door, "keyed", "same").state == "done"


def test_a_failing_command_has_no_effect_and_is_not_run_again(one_door, db, job):
    failed = run(one_door, "work", job, {"tag": "bad", "gate": 0})
    assert failed.state == "failed"
    assert failed.error.startswith("INVALID: ") and failed.error.endswith("(SQLSTATE 23514)")
    assert db.value("SELECT attempts FROM carpool.jobs WHERE id = %s", job) == 1


def test_a_command_waits_for_a_lock_in_one_statement(one_door, db, job):
    waiting = "SELECT pid, query_start FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    with db.holding("UPDATE counters SET count = 10 WHERE id = 1"):
        one_door.submit_job("bump", job, {"id": 1})
        statement = wait_until(lambda: db.sql(waiting), "the job to wait")
        assert one_door.watch_job("bump", job, 0.6).state == "running"
        assert db.sql(waiting) == statement
    assert ending(one_door, "bump", job).result.parse() == {"count": 11}


def test_a_command_that_will_not_wait_for_a_lock_fails(one_door, db, job):
    with db.holding("SELECT FROM counters WHERE id = 2 FOR UPDATE"):
        assert "did not get a lock" in run(one_door, "impatient", job, {"id": 2}).error


def test_a_slow_deferred_trigger_holds_up_neither_submits_nor_its_own_cancel(one_door, db, new_id):
    with closed_gate(db, new_id()) as gate:
        one_door.submit_job("late", "slow", {"gate": gate, "counter": 1})
        wait_at_gate(db, gate)
        assert one_door.submit_job("late", "dangling", {"gate": 0, "counter": 404}).position == 0
        assert one_door.cancel_job("late", "slow").state == "cancelled"
    assert ending(one_door, "late", "dangling").error.endswith("(SQLSTATE 23503)")
    assert db.value("SELECT count(*) FROM late") == 0


def test_one_commit_ends_a_job_and_claims_the_next(db):
    rules = "'(relay,1,9,1,,1h,1h)'::carpool.job_rules"
    tend = f"SELECT carpool.tend_line(md5('me')::uuid, '{{}}', %s, {rules})"
    runs = (
        "SELECT id, run::text, attempts FROM carpool.jobs WHERE pipeline = 'relay' AND run NOTNULL"
    )
    db.sql(f"""SELECT carpool.submit_jobs('{{1,2}}', '{{"",""}}', '{{a,b}}', {rules},
                                          '{{"{{}}","{{}}"}}', '{{}}')""")
    db.sql(tend, 1)
    [(_, first, _)] = db.sql(runs)
    assert db.value(f"SELECT carpool.report_run(%s, 'done', '0', {rules})", first)
    [passed] = db.sql(runs)
    assert passed[::2] == ("b", 1)
    db.sql(tend, 1)
    assert db.sql(runs) == [passed]
    db.sql(tend, 0)
    handed_back = "SELECT state, attempts FROM carpool.jobs WHERE (pipeline, id) = ('relay', 'b')"
    assert db.sql(handed_back) == [("queued", 0)]


def test_a_backlog_of_large_old_tickets_goes_a_part_at_a_time(db):
    db.sql("""INSERT INTO carpool.jobs (pipeline, owner, id, place, state, ended_at, input)
              SELECT 'backlog', '', i, i, 'done', now() - '1 day'::interval,
                     to_jsonb(repeat('x', 16 << 20)) FROM generate_series(1, 5) AS i""")
    for left in (1, 0):
        db.sql("SELECT carpool.forget_old_jobs('(backlog,1,9,1,,1h,1h)')")
        assert db.value("SELECT count(*) FROM carpool.jobs WHERE pipeline = 'backlog'") == left


def test_jobs_start_in_the_order_of_their_places(one_door, db, new_id, background):
    with closed_gate(db, new_id()) as gate:
        submit(one_door, "order", "first", gate)
        wait_at_gate(db, gate)
        sent = [
            (job, background(submit, one_door, "order", job)) for job in map(str, [*range(20)] * 2)
        ]
        line = sorted({(ticket.result().position, job) for job, ticket in sent})
    assert [position for position, _ in line] == list(range(20))
    ending(one_door, "order", line[-1][1])
    assert effects(db, "order") == ["first", *(job for _, job in line)]


def test_positions_in_a_long_line_leave_out_cancelled_jobs(one_door, db, new_id):
    many = """
        SELECT carpool.{} FROM CAST('(long_line,1,99999,1,,1h,1h)' AS carpool.job_rules) AS rules, (
            SELECT array_agg(i) n, array_agg(''::text) owners, array_agg(i::text) ids,
                   array_agg('{{}}'::jsonb) inputs
            FROM generate_series(0::int8, 8999) AS i WHERE {}) AS given"""
    with closed_gate(db, new_id()) as gate:
        submit(one_door, "long_line", "first", gate)
        wait_at_gate(db, gate)
        db.sql(many.format("submit_jobs(n, owners, ids, rules, inputs, '{}')", "true"))
        db.sql(many.format("cancel_jobs(owners, ids, rules)", "i % 3 = 1 OR i / 4200 = 1"))
        line = [i for i in range(9000) if i % 3 != 1 and i // 4200 != 1]
        for i in (0, 4092, 4094, 4095, 4097, 8400, 8999):
            assert one_door.look_at_job("long_line", str(i)).position == line.index(i)
        db.sql(many.format("cancel_jobs(owners, ids, rules)", "true"))
        assert submit(one_door, "long_line", "last").position == 0
    assert db.value("SELECT count(*) FROM carpool.job_blocks WHERE pipeline = 'long_line'") == 1


def test_a_full_line_is_overloaded_until_a_job_leaves_it(server, one_door, db, new_id):
    with closed_gate(db, new_id()) as gate:
        submit(one_door, "small", "running", gate)
        wait_at_gate(db, gate)
        for job in ("a", "b", "a"):
            submit(one_door, "small", job)
        assert one_door.submit_job("small", "c", {"tag": "", "gate": 0}).status == "OVERLOADED"
        wait_until(
            lambda: Metrics(server).total("carpool_queue_depth", pipeline="small") == 3,
            "the depth to count all three",
        )
        one_door.cancel_job("small", "a")
        assert submit(one_door, "small", "c").position == 1


def test_a_job_past_its_time_limit_fails_and_its_statement_ends(one_door, db, job, new_id):
    with closed_gate(db, new_id()) as gate:
        submit(one_door, "hasty", job, gate)
        one_door.submit_job("stuck", job, {"gate": gate})
        for pipeline in ("hasty", "stuck"):
            assert (
                ending(one_door, pipeline, job).error == "TIMEOUT: the job ran past its time limit"
            )
        wait_at_gate(db, gate, 0)
    assert effects(db, "hasty") == []


def test_only_a_job_that_nobody_follows_is_abandoned(one_door, db, new_id, background):
    state = "SELECT state FROM carpool.jobs WHERE (pipeline, id) = ('fickle', 'left')"
    with closed_gate(db, new_id()) as gate:
        submit(one_door, "fickle", "running", gate)
        wait_at_gate(db, gate)
        submit(one_door, "fickle", "watched")
        watch = background(ending, one_door, "fickle", "watched")
        submit(one_door, "fickle", "looked at")
        before = time.monotonic()
        submit(one_door, "fickle", "left")
        while db.value(state) == "queued":
            assert place(one_door.look_at_job("fickle", "looked at")) == ("queued", 1)
            time.sleep(0.05)
        assert time.monotonic() - before > 2
        assert one_door.look_at_job("fickle", "left").state == "abandoned"
    assert watch.result().state == ending(one_door, "fickle", "looked at").state == "done"
    assert effects(db, "fickle") == ["running", "watched", "looked at"]


def test_a_result_goes_after_keep_for_and_frees_its_id(one_door, db):
    submit(one_door, "brief", "again")
    wait_until(lambda: one_door.look_at_job("brief", "again").status == "NOT_FOUND", "it to go")
    submit(one_door, "brief", "again")
    wait_until(lambda: effects(db, "brief") == ["again"] * 2, "it to run again")


def test_jobs_leave_connections_for_other_pipelines(start_server, connect, db, new_id):
    lines = work("left", "max_running: 3") + work("right", "max_running: 3")
    door = connect(start_server(f"max_connections: 4\npipelines:\n  c: {{table: counters}}{lines}"))
    jobs = [(pipeline, job) for job in "abc" for pipeline in ("left", "right")]
    with closed_gate(db, new_id()) as gate:
        for pipeline, job in jobs:
            submit(door, pipeline, job, gate)
        wait_at_gate(db, gate, 2)
        assert door.put("c", {"id": 3, "count": 7}).status == "OK"
        assert door.get("c", 3)["count"] == 7
        assert len(at_gate(db, gate)) == 2
    assert {ending(door, *job).state for job in jobs} == {"done"}


def test_only_its_submitter_sees_a_ticket(start_server, connect, db, tmp_path, new_id):
    access = "access:\n"
    for name in ("ann", "bob"):
        (tmp_path / name).write_text(f"token-of-{name}")
        access += f"  - {{name: {name}, token_file: {tmp_path / name}, write: [private]}}\n"
    server = start_server(f"{access}pipelines:{work('private', 'max_running: 1')}")
    ann, bob = (connect(server, token=f"token-of-{name}") for name in ("ann", "bob"))
    with closed_gate(db, new_id()) as gate:
        submit(ann, "private", "same", gate)
        assert bob.look_at_job("private", "same").status == "NOT_FOUND"
        assert bob.watch_job("private", "same", 30).status == "NOT_FOUND"
        assert bob.cancel_job("private", "same").status == "NOT_FOUND"
        submit(bob, "private", "same")
        assert bob.cancel_job("private", "same").state == "cancelled"
    assert ending(ann, "private", "same").state == "done"
