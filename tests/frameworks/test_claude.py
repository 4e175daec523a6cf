import asyncio
import contextlib
import json

import anyio
import claude_agent_sdk as sdk
import pytest
from agent_decision_ledger import Approver, LedgerError, declare
from agent_decision_ledger.claude import DecisionLedgerHooks
from claude_agent_sdk import PermissionResultAllow as Allow
from claude_agent_sdk import PermissionResultDeny as Deny
from claude_agent_sdk.types import PermissionRuleValue
from support.claude import Program, Replay, answering, call, hook, run, verdict
from support.ledgers import command, holds
from support.outline import all_of, outline, the

ASKED = ["proposal pay", "confirmation_required pay"]
RAN = ["tool_call pay", "returned pay"]


@pytest.fixture
def hooks(directory):
    return DecisionLedgerHooks(directory, approver=lambda context: Approver("dana", "human"))


def always(tool, content=None, destination="session"):
    rules = [PermissionRuleValue(tool, content)]
    return Allow(updated_permissions=[sdk.PermissionUpdate("addRules", rules, "allow", destination=destination)])


async def test_a_call_is_proposed_before_it_runs_and_recorded_once_it_has(hooks, directory):
    program = Program(call("look", "checking", token="tok_0123456789"), call("look", fails=True))
    before = []
    program.on_run = lambda: before.append(outline(directory)[-1])
    messages = await run(hooks, program)
    assert before == ["proposal look"] * 2
    assert outline(directory) == [
        f"{word} look" for end in ("returned", "raised") for word in ("proposal", "tool_call", end)
    ]
    first, second = all_of(directory, "tool_call")
    assert (first["evidence"], first["policy"]["source"], first["authority"]["mode"]) == (
        "reported",
        "unknown",
        "unknown",
    )
    assert (first["model_rationale"]["text"], second["model_rationale"]["text"]) == ("checking", None)
    assert (first["step"], second["step"], first["invocation_id"]) == (1, 2, second["invocation_id"])
    assert first["attempt_id"] == all_of(directory, "proposal")[0]["attempt_id"]
    assert not holds(directory, "tok_0123456789")
    assert [type(message) for message in messages][-1] is sdk.ResultMessage and len(messages) == 6


async def test_a_slow_reader_loses_no_rationale(hooks, directory):
    program = Program(call("look", "first"), call("look", "second"))
    async for _ in hooks.watch(sdk.query(prompt="go", options=hooks.attach(), transport=program)):
        while len(program.ran) < 2:
            await asyncio.sleep(0.001)
    assert [entry["model_rationale"]["text"] for entry in all_of(directory, "tool_call")] == ["first", "second"]


async def test_the_hooks_alone_record_calls_and_answers(hooks, directory):
    options = hooks.attach(hooks.attach(sdk.ClaudeAgentOptions(can_use_tool=answering(Allow()))))
    async for _ in sdk.query(prompt="go", options=options, transport=Program(call("pay", amount=5))):
        pass
    assert outline(directory) == [*ASKED, "approved pay", *RAN]


def test_a_client_on_trio(hooks, directory):
    pytest.importorskip("trio")

    async def converse():
        options = hooks.attach(sdk.ClaudeAgentOptions(can_use_tool=answering(Allow())))
        async with sdk.ClaudeSDKClient(options, Program(call("pay", amount=5))) as client:
            await client.query("go")
            async for _ in hooks.watch(client.receive_response()):
                pass

    anyio.run(converse, backend="trio")
    assert outline(directory) == [*ASKED, "approved pay", *RAN]


def test_other_hooks_may_be_attached_only_for_another_ledger(hooks, directory, tmp_path):
    options = DecisionLedgerHooks(tmp_path / "other").attach(hooks.attach())
    assert hooks.attach(options) is options
    with pytest.raises(ValueError, match="each decision twice"):
        DecisionLedgerHooks(directory).attach(options)


def test_attaching_adds_no_permission_callback_and_leaves_the_original(hooks):
    original = sdk.ClaudeAgentOptions()
    assert (hooks.attach(original).can_use_tool, original.hooks) == (None, None)


async def edits_in_place(tool, args, context):
    args["amount"] = 3
    return Allow()


async def crashes(*_):
    raise RuntimeError("no approver is awake")


@pytest.mark.parametrize(
    ("ask", "then", "amounts"),
    [
        (answering(Allow()), ["approved pay", *RAN], [5]),
        (answering(Allow(updated_input={"amount": 5})), ["approved pay", *RAN], [5]),
        (answering(Allow(updated_input={"amount": 3})), ["edited pay", *RAN], [3]),
        (edits_in_place, ["edited pay", *RAN], [3]),
        (answering(Deny(message="too much")), ["rejected pay", "tool_refused pay"], []),
        (crashes, ["unknown pay", "tool_refused pay"], []),
    ],
)
async def test_answers_of_the_permission_callback(hooks, directory, ask, then, amounts):
    program = Program(call("pay", "it is due", amount=5), title="Pay 5?")
    await run(hooks, program, can_use_tool=ask)
    assert (outline(directory), [args["amount"] for _, args in program.ran]) == ([*ASKED, *then], amounts)
    request, answer, attempt = all_of(directory, "decision")
    assert request["confirmation_id"] == answer["confirmation_id"] == attempt["confirmation_id"]
    assert (request["args"], request["confirmation"]["hint"]) == ({"amount": 5}, "Pay 5?")
    assert answer["confirmation"]["approver"] == (None if ask is crashes else "dana")
    assert attempt["model_rationale"]["text"] == "it is due"
    if amounts == [3]:
        assert (answer["args"], attempt["args"], attempt["proposed_args"]) == ({"amount": 3},) * 2 + ({"amount": 5},)


async def test_a_prompt_that_is_cancelled(hooks, directory):
    asked = asyncio.Event()

    async def never(*_):
        asked.set()
        await asyncio.Event().wait()

    await run(hooks, Program(call("pay", amount=5), cancels=asked), can_use_tool=never)
    assert outline(directory) == [*ASKED, "cancelled pay"]


async def test_later_calls_cite_a_standing_grant_and_get_no_confirmation(hooks, directory):
    commands = ["git status", "git status --short", "git status && rm -r .", "git statusx"]
    program = Program(*(call("Bash", command=one) for one in commands), call("look"))
    await run(hooks, program, can_use_tool=answering(always("Bash", "git status *", "localSettings")))
    answer = the(directory, "confirmation_resolved")
    grant = answer["confirmation"]["grant"]
    assert (grant["scope"], grant["terms"][0]["rules"][0]["ruleContent"]) == ("persistent", "git status *")
    calls = all_of(directory, "tool_call")
    assert [entry.get("grant_id") for entry in calls] == [None, answer["confirmation_id"], None, None, None]
    assert (calls[1]["policy"]["source"], calls[1]["policy"]["basis"]) == ("grant", "inferred")
    assert (calls[1]["confirmation"]["required"], calls[1].get("confirmation_id")) == (False, None)


@pytest.mark.parametrize(
    ("answer", "prompt"),
    [
        (always("pay"), {"auto_mode_unchecked": True}),
        (Allow(updated_permissions=[sdk.PermissionUpdate("addRules")]), {}),
    ],
)
async def test_a_grant_that_is_discarded_is_not_recorded(hooks, directory, answer, prompt):
    await run(hooks, Program(call("pay", amount=5), **prompt), can_use_tool=answering(answer))
    assert "grant" not in the(directory, "confirmation_resolved")["confirmation"]


async def test_a_hook_that_denies_is_named_with_its_rule(hooks, directory):
    async def refund_limit(*_):
        declare("over-100", revision=2)
        return verdict("deny", permissionDecisionReason="too much")

    program = Program(call("pay", "due", amount=900))
    await run(hooks, program, hooks=hook()(refund_limit))
    refusal = the(directory, "tool_refused")
    assert (outline(directory), program.ran, refusal["answer"]) == (["tool_refused pay"], [], "too much")
    assert refusal["policy"].pop("location").startswith("test_claude.py:")
    assert refusal["policy"] == {
        **{"source": "callback", "rule": "over-100", "outcome": "deny"},
        **{"by": "refund_limit", "revision": "2", "basis": "declared"},
    }


async def test_a_hooks_allow_that_loses_to_a_deny_rule_is_a_refusal(hooks, directory):
    program = Program(call("pay", amount=5), denied=["pay"])
    await run(hooks, program, hooks=hook()(answering(verdict("allow"))))
    assert (outline(directory), program.ran) == (["proposal pay", "tool_refused pay"], [])
    policy = the(directory, "tool_refused")["policy"]
    assert (policy["source"], policy["by"], policy["rule"]) == ("framework", "rule", None)


async def test_a_hook_that_edits_and_a_hook_that_raises(hooks, directory):
    matchers = [sdk.HookMatcher(hooks=[crashes, answering(verdict(updatedInput={"order": 2}))])]
    await run(hooks, Program(call("look", order=1)), hooks={"PreToolUse": matchers})
    entry = the(directory, "tool_call")
    assert (entry["args"], entry["proposed_args"]) == ({"order": 2}, {"order": 1})
    assert entry["checks"] == [{"by": "crashes", "verdict": "raised"}, {"by": "ask", "verdict": "changed"}]


async def test_a_hook_that_asks_is_the_one_that_escalated(hooks, directory):
    await run(hooks, Program(call("look")), hooks=hook()(answering(verdict("ask"))), can_use_tool=answering(Allow()))
    assert the(directory, "confirmation_required")["policy"]["source"] == "callback"


async def test_a_deferred_call_is_answered_by_the_hook_that_sees_it_again(hooks, directory):
    for decision in ("defer", "allow"):
        await run(hooks, Program(call("pay", id="toolu_1", amount=5)), hooks=hook()(answering(verdict(decision))))
    assert [word for word in outline(directory) if word != "proposal pay"] == [ASKED[1], "approved pay", *RAN]
    assert len({entry["confirmation_id"] for entry in all_of(directory, "decision")}) == 1


async def test_a_blocked_prompt(hooks, directory):
    blocks = hook("UserPromptSubmit")(answering({"decision": "block", "reason": "off topic"}))
    await run(hooks, Program(call("look")), hooks=blocks)
    assert (outline(directory), the(directory, "content_refused")["stage"]) == (["content_refused"], "input")


async def test_a_sub_agents_call_hangs_under_its_parent(hooks, directory):
    await run(hooks, Program(call("look", id="toolu_agent"), call("look", parent="toolu_agent")))
    parent, child = all_of(directory, "tool_call")
    assert child["parent_attempt_id"] == parent["attempt_id"]


@pytest.mark.parametrize(("on_failure", "runs"), [("stop", 0), ("continue", 1)])
async def test_a_call_that_cannot_be_stored(unwritable, on_failure, runs):
    program = Program(call("pay", amount=5))
    with contextlib.suppress(LedgerError):  # from `close`, after the run
        await run(DecisionLedgerHooks(unwritable, on_failure=on_failure), program, can_use_tool=answering(Allow()))
    assert (len(program.ran), program.stdout[-1]["type"]) == (runs, "result")


async def test_importing_the_same_run_adds_nothing_and_elsewhere_gives_the_same(hooks, directory, tmp_path):
    program = Program(call("look"), call("pay", amount=5), call("wipe"), denied=["wipe"])
    await run(hooks, program, can_use_tool=answering(Allow()))
    live, stdout = outline(directory), "\n".join(map(json.dumps, program.stdout))
    for ledger in (directory, tmp_path / "other"):
        command("import", "claude", "-", "--ledger", ledger, input=stdout)
        assert outline(ledger) == live


@pytest.mark.parametrize(
    ("name", "answer", "expected"),
    [
        ("claude-hooks-bypass", None, ["proposal", "tool_call", "returned"]),
        ("claude-rule-denied", None, ["tool_refused"]),
        ("claude-ask-denied", Deny(), ["confirmation_required", "rejected", "tool_refused"]),
        ("claude-ask-always-allow", Allow(), ["confirmation_required", "approved", "tool_call", "returned"]),
    ],
)
async def test_recordings_through_the_sdk(hooks, directory, recording, name, answer, expected):
    await run(hooks, Replay(recording(name)[1]), can_use_tool=answer and answering(answer))
    assert outline(directory) == [f"{word} Bash" for word in expected]
