"""The examples in other languages, built as their first lines say, and grpcurl."""

import json
import os
import re
import shutil
import subprocess
import textwrap

import pytest
from harness.server import Server
from harness.support import ROOT

SCHEMA = (ROOT / "deploy/examples/prices.sql").read_text()
TOKEN = "an-example-token-of-enough-length"
OUTPUT = [
    "older write: STALE",
    "read: 17.90",
    "stream 101: 17.90",
    "stream 999: NOT_FOUND",
    "write: OK",
]


@pytest.fixture(scope="module")
def server(db, tmp_path_factory):
    token_file = tmp_path_factory.mktemp("token") / "token"
    token_file.write_text(TOKEN)
    access = f"access: [{{name: example, token_file: {token_file}, read: ['*'], write: ['*']}}]\n"
    with Server((ROOT / "deploy/examples/prices.yaml").read_text() + access, db.conninfo) as server:
        yield server


@pytest.mark.parametrize("example", ["python/prices.py", "go/prices.go", "node/prices.mjs"])
def test_an_example_runs_as_its_comment_says(server, db, tmp_path, example):
    db.sql("DELETE FROM product_prices")
    source = ROOT / "client/examples" / example
    folder = tmp_path / "client/examples/copy"
    shutil.copytree(source.parent, folder, ignore=shutil.ignore_patterns("node_modules"))
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    comment = re.sub(r"(?m)^//", "", source.read_text()).replace("\\\\", "\\")
    script = textwrap.dedent(comment.split("\n\n")[1]).replace("[HOST:PORT]", server.grpc)
    script = script.replace("python3", "/usr/bin/python3")
    quiet = {"npm_config_loglevel": "error", "npm_config_audit": "false"}
    env = os.environ | quiet | {"CARPOOL_TOKEN": TOKEN, "no_grpc_proxy": "127.0.0.1"}
    output = subprocess.check_output(["bash", "-ec", script], cwd=folder, env=env, timeout=300)
    assert sorted(line for line in output.decode().splitlines() if ": " in line) == OUTPUT


@pytest.fixture
def grpcurl(server):
    path = shutil.which("grpcurl", path=f"{os.environ['PATH']}:{ROOT}/build-tools/bin")
    if path is None and "CI" not in os.environ:
        pytest.skip("grpcurl is not installed")

    def run(what, *flags):
        command = [path, "-plaintext", *flags, server.grpc, what]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return run


def test_grpcurl_works_through_reflection(grpcurl, db):
    db.sql("INSERT INTO product_prices VALUES (7, 1, 2.50)")
    assert "carpool.v1.Carpool" in grpcurl("list").stdout.split()
    assert "SERVING" in grpcurl("grpc.health.v1.Health/Check").stdout.split('"')

    query = {"pipeline": "prices", "keys": [{"fields": [{"integer": 7}]}]}
    assert "Unauthenticated" in grpcurl("carpool.v1.Carpool/Query", "-d", json.dumps(query)).stderr
    token = ("-H", f"authorization: Bearer {TOKEN}")
    for method, request in ("Query", query), ("Stream", {"queries": [query]}):
        done = grpcurl(f"carpool.v1.Carpool/{method}", *token, "-d", json.dumps(request))
        assert '"decimal": "2.50"' in done.stdout, done.stderr
