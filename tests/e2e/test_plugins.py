"""Plug-ins: the example, the manual's, and ones that misbehave."""

import contextlib
import http.client
import json
import math
import re
import signal
import subprocess
import time
from decimal import Decimal
from random import Random

import pytest
from doors.door import Json, statuses
from harness.jobs import ending
from harness.metrics import Metrics
from harness.plugins import build_plugin
from harness.server import startup_error
from harness.support import ROOT, wait_until

CONFIG = "pipelines:\n  determinant: {plugin: determinant.so}\n"

[GREETING] = re.findall(r"```c\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)

UNRULY = r"""
#include <string.h>
#include <stdio.h>
#include <unistd.h>
#include <carpool_plugin.h>

static void run(struct carpool_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const char *what = batch->inputs(batch, i)[0].text.data;
        struct carpool_value value = {CARPOOL_DECIMAL, 0, {"1.5", 3}};
        if (what[0] == '/') {
            while (!batch->is_cancelled(batch, i)) usleep(1000);
            fclose(fopen(what, "w"));
            continue;
        }
        if (strcmp(what, "silent") == 0) continue;
        if (strcmp(what, "fails as OK") == 0) batch->fail(batch, i, CARPOOL_OK, NULL);
        if (strcmp(what, "misses") == 0) batch->fail(batch, i, CARPOOL_NOT_FOUND, "no");
        if (strstr(what, "Latin-1")) batch->fail(batch, i, CARPOOL_INVALID, "na\xefve");
        if (strstr(what, "control")) batch->fail(batch, i, CARPOOL_INVALID, "\x01\"\n");
        if (strcmp(what, "wrong type") == 0) value.type = CARPOOL_TEXT;
        if (strcmp(what, "not a number") == 0) value.text.data = "1,}";
        batch->answer(batch, i, &value);
        batch->fail(batch, i, CARPOOL_INVALID, "too late");
        batch->fail(batch, batch->count, CARPOOL_INVALID, "no such item");
    }
}

static const struct carpool_plugin_field in[] = {{"what", CARPOOL_TEXT}, {"what", CARPOOL_TEXT}};
static const struct carpool_plugin_field out[] = {{"number", CARPOOL_DECIMAL}};
const struct carpool_plugin carpool_plugin = {CARPOOL_PLUGIN_VERSION, in, 1, out, 1, run};
"""


# It makes a file for each item, and answers it with JSON once that is gone.
PATIENT = r"""
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <carpool_plugin.h>

static void run(struct carpool_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct carpool_value *in = batch->inputs(batch, i);
        if (in[0].text.size > 0) fclose(fopen(in[0].text.data, "w"));
        while (access(in[0].text.data, F_OK) == 0 && !batch->is_cancelled(batch, i)) usleep(1000);
        const struct carpool_value out[] = {
            {CARPOOL_JSON, 0, in[1].text}, {CARPOOL_INTEGER, 7, {"left over", 1 << 30}}};
        if (!batch->is_cancelled(batch, i)) batch->answer(batch, i, out);
    }
}

static const struct carpool_plugin_field in[] = {{"path", CARPOOL_TEXT}, {"json", CARPOOL_TEXT}};
static const struct carpool_plugin_field out[] = {{"j", CARPOOL_JSON}, {"i", CARPOOL_INTEGER}};
const struct carpool_plugin carpool_plugin = {CARPOOL_PLUGIN_VERSION, in, 2, out, 2, run};
"""

FILLER = r"""
#include <stdlib.h>
#include <carpool_plugin.h>

static void run(struct carpool_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const size_t size = batch->inputs(batch, i)[0].integer;
        char *zeros = calloc(size, 1);
        batch->answer(batch, i, &(struct carpool_value){CARPOOL_BYTES, 0, {zeros, size}});
        free(zeros);
    }
}

static const struct carpool_plugin_field in[] = {{"size", CARPOOL_INTEGER}};
static const struct carpool_plugin_field out[] = {{"zeros", CARPOOL_BYTES}};
const struct carpool_plugin carpool_plugin = {CARPOOL_PLUGIN_VERSION, in, 1, out, 1, run};
"""


@pytest.fixture
def config_for(tmp_path):
    return lambda source: f"pipelines:\n  own:\n    plugin: {build_plugin(source, tmp_path)}\n"


def determinant(door, matrix):
    [result] = door.query("determinant", [{"matrix": Json(json.dumps(matrix))}])
    return result


@pytest.mark.parametrize(
    ("matrix", "value"),
    [
        ([[5]], "5"),
        ([[1, 2], [3, 4]], "-2"),
        ([[0, 1], [1, 0]], "-1"),
        ([[6, 1, 1], [4, -2, 5], [2, 8, 7]], "-306"),
        ([[1e-200, 0], [0, 1e200]], "1"),
        ([[1e200, 1e-200], [1e200, 3e-200]], "2"),
        ([[1e200, 1e200], [1e-200, 3e-200]], "2"),
        ([[0, 0], [0, 0]], "0"),
        ([[1, 2, 3], [4, 5, 6], [7, 8, 9]], "0"),
        ([[0.1, 0.2], [0.3, 0.6]], "0"),
    ],
)
def test_determinants(one_door, matrix, value):
    assert determinant(one_door, matrix).row["determinant"] == Decimal(value)


def test_every_door_reaches_a_plug_in(door):
    row = determinant(door, [[2, 0], [0, -3]]).row
    assert (row["determinant"], row["sign"]) == (-6, -1)
    assert float(row["log_abs"]) == pytest.approx(math.log(6))


@pytest.mark.parametrize("order", [5, 20, 60])
def test_a_row_that_is_the_sum_of_two_others_makes_it_singular(one_door, order):
    random = Random(order)
    rows = [[random.randint(-9, 9) for _ in range(order)] for _ in range(order - 1)]
    rows.append([a + b for a, b in zip(rows[0], rows[1], strict=True)])
    assert determinant(one_door, rows).row == {"determinant": 0, "sign": 0, "log_abs": None}


@pytest.mark.parametrize("power", [300, -300])
def test_a_determinant_beyond_a_double_keeps_its_sign_and_logarithm(one_door, power):
    row = determinant(one_door, [[0, 10.0**power], [10.0**power, 0]]).row
    assert (row["determinant"], row["sign"]) == (None, -1)
    assert float(row["log_abs"]) == pytest.approx(2 * power * math.log(10))


@pytest.mark.parametrize(
    "matrix", [[], [[]], [[1, 2], [3]], [[1], [2, 3]], [[1, 2]], [[1], [2]], [["1"]], [1], {}]
)
def test_what_is_not_a_square_matrix_is_invalid(one_door, matrix):
    result = determinant(one_door, matrix)
    assert (result.status, result.message.split()[0]) == ("INVALID", "matrix")


def test_the_manuals_example_works(config_for, start_server, connect):
    greeted, refused = connect(start_server(config_for(GREETING))).query("own", ["world", "x" * 99])
    assert (greeted.row, refused.status) == ({"line": "hello, world"}, "INVALID")


def test_a_plug_ins_mistake_fails_only_its_item(config_for, start_server, connect):
    cases = {
        "silent": "INTERNAL",
        "fine": "OK",
        "fails as OK": "INTERNAL",
        "misses": "NOT_FOUND",
        "fails in Latin-1": "INVALID",
        "wrong type": "INTERNAL",
        "not a number": "INTERNAL",
        "also fine": "OK",
    }
    results = connect(start_server(config_for(UNRULY))).query("own", list(cases))
    assert statuses(results) == list(cases.values())
    assert results[-1].row == {"number": Decimal("1.5")}


def test_too_large_an_answer_fails_only_its_item(config_for, start_server, connect):
    door = connect(start_server(config_for(FILLER)))
    first, huge, last = door.query("own", [1, 65 << 20, 2])
    assert (first.row, huge.status, last.row) == ({"zeros": b"\0"}, "TOO_LARGE", {"zeros": b"\0\0"})


def test_too_large_a_result_fails_its_job(config_for, start_server, connect):
    door = connect(start_server(config_for(FILLER) + "    jobs: {}\n"))
    for job, size in (("huge", 40 << 20), ("small", 1)):
        assert door.submit_job("own", job, {"size": size}).status == "OK"
    assert ending(door, "own", "huge").error.startswith("TOO_LARGE: ")
    assert ending(door, "own", "small").result == Json('{"zeros": "AA=="}')


def test_each_plug_in_serves_its_own_pipeline(config_for, start_server, connect):
    door = connect(start_server(config_for(FILLER) + "  determinant: {plugin: determinant.so}\n"))
    assert determinant(door, [[3]]).row["determinant"] == 3
    assert door.get("own", 1) == {"zeros": b"\0"}


@pytest.mark.parametrize("what", ["fails in Latin-1", "fails with control characters"])
def test_a_job_ends_whatever_its_plug_ins_message_holds(config_for, start_server, connect, what):
    door = connect(start_server(config_for(UNRULY) + "    jobs: {}\n"))
    assert door.submit_job("own", what, {"what": what}).status == "OK"
    assert ending(door, "own", what).state == "failed"


@pytest.mark.parametrize("text", [r'"\u0000"', r'"\ud800"', "1e999999"])
def test_a_jobs_result_may_hold_json_that_jsonb_refuses(
    config_for, start_server, connect, new_id, text
):
    door, job = connect(start_server(config_for(PATIENT) + "    jobs: {}\n")), str(new_id())
    assert door.submit_job("own", job, {"path": "", "json": text}).status == "OK"
    assert ending(door, "own", job).result.text == f'{{"j":{text},"i":7}}'


def test_a_refusal_by_a_plug_in_with_no_check_fails_its_job(config_for, start_server, connect):
    door = connect(start_server(config_for(GREETING) + "    jobs: {}\n"))
    assert door.submit_job("own", "null", {"name": None}).status == "INVALID"
    assert door.submit_job("own", "long", {"name": "x" * 99}).status == "OK"
    failed = door.watch_job("own", "long", 30)
    assert (failed.state, failed.result) == ("failed", None)
    assert failed.error == "INVALID: name is too long"


def test_broken_json_never_reaches_a_caller_or_the_cache(config_for, start_server, connect):
    server = start_server(config_for(PATIENT) + "    cache: {ttl: 1h}\n")
    door = connect(server)
    cases = {"[1": "INTERNAL", "": "INTERNAL", '1,"i":2': "INTERNAL", "0": "OK", "{}": "OK"}
    for _ in range(2):
        results = door.query("own", [("", text) for text in cases])
        assert statuses(results) == list(cases.values())
    assert results[-1].row == {"j": Json("{}"), "i": 7}
    assert Metrics(server).total("carpool_cache_hits_total") == 2


def test_an_item_is_cancelled_only_when_all_who_share_it_have_gone(
    config_for, start_server, connect, tmp_path, background
):
    server = start_server(config_for(PATIENT) + "    cache: {}\n    max_concurrency: 1\n")
    door = connect(server)
    ahead, shared = tmp_path / "ahead", tmp_path / "shared"

    def ask(path, timeout_s, depth):
        asked = background(door.query, "own", [(str(path), "1")], timeout_s)
        wait_until(lambda: Metrics(server).total("carpool_queue_depth") >= depth, "it to arrive")
        return asked

    ask(ahead, None, 1)
    wait_until(ahead.exists, "the plug-in to be busy")
    ask(shared, 2, 2)
    first_has_gone = time.monotonic() + 2.2
    patient = ask(shared, None, 3)
    ahead.unlink()
    wait_until(shared.exists, "the shared item to run")
    time.sleep(max(0, first_has_gone - time.monotonic()))
    shared.unlink()
    assert statuses(patient.result()) == ["OK"]


def test_a_submit_times_out_in_a_check_that_hangs(config_for, start_server, connect, tmp_path):
    server = start_server(config_for(PATIENT.replace("run};", "run, run};")) + "    jobs: {}\n")
    with contextlib.closing(http.client.HTTPConnection(server.http)) as connection:
        body = json.dumps({"path": str(tmp_path / "stays"), "json": "1"})
        headers = {"Content-Type": "application/json", "Carpool-Timeout-Ms": "200"}
        connection.request("PUT", "/own/stuck", body, headers)
        assert connection.getresponse().status == 504
    door = connect(server)
    assert door.submit_job("own", "next", {"path": "", "json": "1"}).status == "OK"
    assert door.look_at_job("own", "stuck").status == "NOT_FOUND"


def test_a_plug_in_sees_its_deadline_pass(config_for, start_server, connect, tmp_path):
    door = connect(start_server(config_for(UNRULY) + "    timeout: 200ms\n"))
    noticed = tmp_path / "noticed"
    assert statuses(door.query("own", [str(noticed)])) == ["TIMEOUT"]
    wait_until(noticed.exists, "the plug-in to notice")


def test_shutdown_waits_for_a_plug_in_that_its_callers_have_left(
    config_for, start_server, connect, tmp_path
):
    deaf = PATIENT.replace(" && !batch->is_cancelled(batch, i)", "")
    server, path = start_server(config_for(deaf)), tmp_path / "running"
    door = connect(server)
    assert statuses(door.query("own", [(str(path), "1")], 1)) == ["TIMEOUT"]
    wait_until(path.exists, "it to run")
    door.close()
    server.process.send_signal(signal.SIGTERM)
    with pytest.raises(subprocess.TimeoutExpired):
        server.process.wait(0.5)
    path.unlink()
    server.wait_for_exit()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("{CARPOOL_PLUGIN_VERSION,", "{99,"), "version 99"),
        (("carpool_plugin carpool_plugin", "carpool_plugin other"), "does not export"),
        (("out, 1, run}", "out, 1, 0}"), "no `run`"),
        (("in, 1,", "in, 0,"), "from 1 to 256 inputs"),
        (("in, 1,", "in, 2,"), "`what` twice"),
        (('"number", CARPOOL_DECIMAL', '"number", 77'), "output 1 needs a type"),
    ],
)
def test_a_mismatched_plug_in_stops_start_up(config_for, db, change, words):
    error = startup_error(config_for(UNRULY.replace(*change)), db.conninfo)
    assert ":3: pipeline own" in error
    assert words in error


def test_a_missing_plug_in_stops_start_up(db):
    error = startup_error("pipelines:\n  own: {plugin: absent.so}\n", db.conninfo)
    assert "absent.so" in error
    assert "No such file" in error
