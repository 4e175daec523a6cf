"""No Python value makes recording fail or hang."""

import collections
import dataclasses
import datetime
import decimal
import enum
import itertools
import json
import uuid

import pytest
from agent_decision_ledger import Ledger
from support.ledgers import decisions

from evidence.helpers import call, verify


def explode(*_):
    raise RuntimeError("no")


class Hostile:
    __repr__ = __str__ = __getattr__ = __iter__ = __len__ = __bool__ = explode


class HostileError(Exception):
    __str__ = explode


class Endless(collections.abc.Mapping):
    __getitem__ = __len__ = lambda *_: 1

    def __iter__(self):
        return itertools.count()


@dataclasses.dataclass
class Point:
    x: int


def nested(wrap, depth):
    value = []
    for _ in range(depth):
        value = wrap(value)
    return value


def cycle():
    value = {}
    value["self"] = value
    return value


def stored(directory, value):
    with Ledger(directory) as ledger:
        ledger.record(call({"value": value, "to": "ada"}))
    (entry,) = decisions(directory)
    assert ledger.entries()[0]["args"] == entry["args"] and entry["args"]["to"] == "ada"
    assert max(path.stat().st_size for path in directory.glob("*/*.jsonl")) <= 64 << 10
    verify(directory, "--strict")
    return entry


EXACT = [
    (b"text", "text"),
    ([float("nan"), float("inf"), -0.5, 1e308], ["NaN", "inf", -0.5, 1e308]),
    ([2**53 + 1, 2**64 - 1, -(2**63), 10**30], [2**53 + 1, 2**64 - 1, -(2**63), str(10**30)]),
    ("\0\n\u2028\x1b", "\0\n\u2028\x1b"),
    (cycle(), {"self": "[cycle]"}),
    (datetime.datetime(2027, 1, 2, tzinfo=datetime.UTC), "2027-01-02T00:00:00+00:00"),
    ([decimal.Decimal("0.10"), uuid.UUID(int=1)], ["0.10", "00000000-0000-0000-0000-000000000001"]),
    ([enum.Enum("Colour", {"RED": "red"}).RED, Point(1), {2, 1}, (3,)], ["red", {"x": 1}, [1, 2], [3]]),
    ({1: "a", "1": "b", None: "c"}, {"1": "a", "1 #1": "b", "null": "c"}),
    ([Hostile(), HostileError(), itertools.count()], ["<Hostile>", "<HostileError>", "<count>"]),
    ({"$serde_json::private::RawValue": "[1]"}, {"$serde_json::private::RawValue #0": "[1]"}),
    ({"a": 1, "content_hash": "0" * 64}, {"a": 1, "content_hash": "0" * 64}),
]


def test_awkward_values_are_stored_as_what_they_are(directory):
    assert stored(directory, [value for value, _ in EXACT])["args"]["value"] == [form for _, form in EXACT]


def test_bytes_and_lone_surrogates_become_text(directory):
    binary, text, keyed = stored(directory, [b"\xff\xfe", "a\ud800b", {"\udfff": 1}])["args"]["value"]
    assert binary.startswith("<2 bytes, SHA-256 ")
    assert text.replace("\ufffd", "") == "ab" and "\ufffd" in next(iter(keyed))


def test_a_pydantic_model_is_stored_without_its_secret_fields(directory):
    pydantic = pytest.importorskip("pydantic")
    model = pydantic.create_model("Login", day=(datetime.date, ...), word=(pydantic.SecretStr, ...))
    value = stored(directory, model(day="2027-01-02", word="hunter22"))["args"]["value"]
    assert value["day"] == "2027-01-02" and "hunter22" not in value["word"]


LARGE = {
    "deep lists": lambda: nested(lambda inner: [inner], 100_000),
    "deep dicts": lambda: nested(lambda inner: {"k": inner}, 100_000),
    "deep JSON in text": lambda: "[" * 100_000 + "]" * 100_000,
    "JSON in JSON in text": lambda: nested(lambda inner: json.dumps([inner]), 16),
    "a billion laughs": lambda: nested(lambda inner: [inner] * 10, 9),
    "a huge integer": lambda: 1 << 1_000_000,
    "an endless mapping": Endless,
    "many keys": lambda: {f"key{number}": "é" * 40 for number in range(20_000)},
    "a long key": lambda: {"k" * 200_000: 1},
    "escapes": lambda: "\0" * 200_000,
}


@pytest.mark.parametrize("name", LARGE)
def test_deep_and_large_values_fit_a_line(directory, name):
    stored(directory, LARGE[name]())


def test_a_string_of_50_megabytes_keeps_both_ends_and_its_size(directory):
    entry = stored(directory, "start " + "x" * 50_000_000 + " end")
    assert entry["args"]["value"].startswith("start x") and entry["args"]["value"].endswith("x end")
    assert entry["cut"]["args"] > 50_000_000


def test_every_field_may_be_too_long_at_once(directory):
    long = "\x01é" * 30_000
    names = ["tool", "session_id", "user_id", "app", "agent", "call_id", "invocation_id", "attempt_id", "framework"]
    entry = {
        **dict.fromkeys([*names, "error", "answer", "native", "proposed_args", "trace_id", "replaced_by"], long),
        "decision": "tool_refused",
        "args": [long] * 3,
        "policy": {"source": "plugin", **dict.fromkeys(["rule", "by", "location", "revision"], long)},
        "checks": [{"by": long, "verdict": "passed"}] + [{"by": "guard", "verdict": "passed"}] * 3000,
        "authority": {"mode": "agent-auth", "principal": long, "scopes": ["scope"] * 10_000},
        "confirmation": {"hint": long, "approver": long, "response_payload": long},
        "model_rationale": {"text": long},
    }
    with Ledger(directory) as ledger:
        ledger.record(entry)
    assert {"args", "checks", "model_rationale.text", "session_id"} <= decisions(directory)[0]["cut"].keys()
    verify(directory, "--strict")


def test_arguments_that_differ_only_where_they_are_cut_have_different_digests(directory):
    with Ledger(directory) as ledger:
        for middle in "ab":
            ledger.record(call({"text": "x" * 100_000 + middle + "x" * 100_000}))
    first, second = decisions(directory)
    assert first["args"] == second["args"] and first["args_digest"] != second["args_digest"]
