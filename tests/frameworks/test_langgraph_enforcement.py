"""With `enforce_approvals`, LangGraph runs a tool only as it was approved, and the run goes on either way."""

import time

import pytest
from agent_decision_ledger import CallPrevented
from agent_decision_ledger.langgraph import DecisionLedgerHandler, _recent
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from support.enforcing import prevented
from support.graphs import World, call, decide, model, reply, review
from support.ledgers import holds
from support.stories import Story

THREAD = {"configurable": {"thread_id": "s"}}
modes = pytest.mark.parametrize("mode", ["batched", "per_call"])


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def w(request, directory):
    return World(directory, request.param, enforce_approvals=True)


def edit_paused_call(w, **update):
    message = w.graph.get_state(THREAD).values["messages"][-1]
    message.tool_calls[0]["args"] = {"amount": 900}
    w.graph.update_state(THREAD, {"messages": [message]}, **update)


@modes
async def test_each_honest_answer_is_followed(w, directory, mode):
    edit = {"type": "edit", "edited_action": {"name": "pay", "args": {"amount": 1}}}
    w.agent(*(reply(call("look", order=n), call("pay", amount=n)) for n in (5, 6, 7)), middleware=[review(mode)])
    await w.send()
    for decision in ["approve", edit, "reject"]:
        await w.send(decide(decision, mode=mode))
    assert sorted(w.ran) == [("look", 5), ("look", 6), ("look", 7), ("pay", 1), ("pay", 5)]
    assert prevented(directory) == []


@modes
@pytest.mark.parametrize(("again", "rule"), [("approve", "approval_used_twice"), ("reject", "ran_after_rejection")])
async def test_an_answered_checkpoint_does_not_pay_again(w, directory, mode, again, rule):
    w.agent(reply(call("pay", amount=5)), middleware=[review(mode)])
    await w.send()
    paused = w.checkpoint_id()
    await w.send(decide("approve", mode=mode))
    *_, result, last = (await w.send(decide(again, mode=mode), checkpoint_id=paused))["messages"]
    assert (w.ran, prevented(directory)) == ([("pay", 5)], [rule])
    assert (result.status, result.tool_call_id, result.name, last.content) == ("error", "pay-5", "pay", "done")
    assert result.content.startswith("This call was not run")


async def test_a_call_that_is_edited_during_the_pause_does_not_run(w, directory):
    w.agent(reply(call("pay", amount=5)), middleware=[review()])
    await w.send()
    edit_paused_call(w)
    await w.send(decide("approve"))
    assert (w.ran, prevented(directory)) == ([], ["changed_after_approval"])


async def test_a_review_that_is_skipped_by_an_update_lets_nothing_run(w, directory):
    w.agent(reply(call("pay", amount=5), call("look", order=1)), middleware=[review()])
    await w.send()
    w.graph.update_state(THREAD, {"messages": []}, as_node="HumanInTheLoopMiddleware.after_model")
    await w.send(None)
    assert (w.ran, prevented(directory)) == ([("look", 1)], ["ran_without_approval"])


async def test_an_approval_waits_for_another_worker_to_run_it(w, directory):
    w.agent(reply(call("pay", amount=5)), middleware=[review()])
    w.graph.interrupt_before_nodes = ["tools"]
    await w.send()
    await w.send(decide("approve"))
    assert w.ran == []
    approved = w.checkpoint_id()
    await w.send(None)
    await w.send(None, checkpoint_id=approved)
    assert (w.ran, prevented(directory)) == ([("pay", 5)], ["approval_used_twice"])


@modes
async def test_an_approved_tool_that_stops_for_a_code_is_entered_again(w, directory, mode):
    @tool
    def pay(amount: int):
        """Pay."""
        w.ran.append((amount, interrupt("Which code did you get?")))

    w.pay = pay
    w.agent(reply(call("pay", amount=5)), middleware=[review(mode)])
    await w.send()
    await w.send(decide("approve", mode=mode))
    paused = w.checkpoint_id()
    await w.send(Command(resume="1234"))
    assert (w.ran, prevented(directory)) == ([(5, "1234")], [])
    await w.send(Command(resume="1234"), checkpoint_id=paused)
    assert (w.ran, prevented(directory)) == ([(5, "1234")], ["approval_used_twice"])


@pytest.mark.parametrize("said", [True, False])
async def test_a_tool_that_asks_for_itself_is_told_the_answer(w, directory, said):
    @tool
    def pay(amount: int):
        """Pay."""
        w.ran.append(interrupt({"amount": amount}))

    w.pay = pay
    w.agent(reply(call("pay", amount=5)))
    await w.send()
    await w.send(None)
    await w.send(Command(resume=said))
    assert (w.ran, prevented(directory)) == ([said], [])


async def test_a_tool_node_that_handles_no_errors_goes_on_too(w, directory):
    def gate(state):
        interrupt({"id": "pay-5"})

    w.by_hand(reply(call("pay", amount=5)), gate=gate, tools=ToolNode([w.pay], handle_tool_errors=False))
    await w.send()
    ended = await w.send(Command(resume=False))
    assert (w.ran, ended["messages"][-1].status, prevented(directory)) == ([], "error", ["ran_after_rejection"])


async def test_a_retry_of_an_approved_call_is_a_second_run(directory):
    @wrap_tool_call
    def twice(request, handler):
        handler(request)
        return handler(request)

    w = World(directory, enforce_approvals=True)
    w.agent(reply(call("pay", amount=5)), middleware=[twice, review()])
    await w.send()
    await w.send(decide("approve"))
    assert (w.ran, prevented(directory)) == ([("pay", 5)], ["approval_used_twice"])


async def test_other_handlers_hear_that_the_tool_did_not_start(w, tmp_path):
    class Tracer(BaseCallbackHandler):
        def on_tool_error(self, error, **_):
            heard.append(type(error))

    heard, other = [], DecisionLedgerHandler(tmp_path / "other")
    w.agent(reply(call("pay", amount=5)), middleware=[review()])
    w.graph = w.graph.with_config(callbacks=[Tracer(), other])
    await w.send()
    edit_paused_call(w)
    await w.send(decide("approve"))
    assert (w.ran, heard, Story(tmp_path / "other").outcome["status"]) == ([], [CallPrevented], "not_started")


def test_an_answer_that_overtakes_its_checkpoint_is_not_lost(directory):
    class Slow(InMemorySaver):
        def put_writes(self, *arguments, **keywords):
            time.sleep(0.1)
            super().put_writes(*arguments, **keywords)

    w = World(directory)
    graph = create_agent(model(reply(call("pay", amount=5))), [w.pay], middleware=[review()], checkpointer=Slow())
    graph = graph.with_config(callbacks=[DecisionLedgerHandler(directory, enforce_approvals=True)])
    for update in graph.stream({"messages": "go"}, THREAD, stream_mode="updates"):
        if "__interrupt__" in update:
            graph.invoke(decide("approve"), THREAD)
    assert (w.ran, Story(directory).words, prevented(directory)) == ([("pay", 5)], "ask yes call", [])


@pytest.mark.parametrize("is_another_process", [False, True])
async def test_calls_that_one_task_asks_about_in_turn_each_follow_their_answer(directory, is_another_process):
    calls = [{**call("pay", amount=amount), "type": "tool_call"} for amount in (5, 6)]

    @entrypoint(checkpointer=InMemorySaver())
    def careless(_):
        for one in calls:
            interrupt({"tool_call": one})
        return [w.pay.invoke(one) for one in calls]

    w = World(directory, enforce_approvals=True)
    w.graph = careless
    for given in ["go", Command(resume=True), Command(resume=False)]:
        if is_another_process:
            _recent._interrupts.clear()
        await w.send(given)
    assert (w.ran, prevented(directory)) == ([("pay", 5)], ["ran_after_rejection"])
    assert sorted(Story(directory).words.split()) == ["ask", "ask", "call", "no", "refused", "yes"]


async def test_a_runtime_that_is_injected_by_its_name_is_no_argument(w, directory):
    @tool
    def pay(amount: int, runtime):
        """Pay."""
        w.ran.append(amount)

    w.pay = pay
    w.agent(reply(call("pay", amount=5)), middleware=[review()])
    await w.send("my secret wish")
    await w.send(decide("approve"))
    assert (w.ran, Story(directory).call["args"], holds(directory, "secret wish")) == ([5], {"amount": 5}, False)
