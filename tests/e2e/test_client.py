"""The C client against real servers: restarts, deadlines, threads, event loops and packaging."""

import contextlib
import re
import signal
import subprocess
from pathlib import Path

import pytest
from doors import CallError, Write, statuses
from doors.c_client import ClientDoor
from harness.prices import PRICES_CONFIG, PRICES_SCHEMA
from harness.support import PATIENCE_S, ROOT, binary, free_port

SCHEMA = PRICES_SCHEMA + "CREATE TABLE counters (id bigint PRIMARY KEY, value bigint);"
CONFIG = PRICES_CONFIG + "\n  counters: {table: counters}\n"


def run(*command, **options):
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=PATIENCE_S, check=True, **options
    ).stdout


@pytest.fixture(params=["shm", "grpc"])
def transport(request):
    return request.param


@pytest.fixture
def place(tmp_path_factory):
    """Addresses that one server after another can listen on."""
    return {"shm": str(tmp_path_factory.mktemp("s") / "s"), "grpc": f"127.0.0.1:{free_port()}"}


@pytest.fixture
def start(start_server, place):
    listen = f"listen: {{grpc: '{place['grpc']}', shm: '{place['shm']}', http: off}}\n"
    return lambda: start_server(CONFIG + listen)


@pytest.fixture
def client(cleanup, place, transport):
    """Patient enough for a restart on the slowest machine."""
    door = ClientDoor(f"--{transport}", place[transport], str(int(PATIENCE_S * 1000)))
    return cleanup.enter_context(contextlib.closing(door))


def failure(client, tag):
    with pytest.raises(CallError) as raised:
        client.receive(tag)
    return raised.value


def test_a_missing_server_is_named_and_found_once_it_starts(client, start, place, transport):
    error = failure(client, client.send_update("counters", [Write({"id": 1})]))
    assert error.status == "UNAVAILABLE"
    assert place[transport] in error.message
    start()
    assert client.get("counters", 1) is None


def test_a_crash_leaves_sent_writes_unknown_and_reads_are_resent(db, client, start, new_id):
    locked, later = new_id(), new_id()
    server = start()
    assert client.put("counters", {"id": locked, "value": 1}).status == "OK"
    with db.holding("LOCK counters"):
        write = client.send_update("counters", [Write({"id": new_id()})])
        read = client.send_query("counters", [locked])
        client.describe()  # answered only after the two before it were sent
        server.kill()
        assert failure(client, write).status == "UNKNOWN"
    waiting = client.send_update("counters", [Write({"id": later, "value": 2})])
    start()
    assert client.receive(read)[0].row == {"id": locked, "value": 1}
    assert statuses(client.receive(waiting)) == ["OK"]


def test_a_restart_under_load_keeps_order_and_applies_what_it_acknowledges(
    db, client, start, new_id
):
    key = new_id()
    server = start()
    client.describe()
    tags = []
    for version in range(1, 401):
        if version == 200:
            server.process.send_signal(signal.SIGTERM)
        write = Write({"productId": key, "version": version}, "upsert_replace")
        tags.append(client.send_update("prices", [write]))
    server.wait_for_exit()
    start()
    assert {client.receive(tag)[0].status for tag in tags} == {"OK"}
    assert db.value("SELECT version FROM product_prices WHERE product_id = %s", key) == 400


def test_deadlines_hold_when_the_server_is_frozen(client, start, new_id):
    server = start()
    client.describe()
    server.process.send_signal(signal.SIGSTOP)
    try:
        read = client.send_query("counters", [1], timeout_s=0.1)
        write = client.send_update("counters", [Write({"id": new_id()})], timeout_s=0.1)
        assert failure(client, read).status == "TIMEOUT"
        assert failure(client, write).status == "UNKNOWN"
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert client.get("counters", new_id()) is None


@pytest.mark.parametrize(("style", "callers", "rounds"), [("threads", 64, 20), ("epoll", 2000, 3)])
def test_a_crowd_gets_its_own_answers_and_shares_transactions(
    db, server, transport, style, callers, rounds
):
    db.sql("TRUNCATE counters")
    address = getattr(server, transport)
    run(binary("client_crowd"), f"--{transport}", address, style, "1", str(callers), str(rounds))
    [(rows, transactions)] = db.sql(
        "SELECT count(*), count(DISTINCT xmin::text) FROM counters WHERE value = %s", rounds
    )
    assert rows == callers
    assert transactions < callers


def test_the_example_writes_and_reads(server):
    assert sorted(run(binary("carpool-example"), server.shm).splitlines()) == [
        "101 costs 17.90",
        "101 costs 17.90",
        "102 is NOT_FOUND",
        "103 is NOT_FOUND",
    ]


def library(name):
    return Path(binary("carpool")).parent.parent / "lib" / f"lib{name}.so"


def test_the_shm_library_needs_only_libc():
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", library("carpool-shm")))
    assert {name for name in needed if not re.fullmatch("lib.*san|ld-.*", name)} == {"libc"}


@pytest.mark.parametrize("name", ["carpool", "carpool-shm"])
def test_a_library_exports_the_public_api_and_nothing_else(name):
    headers = (ROOT / "client/carpool.h").read_text() + (ROOT / "proto/carpool_types.h").read_text()
    declared = set(re.findall(r"^CARPOOL_API [^(]*?(\w+)\(", headers, re.MULTILINE))
    symbols = run("nm", "--dynamic", "--defined-only", library(name))
    assert set(re.findall(r" [^A] (\w+)", symbols)) == declared


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_the_header_is_clean(language, standard):
    flags = ["-pedantic", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Werror"]
    folders = [f"-I{ROOT / 'client'}", f"-I{ROOT / 'proto'}"]
    command = ["clang", "-x", language, f"-std={standard}", "-fsyntax-only", *flags, *folders, "-"]
    run(*command, input='#include "carpool.h"\n')
