"""The options of enforcement, and the rules that it has beside the judge's."""

import asyncio
import copy
import json
import os
import pickle
import time
from datetime import timedelta

import boto3
import pytest
from agent_decision_ledger import CallPrevented, Ledger, Reader
from agent_decision_ledger.adapter import Answer, Run
from agent_decision_ledger.bedrock import attach_ledger
from agent_decision_ledger.claude import DecisionLedgerHooks
from support.corpus import KEY, MORE, ONE, asked_by_tool
from support.enforcing import approved, prevented, tries
from support.histories import Call
from support.ledgers import command, decisions


def test_it_is_off_by_default_and_leaves_nothing(directory):
    with Ledger(directory) as ledger:
        call = approved(ledger)
        assert [tries(call), tries(call)] == [True, True]
    assert not (directory / ".claims").exists()


def test_the_refusal_is_the_ledgers_and_names_the_finding(directory):
    with Ledger(directory, enforce_approvals=True) as ledger, pytest.raises(CallPrevented) as raised:
        approved(ledger).run(args=MORE)
    refusal = decisions(directory)[-1]
    assert (refusal["decision"], refusal["args"], refusal["answer"]) == ("tool_refused", MORE, str(raised.value))
    rule = "changed_after_approval"
    assert refusal["policy"] == {"source": "ledger", "rule": rule, "outcome": "deny", "basis": "observed"}


@pytest.mark.parametrize("choice", [{"pay": True}, {"note": False, "*": True}])
def test_it_can_be_on_for_some_tools(place, choice):
    ledger = place.worker(enforce_approvals=choice)
    note = approved(ledger, tool="note")
    assert ([tries(note), tries(note)], place.claims()) == ([True, True], "")
    pay = approved(ledger)
    assert [tries(pay), tries(pay)] == [True, False]


def test_a_request_expires_and_a_later_answer_does_not_renew_it(place):
    ledger = place.worker(approval_ttl={"pay": timedelta(seconds=0.2), "note": float("inf"), "*": 600})
    calls = [Call(ledger, tool).ask() for tool in ["pay", "note", "other"]]
    time.sleep(0.3)
    assert [tries(call.answer()) for call in calls] == [False, True, True]
    ledger.close()
    assert prevented(place.owner) == ["approval_expired"]


def test_a_question_that_is_put_twice_is_still_approved_once(place):
    call = Call(place.worker()).ask().ask().answer().answer()
    assert [tries(call), tries(call)] == [True, False]


def test_an_answer_that_came_before_its_request_allows_nothing(place):
    call = Call(place.worker())
    call.shared["confirmation_id"] = call.confirmation_id
    assert not tries(call.answer().ask())


def test_a_request_from_before_enforcement_allows_nothing(directory):
    with Ledger(directory) as earlier, Ledger(directory, enforce_approvals=True) as ledger:
        call = Call(earlier).ask()
        call.ledger = ledger
        assert not tries(call.answer())
        assert tries(call.ask().answer())
    assert prevented(directory) == ["request_not_seen"]


def test_chosen_ids_of_two_users_are_two_approvals(place):
    ledger, ids = place.worker(), {"invocation_id": "turn-1", "confirmation_id": "c1"}
    ann, bob = (Call(ledger, user_id=user, **ids).ask() for user in ["ann", "bob"])
    ann.answer()
    assert [tries(bob), tries(ann)] == [False, True]


def test_an_approval_that_no_entry_cites_is_found_by_its_step(place):
    call = Call(place.worker(), confirmation_id=None).ask()
    assert [tries(call), tries(call.answer()), tries(call)] == [False, True, False]


def test_a_tool_that_asks_for_itself_may_ask_again_but_not_act_on_a_made_up_approval(place):
    call = asked_by_tool(Call(place.worker()))
    assert tries(call, status="pending")
    assert not tries(call, confirmation={"resolution": "approved"})


def test_workers_with_keys_of_their_own_compare_all_but_what_is_masked(place, monkeypatch, tmp_path):
    first = place.worker()
    plain, changed, secret = (Call(first).ask(args=args).answer() for args in [ONE, ONE, ONE | KEY])
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "another host"))
    second = place.worker()
    assert [tries(plain, on=second, args=ONE), tries(changed, on=second, args=MORE)] == [True, False]
    with pytest.raises(CallPrevented, match="cannot be compared"):
        secret.run(on=second, args=ONE | KEY)
    assert tries(secret, args=ONE | KEY)


def test_arguments_that_are_not_kept_or_are_cut_are_still_compared(place):
    ledger, long = place.worker(no_args=["pay"]), "x" * 200_000
    for tool, args, other in [("pay", ONE, MORE), ("post", {"text": f"{long}a{long}"}, {"text": f"{long}b{long}"})]:
        call = Call(ledger, tool).ask(args=args).answer()
        assert [tries(call, args=other), tries(call, args=None), tries(call, args=args)] == [False, False, True]


def test_it_holds_in_a_copy_a_pickle_and_a_fork(place):
    ledger = place.worker(approval_ttl=timedelta(days=1))
    call = approved(ledger)
    if (child := os.fork()) == 0:
        os._exit(0 if tries(call) else 1)
    assert os.waitpid(child, 0)[1] == 0
    with copy.deepcopy(ledger) as copied, pickle.loads(pickle.dumps(ledger)) as unpickled:
        assert [tries(call, on=worker) for worker in (ledger, copied, unpickled)] == [False] * 3


async def test_tasks_that_race_have_one_winner(place):
    ledger = place.worker()
    call = approved(ledger)
    entry = {**call.shared, "decision": "tool_call", "args": call.args}
    ended = await asyncio.gather(*(ledger.arecord(entry) for _ in range(6)), return_exceptions=True)
    assert sorted(type(one).__name__ for one in ended) == ["CallPrevented"] * 5 + ["Receipt"]


async def started(run):
    [call] = run.replied([("pay", ONE, "c1")])
    await call.asked(request := os.urandom(16).hex())
    await call.answered(request, Answer("approved"))
    return call


async def test_a_wait_that_is_cancelled_gives_the_approval_back(place):
    ledger = place.worker()
    call = await started(Run([ledger], "test", session_id="s"))
    waiting = asyncio.ensure_future(call.started(ONE))
    for _ in range(3):
        await asyncio.sleep(0)
    waiting.cancel()
    while "unused" not in place.claims():
        await asyncio.sleep(0.01)
    await (execution := call.started(ONE))
    execution.ended()
    ledger.close()
    assert prevented(place.owner) == []


async def test_work_that_goes_on_keeps_its_approval_spent(directory):
    with Ledger(directory, enforce_approvals=True) as ledger:
        call = await started(Run([ledger], "test", session_id="s"))
        for goes_on in (False, True):
            await (execution := call.started(ONE))
            execution.ended("pending", goes_on=goes_on)
        with pytest.raises(CallPrevented, match="already spent"):
            await call.started(ONE)


async def test_a_call_that_one_ledger_stops_is_refused_in_all_and_spends_nothing(tmp_path):
    options = [{"enforce_approvals": True}, {"enforce_approvals": True, "approval_ttl": 1e-6}, {}]
    ledgers = [Ledger(tmp_path / str(number), **chosen) for number, chosen in enumerate(options)]
    call = await started(Run(ledgers, "test", session_id="s"))
    with pytest.raises(CallPrevented, match="expired"):
        await call.started(ONE)
    for number, ledger in enumerate(ledgers):
        ledger.close()
        assert prevented(tmp_path / str(number)) == ["approval_expired"]
    assert "unused" in "".join(path.read_text() for path in tmp_path.glob("0/.claims/*/*"))


def test_two_ledgers_of_a_run_cannot_share_claims(tmp_path):
    ledgers = [Ledger(tmp_path / name, enforce_approvals=True, claims=tmp_path / "claims") for name in "ab"]
    assert ledgers[0].shares_a_sink_with(ledgers[1])
    with pytest.raises(ValueError, match="share their claims"):
        Run(ledgers, "test")


def test_every_reader_shows_it_as_prevented(place):
    call = approved(ledger := place.worker(), session_id="s1").run()
    assert not tries(call)
    ledger.close()
    checked = command("check", "--ledger", place.owner).stdout
    assert "pay was prevented from running, because its approval was already spent by the run at 20" in checked
    assert "1 call was prevented from running" in checked
    [line] = command("check", "--json", "--ledger", place.owner).stdout.splitlines()
    assert [json.loads(line)[name] for name in ("finding", "fails", "cause")] == [
        "prevented",
        False,
        "approval_used_twice",
    ]
    shown = " ".join(command("show", "s1", "--ledger", place.owner).stdout.split())
    assert "PREVENTED before running, by the ledger (rule approval_used_twice)" in shown
    [step] = Reader(place.owner).timeline("s1").steps
    assert (step.state, step.verdict) == ("ran", "approved")


@pytest.mark.parametrize("first", ["bigquery://project/dataset/table", "stdout", "all.jsonl", print])
def test_a_first_sink_that_cannot_claim_needs_another_place(first, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"the first sink \(.*\) cannot do; give claims="):
        Ledger([first, "ledger"], enforce_approvals={"pay": True})
    with pytest.raises(ValueError, match="claims takes a PostgreSQL URL, or a directory"):
        Ledger("ledger", enforce_approvals=True, claims=first)
    assert Ledger(first, enforce_approvals=True, claims="claims").enforces_approvals
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"enforce_approvals": "false"}, "give True, False, or a mapping"),
        ({"enforce_approvals": ["pay"]}, "give True, False, or a mapping"),
        ({"enforce_approvals": True, "approval_ttl": 0}, "seconds above 0"),
        ({"enforce_approvals": True, "approval_ttl": "1h"}, "seconds above 0"),
        ({"enforce_approvals": True, "approval_ttl": float("nan")}, "seconds above 0"),
        ({"approval_ttl": 60}, "add enforce_approvals=True"),
        ({"claims": "claims"}, "add enforce_approvals=True"),
    ],
)
def test_a_wrong_option_is_named(directory, options, said):
    with pytest.raises(ValueError, match=said):
        Ledger(directory, **options)


def test_a_framework_that_runs_tools_elsewhere_refuses_the_option(directory):
    login = {"aws_access_key_id": "a", "aws_secret_access_key": "b", "region_name": "us-east-1"}
    client = boto3.client("bedrock-agent-runtime", endpoint_url="http://127.0.0.1:9", **login)
    with pytest.raises(ValueError, match="cannot be honoured: Bedrock runs"):
        attach_ledger(client, directory, enforce_approvals={"pay": True})
    with pytest.raises(ValueError, match="cannot be honoured: Claude runs"):
        DecisionLedgerHooks(directory, enforce_approvals=True)
    DecisionLedgerHooks(directory, enforce_approvals=False)


def test_a_call_that_was_pending_and_then_returns_has_spent_its_approval(place):
    call = approved(ledger := place.worker())
    receipt = call.record("tool_call", args=call.args)
    ledger.outcome(receipt, "pending")
    ledger.outcome(receipt, "returned")
    assert not tries(call)
