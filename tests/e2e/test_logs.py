"""What carpoold writes to standard error."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from doors import DOORS, CallError
from harness.server import startup_error
from harness.support import wait_until

SCHEMA = """
CREATE TABLE notes (id text PRIMARY KEY, code text UNIQUE, amount integer, day date,
                    body text CHECK (body NOT LIKE '%refused'));
CREATE FUNCTION gossip() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE WARNING 'writing %', NEW;
    IF NEW.body LIKE '%raise' THEN RAISE internal_error USING MESSAGE = NEW::text; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER gossip BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION gossip();
"""
CONFIG = "pipelines: {notes: {table: notes}}"
BAD_FIELDS = [
    {"code": "secret code"},
    {"amount": "secret"},
    {"day": "secret"},
    {"body": "secret refused"},
    {"body": "secret raise"},
]


def test_no_key_value_or_password_is_logged_at_any_level(start_server, connect, relay):
    conninfo = f"{relay.conninfo} password=secret"
    server = start_server(CONFIG, conninfo, ["--log-level", "debug"])
    for name in DOORS:
        door = connect(server, name)
        assert door.put("notes", {"id": "secret key", "code": "secret code"}).status == "OK"
        for fields in BAD_FIELDS:
            assert door.put("notes", {"id": "secret other", **fields}).status != "OK"
        with pytest.raises(CallError):
            door.get("secret", "secret")
    relay.cut()
    wait_until(lambda: door.query("notes", ["secret key"])[0].status == "OK", "a new connection")
    server.stop()
    assert "secret" not in server.log


@pytest.mark.parametrize(
    "conninfo",
    [
        "postgresql://nobody:secret@/absent?host={folder}",
        "postgresql://nobody:secret%zz@/absent?host={folder}",
        "host={folder} password='secret",
    ],
)
def test_a_database_that_cannot_be_opened_is_named_without_its_password(db, conninfo):
    assert "secret" not in startup_error(CONFIG, conninfo.format(folder=db.postgres.folder))


def test_json_lines_parse_and_start_up_names_every_door_and_pipeline(start_server):
    names = [f"pipeline_{number}" for number in range(100)]
    config = "pipelines:\n" + "".join(f"  {name}: {{table: notes}}\n" for name in names)
    server = start_server(config, arguments=["--log-format", "json"])
    server.stop()

    lines = [json.loads(line) for line in server.log.splitlines()]
    for line in lines:
        assert list(line) == ["time", "level", "message"]
        assert line["level"] == "info"
        assert abs(datetime.fromisoformat(line["time"]) - datetime.now(UTC)) < timedelta(hours=1)
    said = "\n".join(line["message"] for line in lines)
    assert re.findall(r"^.*?(pipeline_\d+) serves .*notes", said, re.MULTILINE) == names
    assert sorted(re.findall(r"(.*) listens on", said)) == ["HTTP", "gRPC", "shared memory"]


@pytest.mark.parametrize("flag", ["--log-level", "--log-format"])
def test_an_unknown_level_or_format_is_refused(db, flag):
    assert flag in startup_error(CONFIG, db.conninfo, [flag, "loud"])
