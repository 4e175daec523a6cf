"""Guards that stand where few would look for them."""

import pytest
from agent_decision_ledger.adk import DecisionLedgerPlugin
from support.adk import World, agent, call, content, deny, guard, reply, text
from support.ledgers import command


async def test_a_subclass_of_the_plugin_may_refuse(directory, story):
    class Strict(DecisionLedgerPlugin):
        async def before_tool_callback(self, **_):
            return {"error": "no"}

    w = World([Strict(directory, name="strict")])
    await w.run(w.payer())
    assert (w.truth.ran, story().words, story().refused["policy"]["by"]) == ([], "refused", "strict")


async def test_a_guard_that_consults_an_agent_hides_no_later_guard(w, story):
    async def judge(**_):
        await World(w.extra).run(agent(name="judge"))

    await w.run(w.payer(before_tool_callback=[judge, deny]))
    assert (w.truth.ran, story().words, story().refused["policy"]["by"]) == ([], "refused", "deny")


def drop(event):
    event.content.parts.pop()


def replace(event):
    event.content = content(text("no"))


@pytest.mark.parametrize("edit", [drop, replace])
async def test_a_call_taken_out_of_its_event_was_refused(w, story, edit):
    editor = guard(on_event=lambda event, **_: edit(event) if event.get_function_calls() else None)
    await w.run(agent(reply(text("why"), call("pay", amount=5)), tools=[w.pay]), editor)
    entry = story().refused
    assert (w.truth.ran, story().words, entry["policy"]["by"]) == ([], "refused", "guard")
    assert (entry["args"], entry["step"], entry["model_rationale"]["text"]) == ({"amount": 5}, 1, "why")


async def test_arguments_edited_in_the_event_name_the_editor(w, story):
    def edit(event, **_):
        event.content = event.content.model_copy(deep=True)
        for asked in event.get_function_calls():
            asked.args["amount"] = 9

    await w.run(w.payer(), guard(on_event=edit))
    entry = story().call
    assert (w.truth.ran, story().words) == ([("pay", {"amount": 9})], "call")
    assert (entry["proposed_args"], entry["checks"][0]) == ({"amount": 5}, {"by": "guard", "verdict": "changed"})


async def test_a_guard_that_asks_after_the_tool_is_named(w, story, directory):
    def ask(tool_context, **_):
        tool_context.request_confirmation(hint="Keep it?")

    await w.run(w.payer(), guard(after_tool=ask))
    assert (story().words, story().ask["policy"]["by"], story().ask["step"]) == ("call ask", "guard", 1)
    command("check", "--ledger", directory)
