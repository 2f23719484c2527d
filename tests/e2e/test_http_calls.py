"""How HTTP spells tokens, producers, the cache's calls and jobs."""

import re

import pytest
from harness.server import Server

SCHEMA = "CREATE TABLE notes (name text PRIMARY KEY, stars integer);"
CONFIG = """
access:
  - {name: owner, token_file: %(folder)s/owner, read: ["*"], write: ["*"]}
  - {name: guest, token_file: %(folder)s/guest, read: [notes]}
pipelines:
  notes: {table: notes, returns: stars}
  cached: {table: notes, returns: stars, cache: {invalidate: ttl}}
  double:
    params: {amount: numeric}
    query: SELECT n, amount * 2 AS twice FROM batch
    jobs: {max_running: 1}
"""
TOKENS = {"owner": "the-token-of-the-owner", "guest": "the-token-of-the-guest"}
HIGHEST_SEQUENCE = 2**63 - 3


@pytest.fixture(scope="module")
def server(db, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    for identity, token in TOKENS.items():
        (folder / identity).write_text(token)
    with Server(CONFIG % {"folder": folder}, db.conninfo) as server:
        yield server


@pytest.fixture
def ask(server, connect):
    return connect(server, "http", token=TOKENS["owner"]).request


@pytest.fixture
def name(new_id):
    return f"name-{new_id()}"


def numbered(producer, sequence):
    return {"Carpool-Producer": producer, "Carpool-Sequence": str(sequence)}


@pytest.mark.parametrize("sent", [None, "Bearer", "Bearer wrong", f"Basic {TOKENS['owner']}"])
def test_without_a_known_token_all_but_the_probes_and_the_page_ask_for_one(server, connect, sent):
    ask = connect(server, "http").request
    headers = {"Authorization": sent} if sent else {}
    for path in ("/notes/a", "/nowhere/a", "/double/a", "/_/describe", "/openapi.json", "/metrics"):
        refusal = ask("GET", path, None, headers)
        assert (refusal.code, refusal.problem["code"]) == (401, "DENIED")
        assert refusal.headers["WWW-Authenticate"].startswith("Bearer ")
    for path in ("/healthz", "/readyz", "/", "/_/page/main.js"):
        assert ask("GET", path, None, headers).code == 200


def test_each_request_has_the_rights_and_the_view_of_its_own_token(ask):
    guest = {"Authorization": f"bearer  {TOKENS['guest']} "}
    refusal = ask("PUT", "/notes/a", "{}", guest)
    assert (refusal.code, refusal.headers["WWW-Authenticate"]) == (403, None)
    for path in ("/_/describe", "/openapi.json", "/metrics"):
        shown = ask("GET", path, None, guest).body.decode()
        assert set(re.findall(r'"/?(notes|cached|double)["/]', shown)) == {"notes"}
        assert "cached" in ask("GET", path).body.decode()


def test_a_list_counts_up_from_its_sequence_number(ask, name):
    assert ask("PUT", f"/notes/{name}", '{"stars":1}', numbered(name, 11)).code == 204
    body = "[" + ",".join(f'{{"name":"{name}-{i}"}}' for i in range(3)) + "]"
    results = ask("POST", "/notes", body, numbered(name, 10)).json()
    assert [result["status"] for result in results] == ["OK", "DUPLICATE", "OK"]
    again = ask("DELETE", f"/notes/{name}", None, numbered(name, 12))
    assert (again.code, again.headers["Carpool-Status"]) == (204, "DUPLICATE")
    assert ask("GET", f"/notes/{name}").json() == 1


def test_a_list_does_not_count_past_the_highest_number(ask, name):
    body = "[" + ",".join([f'{{"name":"{name}"}}'] * 5) + "]"
    results = ask("POST", "/notes", body, numbered(name, HIGHEST_SEQUENCE)).json()
    assert [result["status"] for result in results] == ["OK"] + ["INVALID"] * 4


@pytest.mark.parametrize(
    "headers",
    [
        {"Carpool-Producer": "feed"},
        {"Carpool-Producer": ""},
        {"Carpool-Sequence": "1"},
        numbered("", 1),
        *(numbered("feed", bad) for bad in ("", -1, "1.5", "1, 2", HIGHEST_SEQUENCE + 1, 2**64)),
    ],
)
def test_a_write_that_is_marked_badly_does_not_run(ask, name, headers):
    assert "Carpool-Sequence" in ask("PUT", f"/notes/{name}", "{}", headers).problem["detail"]
    assert ask("GET", f"/notes/{name}").code == 404


def test_reservations_do_not_overlap_and_need_a_producer(ask, name):
    producer = {"Carpool-Producer": name}
    first, second = (ask("POST", "/_/reserve", '{"count":10}', producer).json() for _ in range(2))
    assert second["first"] >= first["first"] + 10
    assert ask("POST", "/_/reserve", '{"count":0}', producer).problem["field"] == "count"
    assert "Carpool-Producer" in ask("POST", "/_/reserve", '{"count":1}').problem["detail"]
    assert ask("GET", "/_/reserve").headers["Allow"] == "POST"


@pytest.mark.parametrize("directives", ["no-cache", "No-Cache", "no-store, no-cache", "max-age=0"])
def test_cache_control_bypasses_the_cache(ask, db, name, directives):
    ask("PUT", f"/cached/{name}", '{"stars":1}')
    assert ask("GET", f"/cached/{name}").json() == 1
    db.sql(f"UPDATE notes SET stars = 2 WHERE name = '{name}'")
    assert ask("GET", f"/cached/{name}", None, {"Cache-Control": "no-transform"}).json() == 1
    assert ask("GET", f"/cached/{name}", None, {"Cache-Control": directives}).json() == 2


@pytest.mark.parametrize("keys", ['["evict"]', "[]"])
def test_evict_is_a_call_under_post_and_otherwise_a_key(ask, db, keys):
    ask("PUT", "/cached/evict", '{"stars":1}')
    assert ask("GET", "/cached/evict").json() == 1
    db.sql("UPDATE notes SET stars = 2 WHERE name = 'evict'")
    assert ask("POST", "/cached/evict", '["another"]').code == 204
    assert ask("GET", "/cached/evict").json() == 1
    assert ask("POST", "/cached/evict", keys).code == 204
    assert ask("GET", "/cached/evict").json() == 2


def test_an_eviction_names_its_bad_key(ask):
    problem = ask("POST", "/cached/evict", '["a", ["b", "c"]]').problem
    assert (problem["code"], problem["index"], problem["key"]) == ("INVALID", 1, ["b", "c"])


@pytest.mark.parametrize("job", ["plain", "query", "a%2Fb%20%C3%A9"])
def test_a_job_is_submitted_watched_and_looked_at_under_its_id(ask, job):
    submitted = ask("PUT", f"/double/{job}", '{"amount":1.10}')
    assert (submitted.code, list(submitted.json())) == (
        202,
        ["state", "position", "result", "error"],
    )
    done = b'{"state":"done","position":null,"result":{"twice":2.20},"error":null}'
    assert ask("GET", f"/double/{job}?watch").body == done
    assert ask("GET", f"/double/{job}").body == done
    assert ask("DELETE", f"/double/{job}").body == done
    assert ask("PUT", f"/double/{job}", '{"amount":3}').code == 409


@pytest.mark.parametrize(
    ("method", "path", "body", "code"),
    [
        ("GET", "/double/unknown", None, 404),
        ("GET", "/double/unknown?watch=true", None, 404),
        ("DELETE", "/double/unknown", None, 404),
        ("GET", "/double/unknown?watch=no", None, 400),
        ("PUT", "/double/", '{"amount":1}', 400),
        ("PUT", "/double/" + "x" * 201, '{"amount":1}', 400),
        ("PUT", "/double/a/b", '{"amount":1}', 400),
        ("PUT", "/double/list", '[{"amount":1}]', 400),
        ("POST", "/double", '{"amount":1}', 400),
        ("PATCH", "/double/a", "{}", 405),
        ("PUT", "/notes/a?watch", "{}", 400),
    ],
)
def test_a_wrong_job_call_is_refused(ask, method, path, body, code):
    assert ask(method, path, body).problem["status"] == code


def test_openapi_has_the_calls_of_caches_and_jobs_where_they_apply(ask):
    paths = ask("GET", "/openapi.json").json()["paths"]
    assert [path for path in paths if path.endswith("/evict")] == ["/cached/evict"]
    assert [path for path in paths if path.startswith("/double")] == ["/double/{id}"]
    assert set(paths["/double/{id}"]) == {"parameters", "put", "get", "delete"}
    assert "post" in paths["/_/reserve"]
