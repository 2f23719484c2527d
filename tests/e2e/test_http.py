"""What is particular to HTTP: routes, headers, JSON bodies and the guard against other sites."""

import re
import subprocess

import pytest
from doors.http import encode, quote
from harness.prices import PRICES_CONFIG, PRICES_SCHEMA
from harness.support import wait_until

SCHEMA = (
    PRICES_SCHEMA
    + """
CREATE TABLE notes (
    name text PRIMARY KEY, body text DEFAULT 'empty', stars integer, data json,
    "it's ""$R""\" bytea);
CREATE TABLE stock (shop text, item integer, count integer, PRIMARY KEY (shop, item));
"""
)
CONFIG = (
    PRICES_CONFIG
    + """
  notes: {table: notes}
  stock: {table: stock}
  shelves: {table: stock, read_only: true}
  items_of:
    params: {shop: text}
    query: SELECT b.n, s.item FROM batch b JOIN stock s USING (shop)
    many: true
"""
)
PREFER_ROW = {"Prefer": "return=representation"}


@pytest.fixture
def ask(server, connect):
    return connect(server, "http").request


@pytest.fixture
def name(new_id):
    return f"note-{new_id()}"


def outcome(response):
    return response.code, response.headers["Carpool-Status"]


def curl(server, line, stdin=None):
    """Runs a command line as the manual has it, but for the port. Gives its output and code."""
    port = server.http.rpartition(":")[2]
    command = line.replace("5080", port) + " -sS --noproxy '*' -w '|%{http_code}'"
    done = subprocess.run(["sh", "-c", command], input=stdin, capture_output=True, check=True)
    output, _, code = done.stdout.decode().rpartition("|")
    return output, int(code)


def test_the_curl_lines_work_as_typed(server):
    post = "curl -X POST localhost:5080/prices%s -H 'Content-Type: application/json' -d '%s'"
    assert curl(server, post % ("", '{"productId":101,"version":3,"price":17.90}')) == ("", 204)
    assert curl(server, "curl localhost:5080/prices/101") == ("17.90", 200)
    assert curl(server, "curl -i localhost:5080/prices/102")[1] == 404
    answer = curl(server, post % ("/query", "[101,102,101,999]"))
    assert answer == ("[17.90,null,17.90,null]", 200)
    assert curl(server, post % ("", '{"productId":0,"version":3,"price":1}'))[1] == 400
    assert curl(server, post % ("", '{"productId":101,"version":4,"price":-1}'))[1] == 400


@pytest.mark.parametrize(
    "options", ["", "-H 'Expect: 100-continue'", "-H 'Transfer-Encoding: chunked'", "--http1.0"]
)
def test_curl_needs_no_content_type_and_any_framing_works(server, ask, name, options):
    body = "é&+%41 " * 30_000
    line = f"curl localhost:5080/notes --data-binary @- {options}"
    assert curl(server, line, encode({"name": name, "body": body}).encode()) == ("", 204)
    assert ask("GET", f"/notes/{name}").json()["body"] == body


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("http://localhost:1/items_of/nobody", 200),
        ("HTTPS://[::1]", 200),
        ("http://example.com/items_of/nobody", 403),
    ],
)
def test_a_whole_url_may_be_the_target_and_its_host_counts(server, target, code):
    assert curl(server, f"curl localhost:5080 --request-target '{target}'")[1] == code


def test_chunks_may_split_a_character(ask, name):
    chunks = (bytes([byte]) for byte in '{"body":"🚗"}'.encode())
    assert ask("PUT", f"/notes/{name}", chunks, PREFER_ROW).json()["body"] == "🚗"


def test_each_method_is_its_operation(ask, name):
    path = f"/notes/{name}"
    assert outcome(ask("PATCH", path, '{"stars":1}')) == (404, "NOT_FOUND")
    assert outcome(ask("PUT", path, '{"body":"first"}')) == (204, "OK")
    row = ask("PATCH", path, '{"stars":2}', PREFER_ROW).json()
    assert (row["name"], row["body"], row["stars"]) == (name, "first", 2)
    row = ask("PUT", path, '{"stars":3}', PREFER_ROW).json()
    assert (row["body"], row["stars"]) == ("empty", 3)
    taken = ask("POST", "/notes?op=insert", encode({"name": name}))
    assert outcome(taken) == (409, "ALREADY_EXISTS")
    assert outcome(ask("DELETE", path)) == (204, "OK")
    assert outcome(ask("DELETE", path)) == outcome(ask("GET", path)) == (404, "NOT_FOUND")


def test_a_key_in_the_body_must_agree_with_the_path(ask, name):
    assert ask("PUT", f"/notes/{name}", encode({"name": name})).code == 204
    assert ask("PUT", f"/notes/{name}", '{"name":"other"}').problem["field"] == "name"


def test_versions_show_as_stale_and_conflict(ask, new_id):
    path = f"/prices/{new_id()}"
    assert outcome(ask("PUT", path, '{"version":3,"price":1}')) == (204, "OK")
    assert outcome(ask("PUT", path, '{"version":2,"price":2}', PREFER_ROW)) == (204, "STALE")
    newer = '{"version":4,"price":"4.5"}'
    assert outcome(ask("PATCH", path, newer, {"If-Match": '"2"'})) == (412, "CONFLICT")
    assert ask("PATCH", path, newer, {"If-Match": '"3"'} | PREFER_ROW).body == b"4.50"
    assert outcome(ask("DELETE", path, None, {"If-Match": '"3"'})) == (412, "CONFLICT")
    assert outcome(ask("DELETE", path, None, {"If-Match": '"4"'})) == (204, "OK")


@pytest.mark.parametrize(
    ("prefer", "code"),
    [("respond-async, Return=Representation; x", 200), ("return=minimal", 204), (",;", 204)],
)
def test_prefer_is_a_list(ask, name, prefer, code):
    assert ask("PUT", f"/notes/{name}", "{}", {"Prefer": prefer}).code == code


def test_a_list_of_writes_has_a_result_for_each(ask, new_id):
    row = {"productId": new_id(), "version": 1, "price": 2}
    first, second = ask("POST", "/prices", encode([row, row | {"price": -1}]), PREFER_ROW).json()
    assert first == {"status": "OK", "row": 2}
    assert (second["status"], second["field"]) == ("INVALID", "price")


@pytest.mark.parametrize(
    "key",
    ["a/b", "/", "a+b c", "%2F", "query", "", "?#&", "é🚗", '"\r\nX: y', "k" * 2000],
    ids=range(10),
)
def test_any_text_is_a_key(ask, db, key):
    path = f"/notes/{quote(key)}"
    assert ask("PUT", path, '{"stars":5}').code == 204
    assert db.value("SELECT stars FROM notes WHERE name = %s", key) == 5
    assert ask("GET", path).json()["name"] == key
    assert ask("GET", path.replace("%2B", "+")).json()["name"] == key


def test_a_nul_does_not_end_a_key(ask, name):
    ask("PUT", f"/notes/{name}", "{}")
    assert outcome(ask("GET", f"/notes/{name}%00x")) == (400, "INVALID")


def test_composite_keys(ask):
    assert ask("PUT", "/stock/a%2Fb/7", '{"count":3}').code == 204
    row = {"shop": "a/b", "item": 7, "count": 3}
    assert ask("GET", "/stock/a%2Fb/7").json() == row
    keys = '[["a/b",7],["a",7],{"item":7,"shop":"a/b"}]'
    assert ask("POST", "/stock/query", keys).json() == [row, None, row]
    assert ask("GET", "/items_of/a%2Fb").json() == [{"item": 7}]
    assert ask("GET", "/items_of/nobody").json() == []


@pytest.mark.parametrize(
    ("pipeline", "keys"),
    [("prices", [1, "x", 2]), ("stock", [["a", 1], ["a", "x"]]), ("prices", [1, {"id": 1}])],
)
def test_a_failed_key_fails_the_query_and_is_named(ask, pipeline, keys):
    problem = ask("POST", f"/{pipeline}/query", encode(keys)).problem
    assert (problem["status"], problem["index"], problem["key"]) == (400, 1, keys[1])


def test_json_is_stored_as_it_was_written(ask, db, name):
    document = '{"b": [1.10, 1e400],\r\n "a": "\\u00e9", "a": 123456789012345678901234567890}'
    saved = f'\ufeff\r\n{{"data": {document}}}\r\n\r\n'
    assert ask("PUT", f"/notes/{name}", saved).code == 204
    assert db.value("SELECT data::text FROM notes WHERE name = %s", name) == document
    assert document.replace("\r\n ", "").encode() in ask("GET", f"/notes/{name}").body


def test_head_has_the_length_but_no_body(ask, name):
    ask("PUT", f"/notes/{name}", "{}")
    head, get = ask("HEAD", f"/notes/{name}"), ask("GET", f"/notes/{name}")
    assert (head.code, head.body) == (200, b"")
    assert int(head.headers["Content-Length"]) == len(get.body)


REFUSALS = {
    "no body": ("POST /notes", None, {}, 400, "empty"),
    "cut short": ("POST /notes", '{"name":"x",', {}, 400, "line 1, column 13"),
    "form data": ("POST /notes", "name=x", {}, 400, "broken JSON"),
    "two documents": ("POST /notes", '{"name":"x"}\n{"name":"y"}', {}, 400, "line 2"),
    "overlong UTF-8": ("POST /notes", b'{"name":"\xc0\xaf"}', {}, 400, "UTF-8"),
    "lone surrogate": ("POST /notes", '{"name":"\\ud800"}', {}, 400, "surrogate"),
    "repeated field": ("POST /notes", '{"name":"x","stars":1,"stars":2}', {}, 400, "stars"),
    "unknown field": ("POST /notes", '{"name":"x","co\\"l\\r\\n":1}', {}, 400, 'co"l'),
    "deep nesting": ("PUT /notes/x", '{"data":' + "[" * 100_000, {}, 413, "128"),
    "list under a key": ("PUT /notes/x", "[{}]", {}, 400, "object"),
    "key outside a list": ("POST /notes/query", '"x"', {}, 400, "array of keys"),
    "bad percent sign": ("GET /notes/100%", None, {}, 400, "%25"),
    "key is not UTF-8": ("GET /notes/%FF", None, {}, 400, "UTF-8"),
    "too few key parts": ("GET /stock/a", None, {}, 400, "item"),
    "unknown op": ("POST /notes?op=upsart", '{"name":"x"}', {}, 400, "upsert_replace"),
    "misspelt op": ("POST /notes?opp=delete", '{"name":"x"}', {}, 400, "opp"),
    "op twice": ("POST /notes?op=merge&op=upsert", '{"name":"x"}', {}, 400, "repeated"),
    "op with PUT": ("PUT /notes/x?op=insert", "{}", {}, 400, "POST"),
    "weak version": ("PUT /notes/x", "{}", {"If-Match": 'W/"1"'}, 400, "If-Match"),
    "any version": ("PUT /notes/x", "{}", {"If-Match": "*"}, 400, "If-Match"),
    "version for a list": ("POST /prices", "[{}]", {"If-Match": '"1"'}, 400, "list"),
    "two versions": ("PUT /notes/x", "{}", {"If-Match": "1", "if-match": "2"}, 400, "repeated"),
    "If-None-Match": ("PUT /notes/x", "{}", {"If-None-Match": "*"}, 400, "insert"),
    "timeout with a unit": ("GET /notes/x", None, {"Carpool-Timeout-Ms": "1s"}, 400, "Timeout"),
    "compressed": ("PUT /notes/x", "{}", {"Content-Encoding": "gzip"}, 415, "uncompressed"),
    "odd framing": ("PUT /notes/x", "{}", {"Transfer-Encoding": "gzip"}, 400, "chunked"),
    "read-only": ("DELETE /shelves/a/1", None, {}, 403, "shelves"),
    "unknown pipeline": ("GET /nope/1", None, {}, 404, "nope"),
    "unknown page": ("GET /favicon.ico", None, {}, 404, "favicon"),
    "pipeline is not UTF-8": ("GET /%FF%22/1", None, {}, 404, "pipeline"),
    "unknown built-in": ("GET /_/nope", None, {}, 404, "/openapi.json"),
    "no pipeline": ("GET //1", None, {}, 404, "/openapi.json"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_refusal_names_its_cause_and_writes_nothing(ask, case):
    line, body, headers, code, cause = REFUSALS[case]
    problem = ask(*line.split(), body, headers).problem
    assert problem["status"] == code
    assert cause in problem["detail"] + problem.get("field", "")
    assert ask("GET", "/notes/x").code == 404


@pytest.mark.parametrize(
    ("line", "allow"),
    [
        ("GET /notes", "POST"),
        ("POST /notes/x", "GET, HEAD, PUT, PATCH, DELETE"),
        ("OPTIONS /notes/query", "GET, HEAD, POST, PUT, PATCH, DELETE"),
        ("POST /metrics", "GET, HEAD"),
        ("GET /_/delay/notes", "PUT"),
    ],
)
def test_a_wrong_method_is_told_the_right_ones(ask, line, allow):
    response = ask(*line.split())
    assert (response.problem["status"], response.headers["Allow"]) == (405, allow)


@pytest.mark.parametrize(
    ("headers", "is_served"),
    [
        ({"Host": "LOCALHOST:8080"}, True),
        ({"Host": "[::1]:8080"}, True),
        ({"Host": "[::1]"}, True),
        ({"Host": "[::1].example.com"}, False),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, True),
        ({"Sec-Fetch-Site": "none"}, True),
        ({"Sec-Fetch-Site": "same-origin"}, True),
        ({"Host": "shop.example"}, False),
        ({"Host": "localhost.example"}, False),
        ({"Host": "127.0.0.1.example"}, False),
        ({"Host": "shop.example", "Origin": "http://shop.example"}, False),
        ({"Origin": "https://shop.example"}, False),
        ({"Origin": "null"}, False),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
    ],
    ids=repr,
)
def test_other_sites_can_neither_read_nor_write(ask, name, headers, is_served):
    assert ask("POST", "/notes", encode({"name": name}), headers).code == (
        204 if is_served else 403
    )
    assert ask("GET", f"/notes/{name}", None, headers).code == (200 if is_served else 403)
    assert ask("GET", f"/notes/{name}").code == (200 if is_served else 404)


def test_a_link_from_another_site_may_open_the_page_but_no_site_may_frame_it(ask):
    page = ask("GET", "/", None, {"Sec-Fetch-Site": "cross-site"})
    assert (page.code, page.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("path", ["/_/page/", "/_/page/tsconfig.json", "/_/page/a/main.js"])
def test_only_the_files_of_the_page_are_served(ask, path):
    assert ask("GET", path).problem["code"] == "NOT_FOUND"


def test_only_readiness_follows_the_database(postgres, start_server, connect):
    ask = connect(start_server(CONFIG), "http").request
    assert ask("GET", "/readyz").code == 200
    with postgres.down():
        wait_until(lambda: ask("GET", "/readyz").code == 503, "readiness to fail")
        response = ask("GET", "/notes/x")
        assert (*outcome(response), response.headers["Retry-After"]) == (503, "UNAVAILABLE", "1")
        assert ask("GET", "/healthz").code == 200
    wait_until(lambda: ask("GET", "/readyz").code == 200, "readiness to return")


def test_openapi_lists_what_each_pipeline_can_do(ask):
    paths = ask("GET", "/openapi.json").json()["paths"]
    methods = {path: set(item) - {"parameters"} for path, item in paths.items()}
    assert methods["/stock/{shop}/{item}"] == {"get", "put", "patch", "delete"}
    assert methods["/shelves/{shop}/{item}"] == methods["/items_of/{shop}"] == {"get"}
    assert methods["/stock"] == methods["/shelves/query"] == {"post"}
    assert "/shelves" not in paths
    for path, item in paths.items():
        for method in methods[path]:
            declared = item.get("parameters", []) + item[method].get("parameters", [])
            in_path = [each["name"] for each in declared if each.get("in") == "path"]
            assert in_path == re.findall(r"{(\w+)}", path)


def test_openapi_has_the_types_and_rules_and_no_broken_reference(ask):
    response = ask("GET", "/openapi.json")
    document = response.json()

    def schema(part):
        return part["content"]["application/json"]["schema"]

    price = document["paths"]["/prices/{productId}"]
    assert schema(price["get"]["responses"]["200"])["type"] == ["number", "null"]
    assert schema(price["put"]["requestBody"])["properties"]["productId"]["minimum"] == 1
    note = schema(document["paths"]["/notes/{name}"]["get"]["responses"]["200"])
    assert note["properties"]['it\'s "$R"']["contentEncoding"] == "base64"
    references = re.findall(r'"\$ref":"#/components/(\w+)/(\w+)"', response.body.decode())
    assert references
    assert all(name in document["components"][kind] for kind, name in references)
