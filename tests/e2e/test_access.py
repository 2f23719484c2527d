"""Tokens and rights, for every kind of call through every door."""

import json
import os
import re
import subprocess

import pytest
from doors import CallError, Write, statuses
from harness.server import Server, run_to_exit, startup_error
from harness.support import binary, wait_until

SCHEMA = """
    CREATE TABLE notes (id bigint PRIMARY KEY, body text);
    CREATE TABLE salaries (id bigint PRIMARY KEY);
    CREATE TABLE tasks (id bigint);
"""
PLAIN = "pipelines:\n  notes: {table: notes}\n"
PIPELINES = """
pipelines:
  notes: {table: notes, cache: {invalidate: ttl}}
  salaries: {table: salaries}
  tasks:
    params: {id: bigint}
    command: INSERT INTO tasks SELECT id FROM batch
    jobs: {}
"""
RIGHTS = {
    "admin": "read: '*', write: '*'",
    "reader": "read: [notes, tasks]",
    "writer": "write: [notes, tasks]",
    "stranger": "read: [salaries]",
}


def token_of(name):
    return f"token-of-{name}"


def access(folder, rights):
    entry = "  - {{name: {0}, token_file: '{1}/{0}', {2}}}\n"
    return "access:\n" + "".join(entry.format(name, folder, rights[name]) for name in rights)


def write_tokens(folder, names):
    for name in names:
        (folder / name).write_text(token_of(name) + "\n")


@pytest.fixture(scope="module")
def server(db, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    write_tokens(folder, RIGHTS)
    with Server(access(folder, RIGHTS) + PIPELINES, db.conninfo, ["--log-level=debug"]) as server:
        yield server
        assert "token-of" not in server.log


@pytest.fixture
def enter(server, connect, door_name):
    """enter(name, door) is a caller with that name's token; by default, at each door in turn."""
    return lambda name, door=door_name: connect(server, door, token=name and token_of(name))


def calls(key):
    """Each kind of call, with who may make it besides `admin`."""
    row, job = {"id": key}, str(key)
    return {
        "query": ({"reader"}, lambda door: door.query("notes", [key])),
        "update": ({"writer"}, lambda door: door.put("notes", row)),
        "update, returning": (set(), lambda door: door.put("notes", row, returning=True)),
        "update, by a producer": (
            {"writer"},
            lambda door: door.update("notes", [Write(row, sequence=key)], producer=job),
        ),
        "describe": ({"reader", "writer"}, lambda door: door.describe("notes")),
        "set_max_delay": ({"writer"}, lambda door: door.set_max_delay("notes", 7)),
        "reserve": ({"writer"}, lambda door: door.reserve(job, 1)),
        "evict": ({"writer"}, lambda door: door.evict("notes", [key])),
        "evict all": ({"writer"}, lambda door: door.evict("notes")),
        "submit": ({"writer"}, lambda door: door.submit_job("tasks", job, row)),
        "look": ({"reader", "writer"}, lambda door: door.look_at_job("tasks", job)),
        "watch": ({"reader", "writer"}, lambda door: door.watch_job("tasks", job, 5)),
        "cancel": ({"writer"}, lambda door: door.cancel_job("tasks", job)),
    }


def failure_of(call, door):
    """The status of a call that fails as a whole, or None."""
    try:
        call(door)
    except CallError as error:
        assert "token-of" not in error.message
        return error.status
    return None


@pytest.mark.parametrize("caller", [None, "nobody", "stranger"])
def test_without_a_token_or_a_right_every_call_is_denied_and_does_nothing(
    db, enter, new_id, caller
):
    key, admin = new_id(), enter("admin", "unary")
    admin.put("notes", {"id": key, "body": "cached"})
    admin.get("notes", key)
    admin.reserve("the schema is made at first need", 1)
    admin.set_max_delay("notes", 0)
    before = admin.describe("notes")
    stored = f"SELECT xmin::text FROM notes WHERE id = {key}"
    stored_before = db.sql(stored)

    door = enter(caller)
    failures = {kind: failure_of(call, door) for kind, (_, call) in calls(key).items()}

    assert failures == dict.fromkeys(failures, "DENIED")
    assert admin.describe("notes") == before  # the delay, and the cache's hits and entries
    assert db.sql(stored) == stored_before
    assert db.sql("SELECT 1 FROM carpool.producers WHERE name = %s", str(key)) == []
    assert db.sql("SELECT 1 FROM carpool.jobs WHERE id = %s", str(key)) == []


@pytest.mark.parametrize("caller", ["reader", "writer", "admin"])
def test_a_right_allows_its_calls_and_no_others(enter, new_id, caller):
    door, kinds = enter(caller), calls(new_id())
    assert {kind: failure_of(call, door) for kind, (_, call) in kinds.items()} == {
        kind: None if caller in {*allowed, "admin"} else "DENIED"
        for kind, (allowed, _) in kinds.items()
    }


def test_a_refusal_does_not_tell_which_pipelines_exist(enter):
    door = enter("reader")
    for pipeline in "salaries", "absent":
        with pytest.raises(CallError, match=f"^DENIED: reader may not use {pipeline}$"):
            door.query(pipeline, [1])


@pytest.mark.parametrize("method", ["GET", "PUT", "PATCH", "DELETE"])
def test_a_refusal_does_not_tell_which_pipelines_run_jobs(enter, method):
    door = enter("stranger", "http")
    for pipeline in "tasks", "notes", "absent":
        response = door.request(method, f"/{pipeline}/1", None if method == "GET" else "{}")
        assert response.code == 403
        assert json.loads(response.body)["detail"] == f"stranger may not use {pipeline}"


@pytest.mark.parametrize(("method", "rest"), [("GET", "1?watch=x"), ("PATCH", "1"), ("PUT", "1")])
def test_a_malformed_request_does_not_tell_which_pipelines_run_jobs(enter, method, rest):
    door = enter("stranger", "http")
    for pipeline in "tasks", "notes", "absent":
        response = door.request(method, f"/{pipeline}/{rest}")
        assert response.code == 403
        assert json.loads(response.body)["detail"] == f"stranger may not use {pipeline}"


def test_a_producers_name_belongs_to_its_identity(enter, new_id):
    key = new_id()

    def send(door):
        return statuses(door.update("notes", [Write({"id": key}, sequence=1)], producer=str(key)))

    writer, admin = enter("writer"), enter("admin")
    assert [send(writer), send(admin)] == [["OK"], ["OK"]]
    assert [send(writer), send(admin)] == [["DUPLICATE"], ["DUPLICATE"]]


def test_a_ticket_belongs_to_its_identity(db, enter, new_id):
    key, other_key, writer, admin = new_id(), new_id(), enter("writer"), enter("admin")
    job = str(key)
    with db.holding("LOCK TABLE tasks"):
        assert writer.submit_job("tasks", job, {"id": key}).status == "OK"
        assert admin.look_at_job("tasks", job).status == "NOT_FOUND"
        assert admin.watch_job("tasks", job, 5).status == "NOT_FOUND"
        assert admin.cancel_job("tasks", job).status == "NOT_FOUND"
        assert admin.submit_job("tasks", job, {"id": other_key}).status == "OK"
    assert [door.watch_job("tasks", job, 20).state for door in (writer, admin)] == ["done", "done"]
    assert db.value("SELECT count(*) FROM tasks WHERE id IN (%s, %s)", key, other_key) == 2


def test_describe_shows_only_what_the_caller_may_use(enter):
    def seen_by(name):
        return sorted(pipeline["name"] for pipeline in enter(name).describe())

    assert seen_by("stranger") == ["salaries"]
    assert seen_by("writer") == ["notes", "tasks"]
    assert seen_by("admin") == ["notes", "salaries", "tasks"]
    for caller in None, "nobody":
        with pytest.raises(CallError, match="^DENIED"):
            seen_by(caller)


@pytest.mark.parametrize("path", ["/metrics", "/openapi.json", "/_/describe"])
def test_what_http_publishes_is_filtered(server, connect, path):
    def get(name):
        return connect(server, "http", token=name and token_of(name)).request("GET", path)

    def names_in(response):
        return set(re.findall("notes|salaries|tasks|token-of", response.body.decode()))

    assert names_in(get("stranger")) == {"salaries"}
    assert names_in(get("admin")) == {"notes", "salaries", "tasks"}
    for refused in get(None), get("nobody"):
        assert (refused.code, names_in(refused)) == (401, set())


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_the_probes_need_no_token(server, connect, path):
    assert connect(server, "http").request("GET", path).code == 200


def is_admitted(door):
    failure = failure_of(lambda door: door.query("notes", [1]), door)
    assert failure in (None, "DENIED")
    return failure is None


@pytest.fixture
def serve_readers(start_server, connect):
    """Serves identities whose tokens are in a folder, and gives a maker of callers."""

    def serve(folder, *names):
        server = start_server(access(folder, dict.fromkeys(names, "read: '*'")) + PLAIN)
        return server, lambda token, door="unary": connect(server, door, token=token)

    return serve


def test_a_token_file_reads_the_same_however_it_was_saved(tmp_path, serve_readers):
    forms = {"bare": "{}", "windows": "\ufeff{}\r\n", "spaced": "\n\n {}\t\n\n"}
    for name, form in forms.items():
        (tmp_path / name).write_bytes(form.format(token_of(name)).encode())
    _, caller = serve_readers(tmp_path, *forms)
    assert all(is_admitted(caller(token_of(name))) for name in forms)
    assert not is_admitted(caller(token_of("bare")[:-1]))
    assert not is_admitted(caller(token_of("bare") + "x"))


def test_rotation_reaches_connections_that_are_open(tmp_path, serve_readers):
    def publish(version, text):
        """As Kubernetes updates a mounted secret: a new folder, and one link swapped."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "app").write_text(text)
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").rename(tmp_path / "..data")

    publish("..1", "the-old-token")
    (tmp_path / "app").symlink_to("..data/app")
    _, caller = serve_readers(tmp_path, "app")
    old = [caller("the-old-token", door) for door in ("stream", "c_shm", "c_grpc", "http")]
    new = caller("the-new-token")
    assert all(map(is_admitted, old))
    assert not is_admitted(new)

    publish("..2", "the-old-token\nthe-new-token\n")
    wait_until(lambda: is_admitted(new), "the new token to count")
    assert all(map(is_admitted, old))

    (tmp_path / "app").write_text("the-new-token\n")
    wait_until(lambda: not is_admitted(old[0]), "the old token to end")
    assert not any(map(is_admitted, old))
    assert is_admitted(new)


def test_files_that_go_bad_revoke_and_never_open(tmp_path, serve_readers):
    names = "emptied", "removed", "shortened", "piped"
    write_tokens(tmp_path, names)
    server, caller = serve_readers(tmp_path, *names)
    doors = [caller(token_of(name)) for name in names]
    (tmp_path / "emptied").write_text("")
    (tmp_path / "removed").unlink()
    (tmp_path / "shortened").write_text("token")
    (tmp_path / "piped").unlink()
    os.mkfifo(tmp_path / "piped")
    wait_until(lambda: server.log.count("refusing") == len(names), "every token to be revoked")
    assert not any(map(is_admitted, [*doors, caller(None), caller("token")]))

    write_tokens(tmp_path, ["removed"])
    wait_until(lambda: is_admitted(doors[1]), "the token to count again")
    assert "token-of" not in server.log


def test_a_token_that_is_copied_stays_with_its_first_holder(tmp_path, start_server, connect):
    rights = {"stranger": RIGHTS["admin"], "reader": "read: [notes]"}
    write_tokens(tmp_path, rights)
    server = start_server(access(tmp_path, rights) + PLAIN)
    (tmp_path / "stranger").write_text(token_of("reader"))
    wait_until(lambda: "same token" in server.log, "the copy to be noticed")
    assert not is_admitted(connect(server, token=token_of("stranger")))
    with pytest.raises(CallError, match="reader may not write"):
        connect(server, token=token_of("reader")).put("notes", {"id": 1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "the token_file of `b` cannot be read: No such file"),
        (b"\xef\xbb\xbf\r\n", "the token_file of `b` is empty"),
        (b"hunter2", "too short"),
        (b"hunter2" * 200, "too long"),
        (b"hunter2" * 2000, "at most 4 KiB"),
        (b"Bearer hunter2", "without spaces"),
        ("hunter2hunter2".encode("utf-16"), "printable ASCII"),
        (b"hunter2-1\nhunter2-2\nhunter2-3", "more than two tokens"),
        (b"hunter2-2\nhunter2-a", "`b` has the same token as `a`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_token_file_stops_start_up(db, tmp_path, content, message):
    (tmp_path / "a").write_text("hunter2-a")
    if content is not None:
        (tmp_path / "b").write_bytes(content)
    config = access(tmp_path, {"b": "read: '*'", "a": "read: '*'"}) + PLAIN
    error = startup_error(config, db.conninfo, ["--check"])
    assert re.search(f"carpool.yaml:2: .*{message}", error)
    assert "hunter2" not in error


def test_a_token_written_in_place_of_its_file_is_not_repeated(db):
    config = "access: [{name: a, token_file: hunter2hunter2}]\n" + PLAIN
    assert "hunter2" not in startup_error(config, db.conninfo)


@pytest.mark.parametrize("mistaken", ["--ca-file", "--cert-file", "--key-file"])
def test_a_key_given_in_place_of_its_file_is_not_repeated(server, certificates, mistaken):
    key = certificates.client.key.read_text()
    files = {"--cert-file": certificates.client.cert, "--key-file": certificates.client.key}
    flags = [f"{flag}={value}" for flag, value in (files | {mistaken: key}).items()]
    command = [binary("carpool"), "--grpc", server.grpc, *flags, "describe"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert "paths of PEM files" in done.stderr
    assert key.splitlines()[1] not in done.stderr


def test_beyond_loopback_start_up_needs_protection(db, tmp_path, certificates):
    """Under --check, which never listens."""

    def check(config):
        return run_to_exit(config + PLAIN, db.conninfo, ["--check", "--http=0.0.0.0:0"])

    write_tokens(tmp_path, ["a"])
    tokens = access(tmp_path, {"a": "read: '*'"})
    tls = f"tls: {{cert: '{certificates.server.cert}', key: '{certificates.server.key}'}}\n"
    for config in "", tokens, tls:
        code, output = check(config)
        assert (code, "listens beyond loopback" in output) == (1, True)
    assert check(tokens + tls)[0] == 0
    assert check("listen: {trusted_network: true}\n")[0] == 0
