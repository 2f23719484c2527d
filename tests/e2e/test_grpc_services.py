"""gRPC's standard services: health and reflection."""

import queue

import grpc
import pytest
from doors.python_grpc import open_channel
from google.protobuf import descriptor_pb2
from harness.stubs import generate, pb
from harness.support import PATIENCE_S, ROOT

health, health_grpc = generate(ROOT / "server/front/grpc/health.proto")
reflection, _ = generate(ROOT / "server/front/grpc/reflection.proto")

SCHEMA = "CREATE TABLE notes (id bigint PRIMARY KEY)"
CONFIG = "pipelines: {notes: {table: notes}}"
Code = grpc.StatusCode
Health = health.HealthCheckResponse


@pytest.fixture
def channel(one_door):
    return one_door.channel


def test_health_knows_its_services(channel):
    stub = health_grpc.HealthStub(channel)
    for service in ("", "carpool.v1.Carpool"):
        request = health.HealthCheckRequest(service=service)
        assert stub.Check(request, timeout=PATIENCE_S).status == Health.SERVING
    other = health.HealthCheckRequest(service="other")
    assert stub.Check.future(other, timeout=PATIENCE_S).code() == Code.NOT_FOUND
    assert next(stub.Watch(other, timeout=PATIENCE_S)).status == Health.SERVICE_UNKNOWN


def test_health_follows_the_database_and_the_shutdown(start_server, connect, postgres):
    server = start_server(CONFIG)
    with open_channel(server.grpc, None) as channel:
        watch = health_grpc.HealthStub(channel).Watch(health.HealthCheckRequest(), PATIENCE_S)
        assert next(watch).status == Health.SERVING
        with postgres.down():
            connect(server).query("notes", [1], timeout_s=0.2)
            assert next(watch).status == Health.NOT_SERVING
        assert next(watch).status == Health.SERVING
        server.stop()
        assert next(watch).status == Health.NOT_SERVING
        assert watch.code() == Code.UNAVAILABLE


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_hands_out_the_published_interface(channel, version):
    call = channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        reflection.ServerReflectionRequest.SerializeToString,
        reflection.ServerReflectionResponse.FromString,
    )
    questions = [
        {"list_services": ""},
        {"file_containing_symbol": "carpool.v1.Carpool.Query"},
        {"file_by_filename": "carpool.proto"},
        {"file_containing_symbol": "other.Service"},
        {"all_extension_numbers_of_type": "carpool.v1.Field"},
    ]
    requests = (reflection.ServerReflectionRequest(**question) for question in questions)
    listed, by_symbol, by_name, missing, extended = call(requests, timeout=PATIENCE_S)

    names = {service.name for service in listed.list_services_response.service}
    assert {"carpool.v1.Carpool", "grpc.health.v1.Health"} <= names
    assert by_symbol.file_descriptor_response == by_name.file_descriptor_response
    [file] = by_symbol.file_descriptor_response.file_descriptor_proto
    served = descriptor_pb2.FileDescriptorProto.FromString(file)
    published = descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    assert served.service == published.service
    assert [field.type for message in served.message_type for field in message.field] == [
        field.type for message in published.message_type for field in message.field
    ]
    assert missing.error_response.error_code == Code.NOT_FOUND.value[0]
    extensions = extended.all_extension_numbers_response
    assert (extensions.base_type_name, extensions.extension_number) == ("carpool.v1.Field", [])


def test_a_call_that_has_asked_nothing_is_ended_at_shutdown(start_server, cleanup):
    server = start_server(CONFIG)
    channel = cleanup.enter_context(open_channel(server.grpc, None))
    silence = queue.SimpleQueue()
    paths = ["health.v1.Health/Watch", "reflection.v1.ServerReflection/ServerReflectionInfo"]
    calls = [
        channel.stream_stream(f"/grpc.{path}")(iter(silence.get, None), PATIENCE_S)
        for path in paths
    ]
    for call in calls:
        cleanup.callback(silence.put, None)
        call.initial_metadata()
    server.stop()
    for call in calls:
        assert call.code() == Code.UNAVAILABLE
        assert dict(call.trailing_metadata())["carpool-status"] == "UNAVAILABLE"
