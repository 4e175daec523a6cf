import contextlib
import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest
from support.histories import HOSTILE, Call, at, write_hostile
from support.ledgers import command

TABLES = ["calls", "findings", "tools", "refusals", "approvers", "writers", "unseen"]


def table(name, *words):
    return list(csv.DictReader(io.StringIO(command("report", "--table", name, *words).stdout)))


def test_every_call_has_its_authority_and_approval(incident):
    calls = {row["tool"]: row for row in table("calls")}
    assert {tool: row["result"] for tool, row in calls.items()} == {
        **dict.fromkeys(["read_ticket", "billing", "lookup_order", "issue_refund"], "ran"),
        "send_email": "refused",
        "charge_card": "outcome_unknown",
    }
    columns = ["authority", "principal", "approval", "approver", "findings"]
    expected = ["user-auth", "alice", "approved", "dana@shop.example", "changed_after_approval"]
    assert [calls["issue_refund"][column] for column in columns] == expected
    assert [(row["rule"], row["refusals"]) for row in table("refusals")] == [("email.internal_only", "1")]
    assert len(table("writers")) == 3 and len(table("writers", "--session", "ticket-4471")) == 2
    assert [row["tool"] for row in table("calls", "--tool", "send_email")] == ["send_email"]
    assert "no entry" in command("report", "--session", "misspelt", status=2).stderr


def test_oversight_by_approver(ledger):
    for minute, resolution in [("01", "approved"), ("02", "approved"), ("10", "rejected")]:
        Call(ledger).ask(**at("08:00")).answer(resolution, "dana", **at(f"08:{minute}")).answer(approver="dana")
    Call(ledger, user_id="lee").ask(**at("09:00")).answer(approver="lee", **at("09:00")).run("raised")
    Call(ledger).ask(**at("09:30"))
    ledger.record({"kind": "out_of_view", "boundary": "remote_agent"})
    ledger.close()
    dana, lee = map(json.loads, command("report", "--json", "--table", "approvers").stdout.splitlines())
    assert list(dana.values()) == ["approvers", "dana", 3, 2, 1, 0.667, 0, 120, 600]
    assert lee["self_approved"] == 1
    assert [row["result"] for row in table("calls")] == ["not_run"] * 3 + ["raised", "awaiting_approval"]
    assert [row["approver"] for row in table("approvers", "--since", "2027-01-01 08:30")] == ["lee"]
    assert "another process" in table("unseen")[0]["detail"]


def test_a_file_gets_the_format_of_its_name(incident, tmp_path):
    command("report", "-o", tmp_path / "report.csv")
    command("report", "-o", tmp_path / "report.html")
    assert (tmp_path / "report.csv").read_text().startswith("time,session,")
    assert "Every call" in (tmp_path / "report.html").read_text()
    assert "Every call" not in command("report", "--summary").stdout
    assert "cannot write" in command("report", "-o", tmp_path / "no" / "report.html", status=2).stderr


@pytest.mark.parametrize("name", TABLES)
def test_hostile_text_becomes_no_formula(ledger, name):
    write_hostile(ledger)
    text = command("report", "--table", name).stdout
    for separator in ",;":
        rows = list(csv.reader(io.StringIO(text), delimiter=separator))
        assert len(rows) == len(text.splitlines()) > 1
        assert not [cell for row in rows for cell in row if cell.lstrip().startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize(
    "words",
    [["show"], ["show", "="], ["show", "=", "--step", "1"], ["show", "=", "--step", "2"], ["find"], ["check"],
     ["find", "--count-by", "tool,rule,user"], ["show", HOSTILE + "!"], ["find", "--json"], ["show", "=", "--json"]],
    ids=lambda words: " ".join(words)[:24],
)  # fmt: skip
def test_hostile_text_forges_no_line_in_a_terminal(ledger, words):
    write_hostile(ledger)
    ours, theirs = pty.openpty()
    environment = {**os.environ, "NO_COLOR": "1"}
    with subprocess.Popen(
        [sys.executable, "-m", "agent_decision_ledger", *words], stdout=theirs, stderr=theirs, env=environment
    ):
        os.close(theirs)
        shown = b""
        # Linux ends a terminal with an error.
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while more := terminal.read(4096):
                shown += more
    lines = shown.decode().split("\r\n")
    assert any("cmd" in line for line in lines)
    assert not [line for line in lines if not line.isprintable() or line.lstrip().startswith("9  00:00")]
