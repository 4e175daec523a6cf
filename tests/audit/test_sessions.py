"""Whose a session is, and what the readers say of erasures, gaps, days and authority."""

import contextlib
import csv
import io
import json
import shutil
import subprocess
import sys
import time

import pytest
from agent_decision_ledger import Ledger, LedgerError, Reader
from support.doors import pages
from support.histories import Call, at
from support.ledgers import command, holds


def table(name, *words, status=0):
    return list(csv.DictReader(io.StringIO(command("report", "--table", name, *words, status=status).stdout)))


def listed():
    return [json.loads(line) for line in command("show", "--json").stdout.splitlines()]


@pytest.fixture
def namesakes(ledger):
    """Four sessions with one id, and the same chosen ids within them."""
    for user, app in [("ann", "shop"), ("bob", "shop"), ("ann", "bank"), (None, "shop")]:
        call = Call(ledger, user_id=user, app=app, invocation_id="turn-1")
        call.args = {"to": f"{user}@{app}.test"}
        call.ask().answer(approver=f"approver of {user} at {app}").run(attempt_id="call-1")
    ledger.close()


def test_a_session_is_its_app_its_user_and_its_id(namesakes):
    owners = {(row["user_id"], row["app"], row["calls"], row["findings"]) for row in listed()}
    assert owners == {("ann", "shop", 1, 0), ("bob", "shop", 1, 0), ("ann", "bank", 1, 0), (None, "shop", 1, 0)}
    text = command("show", "s1").stdout
    assert "4 sessions have this id" in text
    assert all(owner in text for owner in ["user ann, app shop", "user bob, app shop", "no user, app shop"])
    assert [step.app for step in Reader().timeline("s1", user="ann").steps] == ["shop", "bank"]
    for words, own in [(["--user", "ann", "--app", "bank"], "ann@bank.test"), (["--user", ""], "None@shop.test")]:
        text = command("show", "s1", *words).stdout
        assert own in text and text.count(".test") == 1 and "have this id" not in text
    assert "session s1 has no entry of user zoe" in command("show", "s1", "--user", "zoe", status=2).stderr
    assert [row["approver"] for row in table("approvers", "--user", "bob")] == ["approver of bob at shop"]


def test_each_row_of_the_viewer_opens_its_own_session(namesakes, directory):
    with pages(directory) as page:
        links = {link.partition('"')[0] for link in page("/").split('href="/timeline?')[1:]}
        parameters = [dict(pair.split("=") for pair in link.split("&")) for link in links]
        assert [page("/timeline", **one).count('class="step"') for one in parameters] == [1] * 4


def test_erasing_a_session_takes_nobody_elses(namesakes, directory):
    assert "choose one with --user" in command("erase", "--session", "s1", "--yes", status=2).stderr
    assert "choose one with --app" in command("erase", "--session", "s1", "--user", "ann", "--yes", status=2).stderr
    assert holds(directory, "ann@bank.test")
    command("erase", "--session", "s1", "--user", "ann", "--app", "bank", "--yes")
    assert [holds(directory, f"{name}.test") for name in ["ann@bank", "ann@shop", "bob@shop"]] == [False, True, True]


def test_erasing_a_value_takes_no_outcome_of_another_session(ledger):
    for session in ["a", "b"]:
        Call(ledger, session_id=session).run(attempt_id="call-1", args={"to": f"{session}@example.com"})
    ledger.close()
    command("erase", "--value", "a@example.com", "--yes")
    assert [entry["kind"] for entry in ledger.entries(session="b")] == ["decision", "outcome"]


def test_erased_entries_are_shown_as_erased(ledger):
    call = Call(ledger).run(args={"to": "lee@example.com"}, model_rationale={"text": "I will write."}).run(step=2)
    Call(ledger, session_id="gone", user_id="zoe").run(args={"to": "lee@example.com"})
    ledger.close()
    command("erase", "--value", "lee@example.com", "--yes")
    assert [(row["id"], row["calls"], row["erased"]) for row in listed()] == [("s1", 2, 2)]
    assert "2 erased entries belong to no session that is left" in command("show").stdout
    assert [step.erased for step in ledger.timeline(call.shared["invocation_id"]).steps] == [True, False]
    account = command("show", "s1", "--step", 1).stdout
    assert "the content of 2 entries is erased" in account and "nothing that was recorded" not in account
    assert [row["arguments"] for row in table("calls", "--session", "s1")] == ["(erased)", '{"amount":5}']

    assert "4 erased entries could not be searched" in command("show", "gone", status=2).stderr
    assert "no entry matches; 4 erased entries" in command("find", "--user", "zoe").stderr
    assert "2 erased entries" in command("find", "--user", "zoe", "--kind", "outcome", "--count-by", "day").stderr
    assert command("find", "--user", "zoe", "--tool", "other").stderr == "no entry matches\n"
    with pytest.warns(RuntimeWarning, match="4 erased entries"):
        assert ledger.entries(value="lee@example.com") == []


@contextlib.contextmanager
def unwritable(ledger, directory):
    """The directory is a file for a while, so no stream can begin."""
    ledger.close()
    directory.rename(directory.with_name("away"))
    directory.write_text("")
    yield
    directory.unlink()
    directory.with_name("away").rename(directory)


def test_a_gap_is_shown_on_the_sessions_that_it_names(directory, monkeypatch):
    monkeypatch.setenv("DECISION_LEDGER", str(directory))
    with Ledger(directory, on_failure="continue") as ledger:
        spared, cut_short = Call(ledger, session_id="spared").run(), Call(ledger, session_id="cut short").run()
        approved = Call(ledger, session_id="approved").ask()
        with unwritable(ledger, directory):
            approved.answer()
            cut_short.run(step=2)
            Call(ledger, session_id="of zed", user_id="zed").run()
        spared.run(step=2)
        approved.run()
    assert "no known gaps" in command("show", "spared").stdout
    assert "5 entries were lost between" in command("show", "cut short").stdout
    assert "its entries were lost" in command("show", "of zed", status=2).stderr
    assert [(one.finding, one.cause) for one in ledger.timeline("approved").findings] == [("not_checked", "lost")]
    assert {row["id"]: row["unchecked"] for row in listed()} == {"spared": 0, "cut short": 1, "approved": 2}
    assert [len(table("unseen", "--session", session)) for session in ["spared", "cut short"]] == [0, 1]

    command("erase", "--user", "zed", "--yes")
    assert not holds(directory, "zed") and ledger.timeline("cut short").gaps


def test_a_gap_that_only_stopped_a_call_says_that_nothing_was_lost(ledger, directory):
    call = Call(ledger).run()
    with unwritable(ledger, directory), pytest.raises(LedgerError):
        call.run(step=2)
    call.run(step=3)
    text = command("show", "s1").stdout
    assert "1 decision was stopped before acting" in text and "nothing was lost" in text


def test_dates_where_a_session_spans_days_and_unknown_authority_once(ledger):
    ledger.record({"decision": "tool_refused", "tool": "pay", "session_id": "short", **at("23:00")})
    Call(ledger).run(**at("23:00")).run(step=2, timestamp="2027-01-02T01:00:00Z").run(step=3)
    text = command("show", "s1").stdout
    assert "1  2027-01-01 23:00:00  pay" in text and "2  2027-01-02 01:00:00  pay" in text
    assert text.count("authority unknown") == 1
    assert "1  23:00:00  pay" in command("show", "short").stdout


def test_the_timeline_names_the_tool_that_ran(ledger):
    Call(ledger).ask().answer().run(tool="wipe")
    (step,) = ledger.timeline("s1").steps
    assert step.tool == "wipe" and step.findings[0].message == "wipe ran, but it was pay that was approved"
    assert ["for the tool pay" in event.detail for event in step.events[:3]] == [True, True, False]


def test_the_report_names_principals_and_keys_and_is_held_against_checkpoints(ledger, directory, tmp_path):
    for principal, status in [("bob", "returned"), ("ann", "returned"), ("ann", "raised"), ("zoe", "not_started")]:
        Call(ledger).run(status, authority={"mode": "user-auth", "principal": principal})
    ledger.close()
    with Ledger(directory) as other:
        stream = Call(other, session_id="other").record("tool_refused").stream
    assert [list(row.values()) for row in table("tools")] == [["pay", "user-auth", "3", "1", "ann, bob"]]
    (key,) = {row["key"] for row in table("writers")}
    assert command("verify", "--key", key) and f"{key}</code> for 2 streams, trusted here" in command("report").stdout

    (tmp_path / "kept").write_text(command("checkpoint").stdout)
    assert "agrees with the checkpoints kept elsewhere" in command("report", "--against", tmp_path / "kept").stdout
    shutil.rmtree(directory / stream)
    assert command("report").stderr == ""
    assert (
        "VERIFICATION FAILED" in command("report", "--session", "s1", "--against", tmp_path / "kept", status=1).stdout
    )


def test_following_a_file_prints_each_entry_once_also_after_it_is_rotated(tmp_path):
    path = tmp_path / "all.jsonl"
    with Ledger(tmp_path / "ledger") as ledger:
        for number in range(3):
            Call(ledger).refuse(args={"number": number})
    lines = next((tmp_path / "ledger").glob("*/*.jsonl")).read_text().splitlines(keepends=True)
    path.write_text(lines[0])
    words = [sys.executable, "-m", "agent_decision_ledger", "find", "--follow", "--json", "-n", "3", "--ledger", path]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as follower:
        try:
            printed = [follower.stdout.readline()]
            for text in [lines[0] + lines[1], lines[2]]:
                time.sleep(0.6)
                (tmp_path / "next").write_text(text)
                (tmp_path / "next").rename(path)
                printed.append(follower.stdout.readline())
        finally:
            follower.kill()
    assert printed == lines


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet", "ocsf", "bundle"])
def test_an_export_says_how_many_erased_entries_it_could_not_search(ledger, tmp_path, ending):
    Call(ledger).run(args={"to": "lee@example.com"}).run(step=2)
    ledger.close()
    command("erase", "--value", "lee@example.com", "--yes")
    output = ["--output", tmp_path / f"out.{ending}"]
    assert "2 erased entries could not be searched" in command("export", "--session", "s1", *output).stderr
    assert "could not be searched" not in command("export", *output).stderr


def resumed(ledger, answerer):
    """Only the request names its caller."""
    Call(ledger).ask(user_id="ann").answer(approver="dana", user_id=answerer).run(args={"to": "lee@example.com"})
    Call(ledger, session_id="s2", user_id="bob").ask().answer(approver="eve").run()
    ledger.close()


@pytest.mark.parametrize("subject", [["--user", "ann"], ["--session", "s1", "--user", "ann"]])
def test_erasing_a_caller_takes_the_entries_of_their_call_that_name_nobody(ledger, directory, subject):
    resumed(ledger, None)
    command("erase", *subject, "--yes")
    assert [entry["session_id"] for entry in ledger.entries() if "session_id" in entry] == ["s2"] * 4


@pytest.mark.parametrize("answerer", [None, "dana"])
@pytest.mark.parametrize("held", ["ann", "dana"])
def test_a_hold_on_a_user_keeps_the_whole_of_a_call_that_names_them_once(ledger, held, answerer):
    resumed(ledger, answerer)
    command("hold", "--user", held, "--reason", "case 41")
    command("prune", "--before", "2100-01-01", "--yes", status=1)
    assert [entry["session_id"] for entry in ledger.entries() if "session_id" in entry] == ["s1"] * 4


def test_a_hold_on_an_id_that_several_users_share_is_shown_as_none_of_theirs(namesakes):
    command("hold", "--session", "s1", "--reason", "case 41")
    (hold,) = [step for step in Reader().timeline("s1").steps if step.events[0].entry["kind"] == "hold"]
    assert hold.user_id is None


def test_erasing_one_of_several_sessions_does_not_offer_the_others(namesakes):
    assert "--value" not in command("erase", "--session", "s1", "--user", "bob", "--yes").stdout


def test_an_id_that_was_cut_is_found_by_the_whole(ledger):
    user, session = "u" * 600, "s" * 600
    Call(ledger, user_id=user, session_id=session).run()
    ledger.close()
    assert len(ledger.entries(user=user, session=session)) == 2
    assert len(table("calls", "--user", user, "--session", session)) == 1
    assert len(ledger.timeline(session, user=user).steps) == 1
    assert "2 entries" in command("hold", "--user", user, "--reason", "case 41").stdout
