"""What holds for every adapter."""

import subprocess
import sys

import pytest
from agent_decision_ledger import Approver, declare
from agent_decision_ledger.bedrock import attach_ledger
from agent_decision_ledger.claude import DecisionLedgerHooks
from agent_decision_ledger.langgraph import DecisionLedgerHandler
from claude_agent_sdk import query
from langchain_core.tools import tool
from support import bedrock, claude, graphs
from support.outline import the


def test_no_framework_is_imported_until_its_adapter_is():
    loaded = "import sys, agent_decision_ledger; print(*{name.split('.')[0] for name in sys.modules})"
    names = subprocess.run([sys.executable, "-c", loaded], check=True, capture_output=True, text=True).stdout.split()
    assert not {"langgraph", "langchain_core", "claude_agent_sdk", "botocore"} & set(names)


@pytest.mark.parametrize("adapter", [DecisionLedgerHandler, DecisionLedgerHooks])
def test_wrong_options_fail_at_once(directory, adapter):
    with pytest.raises(ValueError, match="human"):
        adapter(directory, approver=Approver("dana", "person"))
    with pytest.raises(ValueError, match="durability"):
        adapter(directory, durability="fast")


@pytest.mark.parametrize("framework", ["langgraph", "claude", "bedrock"])
async def test_a_first_sink_that_is_no_directory_has_the_outcome_when_the_run_ends(service, framework):
    received = []

    def sink(batch):
        received.extend(batch)

    if framework == "langgraph":
        w, handler = graphs.World(None), DecisionLedgerHandler(sink)
        w.agent(graphs.reply(graphs.call("look", order=1)))
        await w.graph.ainvoke({"messages": "go"}, {"callbacks": [handler], "configurable": {"thread_id": "s"}})
    elif framework == "claude":
        hooks, program = DecisionLedgerHooks(sink), claude.Program(claude.call("look"))
        async for _ in hooks.watch(query(prompt="go", options=hooks.attach(), transport=program)):
            pass
    else:
        attach_ledger(client := service.client(), sink)
        service.invoke(client, bedrock.announced("look"), bedrock.observed())
    assert [entry.get("status") for entry in received[-2:]] == [None, "returned"]


async def test_a_declaration_belongs_to_the_innermost_frameworks_guard(directory):
    async def limit(*_):
        declare("inner-rule", outcome="deny")
        return claude.verdict("deny")

    @tool
    async def delegate():
        """Runs an agent of another framework."""
        await claude.run(DecisionLedgerHooks(directory), claude.Program(claude.call("pay")), hooks=claude.hook()(limit))

    w = graphs.World(directory, is_async=True)
    w.agent(graphs.reply(graphs.call("delegate")), tools=[delegate])
    await w.send()
    refusal = the(directory, "tool_refused")
    assert (refusal["tool"], refusal["policy"]["rule"]) == ("pay", "inner-rule")
