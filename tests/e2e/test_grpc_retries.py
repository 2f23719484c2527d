"""The service config that is shipped, in a real client whose connection drops as answers return."""

import json

import grpc
import pytest
from doors import Write
from doors.python_grpc import encode_fields, encode_key, encode_write, open_channel
from harness.relay import Relay
from harness.stubs import pb, pb_grpc
from harness.support import PATIENCE_S, ROOT

SERVICE_CONFIG = (ROOT / "deploy/grpc-service-config.json").read_text()
SCHEMA = "CREATE TABLE effects (id bigint); CREATE TABLE notes (id bigint PRIMARY KEY)"
CONFIG = """
pipelines:
  notes: {table: notes}
  effect: {params: {id: bigint}, key: none, command: INSERT INTO effects SELECT id FROM batch}
  job:
    params: {id: bigint}
    key: none
    command: INSERT INTO effects SELECT id FROM batch
    jobs: true
"""


class AnswerLosingRelay(Relay):
    """Unlike a trap, it is not misled by what HTTP/2 sends before the answer."""

    def __init__(self, target):
        self.losses = 0
        self.is_armed = False
        super().__init__(target)

    def _connect(self):
        return Upstream(self, super()._connect())


class Upstream:
    """The relay's socket to the server. It ends in place of the first call's trailers."""

    def __init__(self, relay, connection):
        self._relay, self._connection = relay, connection

    def recv(self, size):
        data = self._connection.recv(size)
        if self._relay.is_armed and b"grpc-status" in data:
            self._relay.is_armed = False
            self._relay.losses += 1
            return b""
        return data

    def __getattr__(self, name):
        return getattr(self._connection, name)


@pytest.fixture
def call_and_lose_answer(server, cleanup):
    """Makes one call on a new channel, and gives its future once that is done."""

    def call(method, request, service_config=SERVICE_CONFIG):
        relay = cleanup.enter_context(AnswerLosingRelay(server.grpc))
        relay.is_armed = True
        options = ("grpc.service_config", service_config)
        channel = cleanup.enter_context(open_channel(relay.address, None, options))
        future = getattr(pb_grpc.CarpoolStub(channel), method).future(request, timeout=PATIENCE_S)
        future.exception()
        assert relay.losses == 1
        return future

    return call


def effects(db, key):
    return db.value("SELECT count(*) FROM effects WHERE id = %s", key)


def write_of(key):
    return pb.UpdateRequest(pipeline="effect", writes=[encode_write(Write({"id": key}))])


def test_a_write_has_one_effect(call_and_lose_answer, db, new_id):
    key = new_id()
    call = call_and_lose_answer("Update", write_of(key))
    assert call.code() == grpc.StatusCode.UNAVAILABLE
    assert "carpool-status" not in dict(call.trailing_metadata())
    assert effects(db, key) == 1


def test_a_policy_for_the_whole_service_would_double_it(call_and_lose_answer, db, new_id):
    key, config = new_id(), json.loads(SERVICE_CONFIG)
    config["methodConfig"][0]["name"] = [{"service": "carpool.v1.Carpool"}]
    call_and_lose_answer("Update", write_of(key), json.dumps(config)).result()
    assert effects(db, key) == 2


def test_a_read_is_retried(call_and_lose_answer, db):
    db.sql("INSERT INTO notes VALUES (1)")
    call = call_and_lose_answer("Query", pb.QueryRequest(pipeline="notes", keys=[encode_key(1)]))
    assert [result.status for result in call.result().results] == [pb.Status.Value("OK")]


def test_a_job_is_submitted_again_and_runs_once(call_and_lose_answer, one_door, db, new_id):
    key = new_id()
    request = pb.SubmitJobRequest(pipeline="job", job="once", input=encode_fields({"id": key}))
    call_and_lose_answer("SubmitJob", request).result()
    one_door.watch_job("job", "once", PATIENCE_S)
    assert effects(db, key) == 1


def test_only_calls_that_must_not_be_repeated_have_no_policy():
    [entry] = json.loads(SERVICE_CONFIG)["methodConfig"]
    retried = {name["method"] for name in entry["name"]}
    methods = set(pb.DESCRIPTOR.services_by_name["Carpool"].methods_by_name)
    assert methods ^ retried == {"Update", "Stream", "SetMaxDelay", "TrackImport"}
