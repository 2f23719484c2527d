"""Jobs across replicas, restarts and faults, and the schema that holds them."""

import contextlib
import signal

import pytest
from doors import Write, statuses
from harness.gate import at_gate, closed_gate, wait_at_gate
from harness.jobs import EFFECTS, effects, ending, submit, work
from harness.pgbouncer import pgbouncer
from harness.plugins import build_plugin
from harness.relay import Fault
from harness.server import Server, run_to_exit, startup_error
from harness.support import ROOT, wait_until

# Counting running jobs must not depend on the database's default.
SCHEMA = f"""{EFFECTS}
DO $$ BEGIN
    EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = %L',
                   current_database(), 'repeatable read');
END $$;
"""
ERROR = "SELECT error FROM carpool.jobs WHERE pipeline = %s"

# It makes a file when it starts, and returns only once that is gone, cancelled or not.
STUBBORN = r"""
#include <stdio.h>
#include <unistd.h>
#include <carpool_plugin.h>

static void run(struct carpool_batch *batch)
{
    const char *path = batch->inputs(batch, 0)[0].text.data;
    FILE *file = fopen(path, "w");
    while (access(path, F_OK) == 0) {
        fputs(batch->is_cancelled(batch, 0) ? "cancelled" : "", file);
        fflush(file);
        usleep(10000);
    }
    fclose(file);
    batch->answer(batch, 0, &(struct carpool_value){CARPOOL_INTEGER, 0});
}

static const struct carpool_plugin_field in[] = {{"path", CARPOOL_TEXT}};
static const struct carpool_plugin_field out[] = {{"zero", CARPOOL_INTEGER}};
const struct carpool_plugin carpool_plugin = {CARPOOL_PLUGIN_VERSION, in, 1, out, 1, run};
"""


@pytest.fixture
def line(new_id):
    """A pipeline's name that no other test uses."""
    return f"line{new_id()}"


@pytest.fixture
def replica(start_server, connect, line):
    def start(jobs="max_running: 1", conninfo=None):
        server = start_server(f"pipelines:{work(line, jobs)}", conninfo)
        return server, connect(server)

    return start


def test_replicas_share_one_line_and_one_limit(replica, line, db, new_id, background):
    doors = [replica("max_running: 2")[1] for _ in range(2)]
    with closed_gate(db, new_id()) as gate:
        for sent in [background(submit, doors[i % 2], line, str(i), gate) for i in range(12)]:
            sent.result()
        wait_at_gate(db, gate, 2)
        doors[0].watch_job(line, "0", 0.5)
        assert len(at_gate(db, gate)) == 2
        seen = [[door.look_at_job(line, str(i)).position for i in range(12)] for door in doors]
    assert seen[0] == seen[1]
    assert sorted(position for position in seen[0] if position is not None) == list(range(10))
    assert {ending(doors[1], line, str(i)).state for i in range(12)} == {"done"}
    assert sorted(effects(db, line), key=int) == list(map(str, range(12)))


def test_any_replica_cancels_a_running_job(replica, line, db, new_id):
    _, runs_it = replica()
    with closed_gate(db, new_id()) as gate:
        submit(runs_it, line, "stopped", gate)
        wait_at_gate(db, gate)
        _, other = replica()
        submit(other, line, "next")
        assert other.cancel_job(line, "stopped").state == "cancelled"
        assert ending(other, line, "next").state == "done"
        wait_at_gate(db, gate, 0)
    assert effects(db, line) == ["next"]


def test_a_cancelled_command_cannot_commit_before_its_replica_hears(replica, line, db, new_id):
    _, door = replica("lease: 1h")
    tending = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'advisory' AND query ~ 'tend_line'"
    running = "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE 'carpool job %'"
    with contextlib.ExitStack() as gated:
        gate = gated.enter_context(closed_gate(db, new_id()))
        submit(door, line, "fenced", gate)
        wait_at_gate(db, gate)
        with db.holding("SELECT carpool.lock_line(%s)", line):
            wait_until(lambda: db.sql(tending), "the replica to be kept from hearing")
            db.sql("SELECT carpool.end_job(%s, '', 'fenced', 'cancelled')", line)
            gated.close()
            wait_until(lambda: not db.sql(running), "its transaction to end")
    assert door.look_at_job(line, "fenced").state == "cancelled"
    assert effects(db, line) == []


def test_shutdown_answers_watchers_and_hands_jobs_back(replica, line, db, new_id, background):
    rules = "max_running: 1, max_attempts: 1, lease: 1h"
    server, door = replica(rules)
    with closed_gate(db, new_id()) as gate:
        submit(door, line, "first", gate)
        wait_at_gate(db, gate)
        submit(door, line, "second")
        watch = background(door.watch_job, line, "second", 30)
        door.watch_job(line, "second", 0.3)
        server.stop()
        assert watch.result().state == "queued"
    _, door = replica(rules)
    assert ending(door, line, "second").state == "done"
    assert effects(db, line) == ["first", "second"]


def test_a_job_outlasts_a_shutdown_while_the_database_is_down(replica, postgres, line, db, new_id):
    rules = "max_running: 1, lease: 2s"
    server, door = replica(rules)
    with contextlib.closing(db.connect()) as gatekeeper:
        gate = new_id()
        gatekeeper.cursor().execute("SELECT pg_advisory_lock(%s)", [gate])
        submit(door, line, "first", gate)
        wait_at_gate(db, gate)
        with postgres.down():
            server.stop()
    assert ending(replica(rules)[1], line, "first").state == "done"
    assert effects(db, line) == ["first"]


def test_a_claim_whose_answer_is_lost_costs_no_attempt(replica, relay, line, db, new_id):
    rules = "max_attempts: 1, lease: 1h"
    server, door = replica(rules)
    with closed_gate(db, new_id()) as gate:
        submit(door, line, "claimed", gate)
        server.stop()
    trap = relay.trap(b"tend_line", Fault.CUT_AFTER)
    _, door = replica(rules, relay.conninfo)
    trap.wait()
    assert ending(door, line, "claimed").state == "done"


def test_a_replica_that_cannot_renew_its_lease_stops_its_job(replica, line, db, new_id):
    _, door = replica("max_attempts: 1, lease: 3s")
    with closed_gate(db, new_id()) as gate:
        submit(door, line, "cut off", gate)
        wait_at_gate(db, gate)
        with db.holding("SELECT carpool.lock_line(%s)", line):
            wait_until(lambda: db.value(ERROR, line), "the run to be given up")
        assert "lost touch with the database" in ending(door, line, "cut off").error
    assert effects(db, line) == []


def test_a_killed_replicas_job_is_taken_up_a_bounded_number_of_times(replica, line, db, new_id):
    def kill(server):
        """A lease that a busy machine cannot use up would take long to wait for."""
        server.kill()
        db.sql("UPDATE carpool.job_leases SET held_until = now() WHERE pipeline = %s", line)

    rules = "max_running: 1, max_attempts: 2, lease: 5s"
    server, door = replica(rules)
    with closed_gate(db, new_id()) as gate:
        submit(door, line, "fatal", gate)
        submit(door, line, "next")
        backends = wait_at_gate(db, gate)
        kill(server)
        server, _ = replica(rules)
        wait_until(lambda: at_gate(db, gate) - backends, "the second attempt")
        kill(server)
        _, door = replica(rules)
        assert ending(door, line, "fatal").error == (
            "UNAVAILABLE: gave up after attempt 2: its replica stopped answering"
        )
    assert ending(door, line, "next").state == "done"
    assert effects(db, line) == ["next"]


def test_a_frozen_replicas_job_takes_effect_once(replica, line, db, new_id, cleanup):
    rules = "max_running: 1, max_attempts: 9, lease: 1s"
    frozen, door = replica(rules)
    cleanup.callback(frozen.process.send_signal, signal.SIGCONT)
    with closed_gate(db, new_id()) as gate:
        submit(door, line, "once", gate)
        backends = wait_at_gate(db, gate)
        frozen.process.send_signal(signal.SIGSTOP)
        replica(rules)
        wait_until(lambda: at_gate(db, gate) - backends, "the second attempt")
        wait_until(lambda: not at_gate(db, gate) & backends, "the first to be ended")
        frozen.process.send_signal(signal.SIGCONT)
    assert ending(door, line, "once").state == "done"
    assert effects(db, line) == ["once"]


@pytest.mark.parametrize("fault", [Fault.CUT_BEFORE, Fault.CUT_AFTER, Fault.ABANDON])
def test_a_commands_lost_commit_is_settled_by_its_ticket(replica, relay, line, db, fault):
    _, door = replica(conninfo=relay.conninfo)
    trap = relay.trap(b"require_turn", fault)
    submit(door, line, "once")
    trap.wait()
    assert ending(door, line, "once").result.parse() == {"tag": f"{line}/once"}
    assert effects(db, line) == ["once"]


def test_a_submit_whose_answer_is_lost_is_unknown_and_safe_to_repeat(replica, relay, line, db):
    _, door = replica(conninfo=relay.conninfo)
    relay.trap(b"submit_jobs", Fault.CUT_AFTER)
    assert door.submit_job(line, "once", {"tag": f"{line}/once", "gate": 0}).status == "UNKNOWN"
    submit(door, line, "once")
    assert ending(door, line, "once").state == "done"
    assert effects(db, line) == ["once"]


def test_jobs_outlast_a_crash_of_the_database(replica, postgres, line, db):
    _, door = replica()
    gate = db.connect()
    with contextlib.closing(gate):
        gate.cursor().execute("SELECT pg_advisory_lock(7)")
        submit(door, line, "running", 7)
        submit(door, line, "queued")
        wait_at_gate(db, 7)
        with postgres.down(crash=True):
            assert door.look_at_job(line, "queued").status == "UNAVAILABLE"
    wait_until(lambda: door.look_at_job(line, "queued").state == "done", "both to run")
    assert effects(db, line) == ["running", "queued"]


@pytest.fixture
def stubborn(line, tmp_path):
    """A config."""
    library = build_plugin(STUBBORN, tmp_path)
    return f"pipelines:\n  {line}: {{plugin: {library}, jobs: {{max_running: 1}}}}"


def test_shutdown_waits_for_a_plug_in_and_its_job_is_run_again(
    start_server, connect, stubborn, line, tmp_path
):
    server, path = start_server(stubborn), tmp_path / "running"
    connect(server).submit_job(line, "job", {"path": str(path)})
    wait_until(path.exists, "the job")
    server.process.send_signal(signal.SIGTERM)
    wait_until(path.read_text, "the plug-in to be told")
    assert server.process.poll() is None
    path.unlink()
    server.wait_for_exit()
    door = connect(start_server(stubborn))
    wait_until(path.exists, "the job to run again")
    path.unlink()
    assert ending(door, line, "job").state == "done"


def test_a_cancelled_plug_in_is_told_and_keeps_its_slot(
    start_server, connect, stubborn, line, tmp_path
):
    door = connect(start_server(stubborn))
    first, second = tmp_path / "first", tmp_path / "second"
    for path in (first, second):
        door.submit_job(line, path.name, {"path": str(path)})
    wait_until(first.exists, "the first job")
    door.cancel_job(line, "first")
    wait_until(first.read_text, "the plug-in to notice")
    state = door.watch_job(line, "second", 0.4).state
    first.unlink()
    wait_until(second.exists, "the second job")
    second.unlink()
    assert state == "queued"
    assert ending(door, line, "second").result.parse() == {"zero": 0}
    assert door.look_at_job(line, "first").state == "cancelled"


def test_jobs_run_behind_a_pooler(db, connect, line):
    config = f"pooler: true\npipelines:{work(line, 'abandon_after: 1m')}"
    with pgbouncer(db) as conninfo, Server(config, conninfo) as server:
        door = connect(server)
        submit(door, line, "pooled")
        assert ending(door, line, "pooled").state == "done"


def test_a_schema_of_version_1_is_migrated_with_its_data(postgres, connect):
    config = f"pipelines:\n  effects: {{table: effects}}{work('work')}"
    first = (ROOT / "server/backend/pg/own_schema/migration_1.sql").read_text()
    older = f"""{EFFECTS}
        CREATE SCHEMA carpool;
        CREATE TABLE carpool.version AS SELECT 1 AS version;
        {first}
        INSERT INTO carpool.producers VALUES ('', 'feed', '{{[1,3)}}');"""
    with postgres.database(older) as db:
        assert run_to_exit(config, db.conninfo, ["--check"])[0] == 0
        assert db.value("SELECT version FROM carpool.version") == 1
        together = [Server(config, db.conninfo) for _ in range(2)]
        with together[0], together[1] as server:
            door = connect(server)
            writes = [Write({"tag": "x"}, "insert", sequence=number) for number in (2, 3)]
            assert statuses(door.update("effects", writes, producer="feed")) == ["DUPLICATE", "OK"]
            submit(door, "work", "new")
            assert ending(door, "work", "new").state == "done"


def test_a_role_that_may_not_make_the_schema_is_told_the_sql(postgres, line):
    with postgres.database(f"{EFFECTS} CREATE ROLE {line} LOGIN") as db:
        db.sql(f"GRANT ALL ON effects, effects_serial_seq TO {line}")
        error = startup_error(f"pipelines:{work(line)}", db.conninfo_with(user=line))
        assert f'CREATE SCHEMA carpool AUTHORIZATION "{line}"' in error
