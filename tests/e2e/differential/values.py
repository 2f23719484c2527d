"""Awkward values for each type, and many spellings for each key."""

import datetime
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from random import Random

from doors.door import Json, Value

PRELUDE = """
CREATE EXTENSION citext;
CREATE TYPE mood AS ENUM ('happy', 'so "so"', 'NULL');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE TABLE parents (id int PRIMARY KEY);
INSERT INTO parents VALUES (1), (2);
"""


@dataclass(frozen=True)
class Sample:
    """One value, as it is sent to Carpool and as an SQL literal would spell it."""

    sent: Value
    literal: str | None


def sample(value: Value | Sample) -> Sample:
    match value:
        case Sample():
            return value
        case None:
            return Sample(None, None)
        case bytes():
            return Sample(value, "\\x" + value.hex())
        case Json():
            return Sample(value, value.text)
    return Sample(value, str(value))


@dataclass(frozen=True)
class Type:
    sql: str
    decode: Callable[[str], Value]  # from the text of `shown` to what Carpool must answer
    good: Sequence[Value | Sample]  # the first serves as a default
    unparsable: Sequence[Value | Sample] = ()  # refused by any statement that holds it
    unfit: Sequence[Value | Sample] = ()  # refused at the latest when it is stored
    shown: str = "{}::text"
    constraint: str = ""


def decimals(texts: str) -> list[Decimal]:
    return [Decimal(text) for text in texts.split()]


def array(json: str, literal: str) -> Sample:
    return Sample(Json(json), literal)


def utc(text: str) -> str:
    return text if "infinity" in text else text.removesuffix("+00").replace(" ", "T") + "Z"


TEXTS = ["x", "", " ", "NULL", "\\N", "a\"b'c\\", "{1,2}", "\t\r\n", "é🚗", "$1 %s; --", "y" * 3000]
DOCUMENTS = [Json(t) for t in ("{}", '"a"', r'[null, "\"\\"]', "[17.90]", '{"b": 1, "a": "é"}')]
TIMES = ["2024-02-29T12:00:00Z", "1969-12-31T23:59:59.999999Z", "infinity"]
LOCAL_TIMES = [time.removesuffix("Z") for time in TIMES]
OFFSET = Sample("2024-01-01T01:00:00+02:00", "2024-01-01 04:45:00")  # in the server's zone
AS_JSON = "to_json({})::text"
FOREIGN = "REFERENCES parents"

TYPES = [
    Type("smallint", int, [1, -32768, 32767, "12"], [32768, "x"]),
    Type("bigint", int, [0, -(2**63), 2**63 - 1, 2**53 + 1], [Decimal(2**63)]),
    Type("integer", int, [0, 5, -1], constraint="CHECK ({} >= 0)"),
    Type("integer", int, [1, 2, 1, 2, 3], constraint=FOREIGN),
    Type("integer", int, [1, 2, 1, 2, 3], constraint=FOREIGN + " DEFERRABLE INITIALLY DEFERRED"),
    Type("positive", int, [1, 2**31 - 1], unfit=[0]),
    Type("boolean", lambda text: text == "true", [True, False], ["perhaps"]),
    Type("numeric", Decimal, decimals("17.90 -0.0 1e-30 NaN " + "9" * 40), ["1,5"]),
    Type("numeric(6,2)", Decimal, decimals("1 1.005 -9999.994"), unfit=decimals("9999.995")),
    Type("float8", Decimal, decimals("0.1 0.30000000000000004 5e-324 -Infinity"), ["1e999"]),
    Type("text", str, TEXTS),
    Type("citext", str, TEXTS),
    Type("varchar(3)", str, ["abc", "", "🚗🚗🚗", "abc   "], unfit=["abcd"]),
    Type("char(3)", str, ["a", "abc"], unfit=["abcd"], shown="{}"),
    Type("bytea", lambda text: bytes.fromhex(text[2:]), [b"a", b"", b"\0\\", bytes(range(256))]),
    Type("uuid", str, [str(uuid.UUID(int=2**127 + 171)), "AB" * 16], ["ab"]),
    Type("date", str, ["2024-02-29", "0001-01-01", "-infinity"], ["2023-02-29"]),
    Type("timestamptz", utc, [*TIMES, OFFSET.sent], ["teatime"]),
    Type("timestamp", lambda text: text.replace(" ", "T"), [*LOCAL_TIMES, OFFSET], ["teatime"]),
    Type("mood", str, ["happy", 'so "so"', "NULL"], ["furious"]),
    Type("json", Json, DOCUMENTS),
    Type("jsonb", Json, DOCUMENTS),
    Type(
        "integer[]",
        Json,
        [array("[]", "{}"), array("[1,null]", "{1,NULL}"), array("[[1],[2]]", "{{1},{2}}")],
        [array('["x"]', "{x}")],
        shown=AS_JSON,
    ),
    Type(
        "text[]",
        Json,
        [array('[""]', '{""}'), array(r'["NULL",null,"a,\"\\}"]', r'{"NULL",NULL,"a,\"\\}"}')],
        shown=AS_JSON,
    ),
]


def any_case(text: str, random: Random) -> str:
    return random.choice([text, text.upper(), text.title()])


def spell_time(number: int, random: Random) -> str:
    zone = datetime.timezone(datetime.timedelta(hours=random.choice([0, 2, -7])))
    return datetime.datetime.fromtimestamp(number * 3600, zone).isoformat()


# For each type of key: some spelling of the key that a number stands for.
KEY_TYPES: dict[str, Callable[[int, Random], Value]] = {
    "integer": lambda number, _: number - 9,
    "bigint": lambda number, random: str(number << 40) if random.random() < 0.2 else number << 40,
    "text": lambda number, _: f"{TEXTS[number % 10]}{number}",
    "bytea": lambda number, _: number.to_bytes(3, "little"),
    "uuid": lambda number, random: any_case(str(uuid.UUID(int=0xABC << 99 | number)), random),
    "citext": lambda number, random: any_case(f"key é{number}", random),
    "char(8)": lambda number, random: f"{number}" + " " * random.randrange(3),
    "numeric": lambda number, random: Decimal(f"{number}.5" + "0" * random.randrange(3)),
    "timestamptz": spell_time,
}
