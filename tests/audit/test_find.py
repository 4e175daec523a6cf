import json
import signal
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta

import pytest
from agent_decision_ledger import Reader
from support.histories import Call, at, damage
from support.ledgers import command, entries

COMMAND = [sys.executable, "-m", "agent_decision_ledger"]


@pytest.mark.parametrize(
    ("filters", "tools"),
    [
        ({"guard": "egress_guard"}, ["send_email"]),
        ({"guard": "currency"}, ["issue_refund"]),
        ({"rule": "email.internal_only"}, ["send_email"]),
        ({"agent": "billing", "kind": "decision"}, ["lookup_order"]),
        ({"principal": "alice", "decision": "tool_call"}, ["issue_refund"]),
        ({"user_id": "bob"}, ["charge_card"]),
        ({"decision": ["tool_refused", "confirmation_required"]}, ["send_email", "issue_refund"]),
        ({"value": "DROP@Outside.test"}, ["send_email"]),
        ({"value": 9000}, ["issue_refund"]),
        ({"tool": "send"}, []),
    ],
)
def test_filters(incident, filters, tools):
    assert [entry["tool"] for entry in Reader().entries(**filters)] == tools


def test_json_is_the_ledger_itself_and_counts_agree_with_it(incident):
    everything = entries(incident)
    assert list(map(json.loads, command("find", "--json").stdout.splitlines())) == everything
    for group in map(json.loads, command("find", "--count-by", "tool,kind", "--json").stdout.splitlines()):
        assert group["count"] == sum((e.get("tool"), e["kind"]) == (group["tool"], group["kind"]) for e in everything)


def test_times(ledger):
    Call(ledger).refuse(**at("08:00")).refuse(**at("23:30")).refuse(timestamp="2020-05-05T00:00:00Z")
    assert len(ledger.entries(since=date(2027, 1, 1), until=date(2027, 1, 1))) == 2
    assert len(ledger.entries(since="1 Jan 2027 8:00", until=datetime(2027, 1, 1, 23, 30, tzinfo=UTC))) == 1
    Call(ledger, "now").refuse()
    assert "now" in [entry["tool"] for entry in ledger.entries(since=timedelta(minutes=5))]
    assert command("find", "--count-by", "day").stdout.splitlines()[1].startswith("2020-05-05")


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["--decision", "tool_refuse"], "tool_refused"),
        (["--tol", "pay"], "--tool"),
        (["--count-by", "tols"], "tool"),
        (["--since", "01/02/2027"], "2027-01-02"),
        (["--since", "1h", "--until", "2h"], "period is empty"),
    ],
)
def test_a_misspelt_filter_is_an_error(incident, words, advice):
    assert advice in command("find", *words, status=2).stderr


def test_a_misspelt_filter_is_an_error_in_python(ledger):
    for filters in [{"tol": "pay"}, {"decision": "call"}, {"tool": None}]:
        with pytest.raises(ValueError):
            ledger.entries(**filters)


def test_a_damaged_line_hides_nothing_else(ledger, directory):
    for tool in ["first", "second", "third"]:
        Call(ledger, tool).refuse()
    ledger.close()
    damage(directory, "second", lambda line: line.replace(b'"amount":5', b'"amount":?'))
    done = command("find", status=1)
    assert [line.split()[3] for line in done.stdout.splitlines()] == ["first", "third"]
    assert "000001.jsonl, byte" in done.stderr


def test_follow_prints_each_entry_once_until_ctrl_c(ledger):
    Call(ledger, "before").refuse()
    with subprocess.Popen([*COMMAND, "find", "--follow", "--json"], stdout=subprocess.PIPE) as follower:
        try:
            for tool, then in [("before", "same stream"), ("same stream", "new stream"), ("new stream", "last")]:
                assert json.loads(follower.stdout.readline())["tool"] == tool
                if then == "new stream":
                    ledger.close()
                Call(ledger, then).refuse()
        finally:
            follower.send_signal(signal.SIGINT)
    assert follower.returncode == -signal.SIGINT


@pytest.mark.parametrize("words", [["find"], ["find", "--json"], ["show", "s1"], ["report"], ["check", "--json"]])
def test_a_closed_pipe_is_quiet(ledger, words):
    for _ in range(900):
        Call(ledger).run(None, args={"text": "word " * 20})
    ledger.close()
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_completions_know_the_filters():
    assert "--count-by" in command("completions", "bash").stdout
