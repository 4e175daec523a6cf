"""Where claims are kept: what they hold, what they cost, how they fail, and how they are cleared."""

import asyncio
import hashlib
import json
import re
from datetime import UTC, datetime

import pytest
from agent_decision_ledger import CallPrevented, Ledger, LedgerError, Reader
from agent_decision_ledger.adapter import Answer, Run
from support.corpus import ONE
from support.enforcing import approved, prevented, tries
from support.histories import Call
from support.ledgers import command, decisions


def test_they_name_nobody_and_share_no_digest_with_the_ledger(place):
    ledger = place.worker()
    ids = dict.fromkeys(["session_id", "user_id", "app", "invocation_id", "call_id", "confirmation_id"], "ann@x.test")
    call = Call(ledger, "mail_ann", **ids)
    call.args = {"to": "ann@x.test"}
    call.ask(confirmation={"hint": "Mail ann?"}).answer(approver="dana").run()
    ledger.close()
    stored = place.claims()
    assert "claim" in stored
    assert not re.search("ann|dana|mail", stored)
    of_ledger = set(re.findall("[0-9a-f]{16,}", json.dumps(Reader(place.owner).entries())))
    assert hashlib.sha256(b'{"to":"ann@x.test"}').hexdigest() in of_ledger
    assert not [digest for digest in of_ledger if digest in stored]


def test_an_agents_role_cannot_take_a_claim_back(table):
    url = table.agent()
    with Ledger(url, enforce_approvals=True) as ledger:
        approved(ledger).run()
    url = url.replace("s3cr3t/p@ss#word", "s3cr3t%2Fp%40ss%23word")
    assert table.server.psql(url, "SELECT COUNT(*) FROM decision_ledger_claims") == "3"
    for statement in ["DELETE FROM {}", "UPDATE {} SET mark = ''", "TRUNCATE {}"]:
        assert table.server.psql(url, statement.format("decision_ledger_claims")) is None
    assert table.server.psql(url, "SELECT COUNT(*) FROM decision_ledger") is None


def test_prune_clears_old_ones_and_revives_nothing(place):
    ledger = place.worker()
    spent, edited, unused = approved(ledger).run(), Call(ledger).ask().answer("edited", args=ONE), approved(ledger)
    edited.run(args=ONE)
    rejected = Call(ledger).ask().answer("rejected")
    reused = approved(ledger).run()
    before = ["prune", "--ledger", place.owner, "--before", datetime.now(UTC).isoformat()]
    reused.answer()
    fresh = approved(ledger)
    ledger.flush()

    stored = place.claims()
    assert "would remove the claims of 4 approvals" in command(*before).stdout
    assert place.claims() == stored
    assert json.loads(command(*before, "--yes", "--json").stdout)["claims_removed"] == 4
    assert len(place.claims()) < len(stored) / 2

    # The first is tried on what this worker remembers of it.
    assert not tries(unused)
    assert not tries(edited.answer("edited", args=ONE), args=ONE)
    assert [tries(call.answer()) for call in (spent, rejected, reused)] == [False] * 3
    assert tries(fresh)
    ledger.close()
    command("verify", "--ledger", place.owner)


def test_claims_apart_from_the_record_are_pruned_by_name(directory, table):
    with Ledger(directory, enforce_approvals=True, claims=table.url) as ledger:
        call = approved(ledger).run()
        assert not tries(call)
    assert not (directory / ".claims").exists()
    words = ["prune", "--ledger", directory, "--before", datetime.now(UTC).isoformat(), "--yes", "--claims"]
    assert "takes a directory or a PostgreSQL URL" in command(*words, "stdout", status=2).stderr
    assert "removed the claims of 1 approval" in command(*words, table.url).stdout
    assert table.rows("SELECT * FROM decision_ledger_claims") == []


def test_pruning_a_table_that_enforces_nothing_needs_no_right_on_claims(table):
    with Ledger(table.url) as ledger:
        Call(ledger).run()
    table.execute("GRANT ALL ON decision_ledger, decision_ledger_checkpoints TO steward")
    pruned = command("prune", "--ledger", table.url_for("steward"), "--before", datetime.now(UTC).isoformat(), "--yes")
    assert "removed 2 entries" in pruned.stdout


def test_a_missing_table_or_right_is_named_and_no_tool_runs(table, caplog):
    url = table.insert_only()
    table.execute("DROP TABLE decision_ledger_claims")
    with Ledger(url, enforce_approvals=True) as ledger:
        with pytest.raises(LedgerError, match=r"is missing.*run `decision-ledger doctor` as the owner"):
            Call(ledger).ask()
        assert "added the table" in command("doctor", table.url).stdout
        with pytest.raises(LedgerError, match='needs SELECT and INSERT on "decision_ledger_claims"'):
            Call(ledger).ask()
        assert not tries(Call(ledger, confirmation_id="c1"))
        assert tries(Call(ledger))
        assert "needs SELECT and INSERT" in ledger.health()["last_error"]
    assert prevented(table.url) == ["claim_failed"]
    assert "s3cr3t" not in caplog.text


def test_an_outage_stops_the_tool_whatever_on_failure_says_and_spends_nothing(directory, table):
    with Ledger(directory, enforce_approvals=True, claims=table.url, timeout=0.3, on_failure="continue") as ledger:
        call, other = approved(ledger), approved(ledger)
        with table.gate.outage():
            with pytest.raises(CallPrevented, match="could not be claimed"):
                call.run()
            with pytest.raises(LedgerError):
                other.answer("rejected")
            assert tries(Call(ledger))
        assert [tries(call), tries(call)] == [True, False]
        # The claims never got the rejection, and this worker knows of it.
        assert not tries(other)
    assert prevented(directory) == ["claim_failed", "approval_used_twice", "ran_after_rejection"]


def count_claims(table):
    return len(table.rows("""SELECT * FROM decision_ledger_claims WHERE mark LIKE '%"event":"claim"%'"""))


def test_a_claim_whose_reply_is_lost_is_still_its_makers(directory, table):
    with Ledger(directory, enforce_approvals=True, claims=table.url) as ledger:
        call = approved(ledger)
        sprung = table.gate.trap('"event":"claim"', landed=lambda: count_claims(table))
        assert [tries(call), tries(call)] == [True, False]
    assert (sprung.is_set(), count_claims(table)) == (True, 1)


def test_a_claim_that_was_made_too_late_is_given_back(directory, table):
    options = {"enforce_approvals": True, "claims": table.url, "timeout": 1}
    with Ledger(directory, **options) as ledger, Ledger(directory, **options) as other:
        call = approved(ledger)
        with table.gate.stalled():
            assert not tries(call)
        assert count_claims(table) == 1
        ledger.flush()
        assert tries(call, on=other)


async def test_claims_that_hang_hold_up_neither_the_loop_nor_other_calls(directory, table):
    with Ledger(directory, enforce_approvals=True, claims=table.url) as ledger:
        gated, plain = Run([ledger], "test", session_id="s").replied([("pay", ONE, "c1"), ("look", ONE, "c2")])
        await gated.asked("0" * 32)
        await gated.answered("0" * 32, Answer("approved"))
        with table.gate.stalled():
            waiting = asyncio.ensure_future(gated.started(ONE))
            await asyncio.sleep(0.05)
            await asyncio.wait_for(plain.started(ONE), 10)
            assert not waiting.done()
        await waiting


def test_a_plain_call_sends_nothing_and_each_step_of_an_approved_one_is_one_round_trip(directory, table):
    def round_trips(act):
        before = table.gate.round_trips
        act()
        return table.gate.round_trips - before

    with Ledger(directory, enforce_approvals=True, claims=table.url) as asker:
        approved(asker).run()
        assert round_trips(Call(asker).run) == 0
        call = Call(asker)
        assert round_trips(call.ask) == 1
    with Ledger(directory, enforce_approvals=True, claims=table.url) as call.ledger:
        approved(call.ledger)
        assert [round_trips(call.answer), round_trips(call.run), round_trips(call.ledger.flush)] == [1, 1, 0]


def list_of_the_approval(directory):
    [path] = [path for path in directory.glob(".claims/*/*") if '"answer"' in path.read_text()]
    return path


def test_a_torn_last_mark_was_never_made_and_a_damaged_one_stops_the_tool(directory):
    with Ledger(directory, enforce_approvals=True) as ledger, Ledger(directory, enforce_approvals=True) as other:
        call = approved(ledger)
        path = list_of_the_approval(directory)
        path.write_text(path.read_text() + '{"id":"torn')
        assert tries(call, on=other)
        path.write_text(path.read_text().replace('"claim"', '"clam'))
        assert not tries(call)
    assert prevented(directory) == ["claim_failed"]


def test_after_a_crash_between_the_claim_and_the_tool_the_timeline_says_that_it_is_spent(directory, tmp_path):
    """The claim's own entry goes to a ledger that is thrown away, as if it had never been written."""
    with Ledger(directory, enforce_approvals=True) as ledger:
        call = approved(ledger)
    with Ledger(tmp_path / "lost", enforce_approvals=True, claims=directory) as crashing:
        call.run(on=crashing)
    assert (
        "if a worker claimed it and then stopped, the approval is spent"
        in command("show", "s1", "--ledger", directory).stdout
    )
    with ledger:
        assert not tries(call)
    said = "already spent; no run on it is recorded, as when a worker stops between the claim and the tool"
    assert said in command("show", "s1", "--ledger", directory).stdout


def test_after_a_crash_in_the_tool_the_timeline_says_so_too(directory):
    with Ledger(directory, enforce_approvals=True) as ledger:
        approved(ledger).run(None)
    assert decisions(directory)[-1]["confirmation"]["enforced"]
    assert (
        "may or may not have acted, and its approval is spent"
        in command("show", "s1", "--ledger", directory, status=None).stdout
    )
