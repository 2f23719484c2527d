"""The carpool command with caches, jobs, tokens and TLS."""

import json
import os
import subprocess

import pytest
from harness.cli import run
from harness.server import Server
from harness.support import PATIENCE_S, binary, wait_until

TOKEN = "s3cret-0123456789abcdef0123456789"
SCHEMA = """
CREATE TABLE notes (id bigint PRIMARY KEY, body text);
INSERT INTO notes VALUES (1, 'old'), (2, 'old');
CREATE TABLE gate ();
"""
CONFIG = """
pipelines:
  notes: {table: notes, returns: body, cache: {invalidate: ttl}}
  plain: {table: notes}
  divide:
    params: {by: integer}
    query: SELECT n, 12 / by + (SELECT count(*) FROM gate) AS share FROM batch
    jobs: {max_running: 1}
"""


@pytest.fixture
def carpool(server):
    return lambda *arguments, **options: run("--shm", server.shm, *arguments, **options)


def test_a_cached_row_stays_until_it_is_evicted_or_bypassed(carpool, db):
    assert carpool("get", "notes", 1, 2)[0].split() == ['"old"', '"old"']
    db.sql("UPDATE notes SET body = 'new'")
    assert carpool("evict", "notes", 1) == ("", "")
    assert carpool("get", "notes", 1, 2)[0].split() == ['"new"', '"old"']
    assert "cache memory, invalidate ttl, live" in carpool("describe", "notes")[0]
    assert "cache_hits 1," in carpool("describe", "notes")[0]
    db.sql("UPDATE notes SET body = 'newer'")
    assert carpool("get", "notes", 1, "--bypass-cache")[0] == '"newer"\n'
    carpool("evict", "notes")
    assert carpool("get", "notes", 2)[0] == '"newer"\n'


def test_evict_says_what_it_could_not_do(carpool):
    assert "x: INVALID" in carpool("evict", "notes", 1, "x", code=1)[1]
    assert "absent" in carpool("evict", "absent", code=1)[1]


def test_a_job_is_submitted_watched_and_cancelled(carpool, server, db):
    def job(*arguments, **options):
        return json.loads(carpool("job", arguments[0], "divide", *arguments[1:], **options)[0])

    assert "for jobs" in carpool("describe", "divide")[0]
    assert "capacity 100000," in carpool("describe", "divide")[0]
    with db.holding("LOCK gate"):
        job("submit", "first", '{"by": 1}')
        wait_until(lambda: job("look", "first")["state"] == "running", "the first to start")
        assert job("submit", "second", "-", stdin='{"by": 2}')["position"] == 0
        assert job("submit", "third", '{"by": 3}')["position"] == 1
        gave_up = carpool("job", "watch", "divide", "third", "--timeout", "500ms", code=1)[1]
        assert "still queued" in gave_up or "TIMEOUT" in gave_up
        command = [binary("carpool"), "--shm", server.shm, "job", "watch", "divide", "third"]
        watcher = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert watcher.stderr.readline() == b"carpool: queued, 1 ahead\n"
        assert job("cancel", "second")["state"] == "cancelled"
        assert watcher.stderr.readline() == b"carpool: queued, 0 ahead\n"
    ticket = json.loads(watcher.communicate(timeout=PATIENCE_S)[0])
    assert (watcher.returncode, ticket["state"], ticket["result"]) == (0, "done", {"share": 4})
    assert job("watch", "second", code=1)["state"] == "cancelled"
    assert "zero" in job("submit", "fourth", '{"by": 0}', "--watch", code=1)["error"]


@pytest.mark.parametrize(
    ("arguments", "code", "reason"),
    [
        (["job", "look", "divide", "nobody's"], 1, "NOT_FOUND"),
        (["job", "submit", "divide", "a", "{"], 1, "column"),
        (["job", "peek", "divide", "a"], 2, "submit|look|watch|cancel"),
        (["job", "look", "divide", "a", "{}"], 2, "only job submit"),
        (["bench", "notes", "--read", "--producer", "p"], 2, "--write"),
        (["put", "notes", "--producer", ""], 2, "1 to 160 bytes"),
        (["describe", "--tls"], 2, "TLS is for gRPC"),
    ],
)
def test_a_mistake_is_named(carpool, arguments, code, reason):
    assert reason in carpool(*arguments, code=code)[1]


@pytest.fixture(scope="module")
def guarded(db, certificates, tmp_path_factory):
    path = tmp_path_factory.mktemp("tokens") / "token"
    path.write_text(TOKEN)
    pair = certificates.server
    config = f"""
        pipelines: {{plain: {{table: notes}}}}
        tls: {{cert: {pair.cert}, key: {pair.key}, client_ca: {certificates.ca}}}
        access: [{{name: reader, token_file: {path}, read: ['*']}}]
    """
    with Server(config, db.conninfo) as server:
        yield server


@pytest.fixture(params=["shm", "grpc"])
def way_in(request, guarded, certificates):
    pair = certificates.client
    tls = ["--ca-file", certificates.ca, "--cert-file", pair.cert, "--key-file", pair.key]
    return ["--shm", guarded.shm] if request.param == "shm" else ["--grpc", guarded.grpc, *tls]


def test_a_token_comes_from_a_file_or_the_environment(way_in, tmp_path):
    path = tmp_path / "token"
    path.write_text(f"\ufeff{TOKEN}\r\n")
    wrong = os.environ | {"CARPOOL_TOKEN": "wrong"}
    assert "plain" in run(*way_in, "describe", "--token-file", path, env=wrong)[0]
    assert "plain" in run(*way_in, "describe", env=os.environ | {"CARPOOL_TOKEN": TOKEN})[0]
    assert "DENIED" in run(*way_in, "describe", env=wrong, code=1)[1]
    assert "DENIED" in run(*way_in, "describe", code=1)[1]
    denied = run(*way_in, "put", "plain", "{}", "--token-file", path, "--producer", "p", code=1)
    assert "DENIED" in denied[1]


def test_a_token_file_in_mid_rotation_gives_its_first_token(guarded, tmp_path):
    path = tmp_path / "token"
    path.write_text(f"\n{TOKEN} \r\nnot-yet-known-to-the-server\n")
    assert "plain" in run("--shm", guarded.shm, "describe", "--token-file", path)[0]


@pytest.mark.parametrize(
    "contents",
    [b"", b" \n\n", TOKEN.encode("utf-16"), b"t" * 100_000],
    ids=["empty", "blank", "UTF-16", "huge"],
)
def test_a_token_file_with_no_token_is_wrong_usage(guarded, tmp_path, contents):
    path = tmp_path / "token"
    path.write_bytes(contents)
    assert "--token-file" in run("--shm", guarded.shm, "describe", "--token-file", path, code=2)[1]


@pytest.mark.parametrize(
    ("arguments", "variable"),
    [
        (["--token", TOKEN], ""),
        ([f"--token={TOKEN}"], ""),
        (["--token-file", TOKEN], ""),
        ([], f"{TOKEN}\nx-other: header"),
    ],
)
def test_a_misplaced_token_is_not_repeated(guarded, arguments, variable):
    env = os.environ | {"CARPOOL_TOKEN": variable}
    errors = run("--shm", guarded.shm, "describe", *arguments, env=env, code=2)[1]
    assert "token" in errors
    assert TOKEN not in errors


def test_the_servers_name_is_verified(guarded, certificates):
    pair = certificates.client
    command = ["--grpc", guarded.grpc, "describe", "--cert-file", pair.cert, "--key-file", pair.key]
    env = os.environ | {"CARPOOL_TOKEN": TOKEN}
    trusting = [*command, "--ca-file", certificates.ca]
    run(*trusting, "--server-name", "localhost", env=env)
    assert "UNAVAILABLE" in run(*trusting, "--server-name", "other.invalid", env=env, code=1)[1]
    assert "UNAVAILABLE" in run(*command, "--ca-file", certificates.foreign_ca, env=env, code=1)[1]
