"""The price example through every door: lists, versions, rules, bad input and limits."""

import random
from decimal import Decimal

import pytest
from doors import CallError, Json, Write, statuses
from harness.prices import PRICES_CONFIG, PRICES_SCHEMA

SCHEMA = f"""{PRICES_SCHEMA}
CREATE TABLE notes (id bigint PRIMARY KEY, body text, data jsonb);
INSERT INTO notes VALUES (1, repeat('x', 1 << 20));
"""
CONFIG = (
    PRICES_CONFIG.replace("price: {min: 0}", "price: {min: 0, max: 1000000.50}")
    + """
    batch_size: 512
    capacity: 4096
  notes: {table: notes}
"""
)
MIB = 1 << 20


def price(product, version, amount):
    return {"productId": product, "version": version, "price": Decimal(amount)}


def prices(door, products):
    return [result.row and str(result.row["price"]) for result in door.query("prices", products)]


def refusal(call, *arguments):
    """The error of a one-item call that a door may refuse as a whole or as its item."""
    try:
        [result] = call(*arguments)
    except CallError as error:
        return error
    return result


def test_highest_version_wins_and_lists_keep_their_shape(door, db):
    db.sql("TRUNCATE product_prices")
    assert door.put("prices", price(101, 3, "17.90")).status == "OK"
    assert door.put("prices", price(101, 2, "5.00")).status == "STALE"
    assert prices(door, [101, 102, 101, 999]) == ["17.90", None, "17.90", None]
    assert db.sql("SELECT version, price::text FROM product_prices") == [(3, "17.90")]


@pytest.mark.parametrize(
    ("versions", "winner"), [([3, 2, 1], 0), ([1, 2, 3], 2), ([2, 9, 4], 1), ([5, 5], 0)]
)
def test_highest_version_in_one_list_wins(door, new_id, versions, winner):
    key = new_id()
    results = door.update("prices", [Write(price(key, v, n)) for n, v in enumerate(versions)])
    assert results[winner].status == "OK"
    assert set(statuses(results[:winner])) <= {"OK", "STALE"}
    assert set(statuses(results[winner + 1 :])) <= {"STALE"}
    assert prices(door, [key]) == [f"{winner}.00"]


def test_lower_version_runs_after_all_when_the_highest_fails(door, new_id):
    key = new_id()
    broken = price(key, 9, 0) | {"price": Decimal("1e-99999")}  # too fine for numeric to parse
    results = door.update("prices", [Write(price(key, 1, "1.00")), Write(broken)])
    assert statuses(results) == ["OK", "INVALID"]
    assert prices(door, [key]) == ["1.00"]


def test_highest_version_wins_across_replicas(server, start_server, connect, background, new_id):
    keys = [new_id() for _ in range(20)]

    def feed(door, versions):
        random.Random(versions[0]).shuffle(versions)
        for version in versions:
            results = door.update("prices", [Write(price(key, version, version)) for key in keys])
            assert set(statuses(results)) <= {"OK", "STALE"}

    doors = [connect(server), connect(start_server(CONFIG))]
    feeds = [background(feed, door, list(range(n, 41, 2))) for n, door in enumerate(doors, 1)]
    for one in feeds:
        one.result()
    assert prices(doors[0], keys) == ["40.00"] * len(keys)


def test_a_stored_null_version_is_lowest(door, db, new_id):
    key = new_id()
    db.sql("INSERT INTO product_prices (product_id) VALUES (%s)", key)
    assert door.put("prices", price(key, 1, "2.50")).status == "OK"
    assert prices(door, [key]) == ["2.50"]


def test_touch_moves_with_each_write_that_takes_effect(door, db, new_id):
    key = new_id()

    def touched_after(version):
        door.put("prices", price(key, version, 1))
        return db.value("SELECT updated_at FROM product_prices WHERE product_id = %s", key)

    before = db.value("SELECT now()")
    inserted, stale, updated = touched_after(2), touched_after(1), touched_after(3)
    assert before <= inserted == stale < updated <= db.value("SELECT now()")


BAD_WRITES = {
    "key below its minimum": ({"productId": 0}, "productId"),
    "key is null": ({"productId": None}, "productId"),
    "key is a word": ({"productId": "seven"}, "productId"),
    "key is a fraction": ({"productId": Decimal("1.5")}, "productId"),
    "key past 64 bits": ({"productId": Decimal(2**63)}, "productId"),
    "version below its minimum": ({"version": 0}, "version"),
    "version is null": ({"version": None}, "version"),
    "price below its minimum": ({"price": Decimal("-0.01")}, "price"),
    "price a hair above its maximum": ({"price": Decimal("1000000.500000000000001")}, "price"),
    "price above its maximum by exponent": ({"price": "1.1e6"}, "price"),
    "price is NaN, which no rule admits": ({"price": "NaN"}, "price"),
    "price is a word": ({"price": "cheap"}, "price"),
    "price is a boolean": ({"price": True}, "price"),
    "unknown field": ({"colour": "red"}, "colour"),
    "column that is not a field": ({"updated_at": "2020-01-01T00:00:00Z"}, "updated_at"),
}


@pytest.mark.parametrize(("change", "field"), BAD_WRITES.values(), ids=BAD_WRITES)
def test_a_bad_write_is_named_and_fails_alone(door, new_id, change, field):
    keys = [new_id() for _ in range(3)]
    rows = [price(key, 1, "1.00") for key in keys]
    rows[1] |= change
    results = door.update("prices", [Write(row) for row in rows])
    assert statuses(results) == ["OK", "INVALID", "OK"]
    assert field in results[1].field + results[1].message
    assert prices(door, keys) == ["1.00", None, "1.00"]


@pytest.mark.parametrize("missing", ["productId", "version"])
def test_a_write_needs_its_key_and_version(door, new_id, missing):
    row = price(new_id(), 1, 1)
    del row[missing]
    result = door.put("prices", row)
    assert (result.status, result.field) == ("INVALID", missing)


def test_rules_include_their_bounds(door, new_id):
    keys = [new_id(), new_id()]
    door.update("prices", [Write(price(keys[0], 1, 0)), Write(price(keys[1], 1, "1000000.5"))])
    assert prices(door, keys) == ["0.00", "1000000.50"]


def test_numbers_may_be_sent_as_text(door, new_id):
    key = new_id()
    assert (
        door.put("prices", {"productId": str(key), "version": "1", "price": "3.5"}).status == "OK"
    )
    assert prices(door, [key, str(key)]) == ["3.50", "3.50"]


@pytest.mark.parametrize("bad", ["seven", 0, (1, 2), None], ids=repr)
def test_a_bad_key_fails_alone(door, new_id, bad):
    key = new_id()
    door.put("prices", price(key, 1, 1))
    assert statuses(door.query("prices", [key, bad, new_id()])) == ["OK", "INVALID", "NOT_FOUND"]


def test_an_unknown_pipeline_is_named(door):
    for error in (
        refusal(door.query, "prises", [1]),
        refusal(door.update, "prises", [Write({"id": 1})]),
    ):
        assert error.status == "NOT_FOUND"
        assert "prises" in error.message


def test_an_empty_list_has_an_empty_answer(door):
    assert door.query("prices", []) == []
    assert door.update("prices", []) == []


def test_a_list_longer_than_the_queue_is_answered_in_order(door, new_id):
    keys = [new_id() for _ in range(5000)]
    results = door.update("prices", [Write(price(key, 1, key % 1000)) for key in keys])
    assert statuses(results) == ["OK"] * len(keys)
    asked = random.Random(1).choices([*keys, *[new_id() for _ in range(500)]], k=6000)
    assert prices(door, asked) == [f"{k % 1000}.00" if k <= keys[-1] else None for k in asked]


def test_the_longest_list_is_served_and_one_more_is_refused(door):
    assert statuses(door.query("notes", [2] * 100_000)) == ["NOT_FOUND"] * 100_000
    with pytest.raises(CallError, match="TOO_LARGE"):
        door.query("notes", [2] * 100_001)


def test_a_request_is_limited_to_16_mib(door, new_id):
    key, body = new_id(), "é" * (15 * MIB // 2)
    assert door.put("notes", {"id": key, "body": body}).status == "OK"
    too_large = [Write({"id": key, "body": "x" * 16 * MIB})]
    assert refusal(door.update, "notes", too_large).status == "TOO_LARGE"
    unchanged = door.get("notes", key)["body"] == body
    assert unchanged


def test_an_answer_is_limited_to_64_mib(door):
    try:
        assert "TOO_LARGE" in statuses(door.query("notes", [1] * 65))
    except CallError as error:
        assert error.status == "TOO_LARGE"
    assert [len(result.row["body"]) for result in door.query("notes", [1] * 20)] == [MIB] * 20


def test_json_is_limited_to_128_levels(door, new_id):
    def nested(depth):
        return {"id": new_id(), "data": Json("[" * depth + "]" * depth)}

    assert door.put("notes", nested(120)).status == "OK"
    for depth in (129, 100_000):
        assert refusal(door.update, "notes", [Write(nested(depth))]).status == "TOO_LARGE"


def test_describe_tells_settings_fields_and_rules(door):
    assert [pipeline["name"] for pipeline in door.describe()] == ["prices", "notes"]
    [pipeline] = door.describe("prices")
    expected = {"kind": "table", "bare": True, "writable": True, "batch_size": 512}
    expected |= {"capacity": 4096, "timeout_ms": 30_000, "when_full": "wait"}
    assert {name: pipeline[name] for name in expected} == expected
    shown = ("name", "type", "key", "version", "output")
    assert [tuple(field[name] for name in shown) for field in pipeline["fields"]][:3] == [
        ("productId", "integer", True, False, False),
        ("version", "integer", False, True, False),
        ("price", "decimal", False, False, True),
    ]
    amount = pipeline["fields"][2]
    assert (amount["sql_type"], amount["max"]) == ("numeric(18,2)", Decimal("1000000.50"))
    with pytest.raises(CallError, match="NOT_FOUND"):
        door.describe("prises")
