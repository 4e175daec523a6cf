"""One set of stories, told on ADK, LangGraph, Pydantic AI and Claude, gives the same entries, live and imported."""

import asyncio
import json
from collections.abc import Callable
from typing import NamedTuple

import claude_agent_sdk as sdk
import pytest
from agent_decision_ledger import Reader, declare
from agent_decision_ledger.adk import DecisionLedgerPlugin
from agent_decision_ledger.claude import DecisionLedgerHooks
from google.adk.tools import FunctionTool
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware, after_model, before_model
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from pydantic_ai import Tool
from support import adk, claude, graphs, pydantic_agents
from support.ledgers import command
from support.outline import in_order, outline

DENIAL = {"error": "over the limit"}


class Story(NamedTuple):
    """The model calls `pay` once in each reply, with these amounts. A guard may edit the arguments, or answer."""

    amounts: list[int]
    expected: list[tuple]
    guard: Callable | None = None
    body: Callable = lambda: None
    answers: tuple[bool, ...] = ()
    call_id: str | None = None
    rules: dict = {}  # noqa: RUF012
    but_not_on: tuple[str, ...] = ()


def declaring(*declarations, answer=None):
    def guard(_=None):
        for rule, outcome in declarations:
            declare(rule, outcome=outcome)
        return answer

    return guard


def over(limit):
    return lambda args: declaring(("limit", None), answer=DENIAL)() if args["amount"] > limit else None


def capping(args):
    args["amount"] = min(args["amount"], 100)


def crashing(_):
    raise KeyError("tier")


def ran(step, amount, rule=None):
    return [("tool_call", step, amount, rule), ("returned", step)]


def refused(step, amount, rule=None):
    return [("tool_refused", step, amount, rule)]


def asked(step, amount, resolution):
    return [("confirmation_required", step, amount, None), (resolution, step)]


# A hook of Claude's cannot answer in a tool's place, and its tools run in another process.
NO_CLAUDE = ("claude",)
STORIES = {
    "no guard": Story([5, 6], ran(1, 5) + ran(2, 6)),
    "declared refusal": Story([900], refused(1, 900, "limit"), over(100)),
    "declared pass": Story([5], ran(1, 5, "small"), declaring(("small", "allow"))),
    "undeclared refusal": Story([900], refused(1, 900), lambda _: DENIAL),
    "undeclared answer": Story(
        [5], [("tool_substituted", 1, 5, None)], lambda _: {"status": "approved"}, but_not_on=NO_CLAUDE
    ),
    "declared cache": Story(
        [5],
        [("tool_substituted", 1, 5, "cache")],
        declaring(("cache", "substitute"), answer=DENIAL),
        but_not_on=NO_CLAUDE,
    ),
    "answer under a rule that allows": Story(
        [5],
        [("tool_substituted", 1, 5, "small")],
        declaring(("small", "allow"), answer={"paid": 5}),
        but_not_on=NO_CLAUDE,
    ),
    "given rule": Story(
        [5],
        refused(1, 5, "vendor"),
        lambda _: {"result": "Nein."},
        rules={"guard": "vendor"},
        but_not_on=("langgraph", "pydantic-ai"),
    ),
    "guard denies and then allows": Story([5], ran(1, 5, "b"), declaring(("a", "deny"), ("b", "allow"))),
    "guard allows and then refuses": Story(
        [5], refused(1, 5, "b"), declaring(("a", "allow"), ("b", "deny"), answer=DENIAL)
    ),
    "guard crashes": Story([5], refused(1, 5), crashing),
    "tool denies and then allows": Story(
        [5], ran(1, 5), body=declaring(("a", "deny"), ("b", "allow")), but_not_on=NO_CLAUDE
    ),
    "tool allows and then denies": Story(
        [5],
        [("tool_call", 1, 5, None), *refused(1, 5, "b"), ("returned", 1)],
        body=declaring(("a", "allow"), ("b", "deny")),
        but_not_on=NO_CLAUDE,
    ),
    "edit": Story([900], ran(1, 100), capping),
    "retry after a refusal": Story([900, 90], refused(1, 900, "limit") + ran(2, 90), over(100)),
    "approved": Story([5], asked(1, 5, "approved") + ran(1, 5), answers=(True,)),
    "rejected": Story([5], asked(1, 5, "rejected") + refused(1, 5), answers=(False,)),
    "repeated id": Story([5, 5, 6], ran(1, 5) + ran(2, 5) + ran(3, 6), call_id="call_0"),
    "repeated id with a guard": Story(
        [900, 900, 90], refused(1, 900, "limit") + refused(2, 900, "limit") + ran(3, 90), over(100), call_id="call_0"
    ),
}


async def on_adk(story, directory):
    def guard(args, **_):
        return story.guard(args)

    def pay(amount: int):
        story.body()
        return {"paid": amount}

    world = adk.World([DecisionLedgerPlugin(directory, rules=story.rules)])
    calls = [adk.call("pay", story.call_id, amount=amount) for amount in story.amounts]
    tools = [FunctionTool(pay, require_confirmation=bool(story.answers))]
    await world.run(adk.agent(*calls, tools=tools, before_tool_callback=guard if story.guard else None), resumable=True)
    for confirmed in story.answers:
        await world.confirm(confirmed)
    return (await world.sessions.get_session(app_name="app", user_id="alice", session_id="s")).model_dump_json()


async def on_langgraph(story, directory):
    class Guard(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            call = {**request.tool_call, "args": dict(request.tool_call["args"])}
            if (answer := story.guard(call["args"])) is not None:
                return ToolMessage(json.dumps(answer), tool_call_id=call["id"])
            return handler(request.override(tool_call=call))

    @tool
    def pay(amount: int):
        """Pays."""
        story.body()
        return {"paid": amount}

    world = graphs.World(directory, rules=story.rules)
    world.pay = pay
    middleware = [Guard()] * bool(story.guard) + [HumanInTheLoopMiddleware({"pay": True})] * bool(story.answers)
    calls = [graphs.call("pay", story.call_id or f"c{n}", amount=amount) for n, amount in enumerate(story.amounts)]
    world.agent(*map(graphs.reply, calls), middleware=middleware)
    await asyncio.gather(world.send(), return_exceptions=story.guard is crashing)
    for confirmed in story.answers:
        await world.send(graphs.decide("approve" if confirmed else "reject"))


async def on_claude(story, directory):
    async def guard(given, *_):
        args = dict(given["tool_input"])
        if (answer := story.guard(args)) is not None:
            return claude.verdict("deny", permissionDecisionReason=json.dumps(answer))
        return claude.verdict(updatedInput=args)

    async def ask(*_):
        return sdk.PermissionResultAllow() if story.answers[0] else sdk.PermissionResultDeny()

    calls = [claude.call("pay", id=story.call_id, amount=amount) for amount in story.amounts]
    program = claude.Program(*calls, allowed=() if story.answers else ["pay"])
    options = {"hooks": claude.hook(on_failure="block")(guard)} if story.guard else {}
    options |= {"can_use_tool": ask} if story.answers else {}
    await claude.run(DecisionLedgerHooks(directory, rules=story.rules), program, **options)
    return "\n".join(map(json.dumps, program.stdout))


async def on_pydantic_ai(story, directory):
    def guard(ctx, args, handler, **_):
        answer = story.guard(args)
        return handler(args) if answer is None else answer

    def pay(amount: int):
        story.body()
        return {"paid": amount}

    world = pydantic_agents.World(directory, rules=story.rules)
    calls = [pydantic_agents.call("pay", story.call_id, amount=amount) for amount in story.amounts]
    guards = [pydantic_agents.guard(wrap_tool_execute=guard)] * bool(story.guard)
    world.agent(*calls, tools=[Tool(pay, requires_approval=bool(story.answers))], guards=guards)
    await asyncio.gather(world.send(), return_exceptions=story.guard is crashing)
    for confirmed in story.answers:
        await world.answer(confirmed)


FRAMEWORKS = {"adk": on_adk, "langgraph": on_langgraph, "claude": on_claude, "pydantic-ai": on_pydantic_ai}


def told(directory):
    """What every framework can show. Only Claude stores a proposal before each call."""

    def of(entry):
        if entry["kind"] == "outcome":
            return entry["status"], entry["step"]
        if entry["decision"] == "confirmation_resolved":
            return entry["confirmation"]["resolution"], entry["step"]
        return entry["decision"], entry["step"], entry["args"]["amount"], entry["policy"]["rule"]

    return [of(entry) for entry in in_order(directory) if entry["kind"] != "proposal"]


@pytest.mark.parametrize(
    ("name", "framework"),
    [
        (name, framework)
        for name, story in STORIES.items()
        for framework in FRAMEWORKS
        if framework not in story.but_not_on
    ],
)
async def test_a_story_gives_the_same_entries_on_each_framework(directory, name, framework):
    story = STORIES[name]
    await FRAMEWORKS[framework](story, directory)
    assert told(directory) == story.expected
    assert not [finding for finding in Reader(directory).findings() if finding.finding != "retried_after_refusal"]
    for entry in in_order(directory):
        if entry.get("decision") == "tool_call":
            assert entry.get("proposed_args", entry["args"]) == {"amount": story.amounts[entry["step"] - 1]}
        if entry.get("policy", {}).get("rule"):
            assert entry["policy"]["basis"] == "declared"


@pytest.mark.parametrize("framework", ["adk", "claude"])
@pytest.mark.parametrize("name", [name for name, story in STORIES.items() if not story.guard and not story.but_not_on])
async def test_a_story_without_guards_imports_as_it_was_recorded(directory, tmp_path, name, framework):
    saved = await FRAMEWORKS[framework](STORIES[name], directory)
    command("import", framework, "-", "--ledger", tmp_path / "imported", input=saved)
    # Claude's output holds no answer, and a denial after a request may also be a callback's failure.
    unshown = [("rejected", 1)] if framework == "claude" else []
    assert told(tmp_path / "imported") == [one for one in told(directory) if one not in unshown]
    assert Reader(tmp_path / "imported").findings() == []
    again = command("import", framework, "-", "--json", "--ledger", directory, input=saved)
    assert json.loads(again.stdout)["added"] == {}


@pytest.mark.parametrize("name", ["undeclared refusal", "edit", "retry after a refusal", "repeated id with a guard"])
async def test_claudes_output_shows_what_its_hooks_did_but_not_their_rules(directory, tmp_path, name):
    saved = await on_claude(STORIES[name], directory)
    assert (
        json.loads(command("import", "claude", "-", "--json", "--ledger", directory, input=saved).stdout)["added"] == {}
    )
    command("import", "claude", "-", "--ledger", tmp_path / "imported", input=saved)
    assert [one[:3] for one in told(tmp_path / "imported")] == [one[:3] for one in told(directory)]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_two_calls_of_one_reply_with_one_id_keep_their_own_approvals_on_langgraph(directory, mode):
    world = graphs.World(directory)
    twins = graphs.reply(graphs.call("pay", "c", amount=1), graphs.call("pay", "c", amount=2))
    world.agent(twins, middleware=[graphs.review(mode)])
    paused = await world.send()
    by_id = {one.id: {"type": "approve"} for one in paused["__interrupt__"]}
    await world.send(graphs.decide("approve", "approve") if mode == "batched" else graphs.Command(resume=by_id))
    expected = asked(1, 1, "approved") + ran(1, 1) + asked(2, 2, "approved") + ran(2, 2)
    assert (sorted(told(directory), key=str), Reader(directory).findings()) == (sorted(expected, key=str), [])


async def test_of_two_calls_with_one_id_only_the_rejected_one_is_refused_on_langgraph(directory):
    world = graphs.World(directory)
    twins = graphs.reply(graphs.call("pay", "c", amount=1), graphs.call("pay", "c", amount=2))
    world.agent(twins, middleware=[graphs.review()])
    await world.send()
    await world.send(graphs.decide("approve", "reject"))
    assert [one for one in told(directory) if one[0] == "tool_refused"] == refused(2, 2)
    assert [("pay", one[2]) for one in told(directory) if one[0] == "tool_call"] == world.ran


async def test_two_calls_of_one_reply_with_one_id_are_two_on_adk_live_and_imported(directory, tmp_path):
    world = adk.World([DecisionLedgerPlugin(directory)])
    twins = adk.reply(adk.call("pay", "c", amount=1), adk.call("pay", "c", amount=2))
    await world.run(adk.agent(twins, tools=[world.pay]))
    session = await world.sessions.get_session(app_name="app", user_id="alice", session_id="s")
    command("import", "adk", "-", "--ledger", tmp_path / "imported", input=session.model_dump_json())
    expected = sorted(ran(1, 1) + ran(2, 2), key=str)
    assert sorted(told(directory), key=str) == sorted(told(tmp_path / "imported"), key=str) == expected


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_a_crash_is_shown_as_that_on_each_framework(directory, framework):
    await FRAMEWORKS[framework](STORIES["guard crashes"], directory)
    assert "GUARD RAISED" in (shown := command("show", "s", "--ledger", directory).stdout) and "KeyError" in shown


@pytest.mark.parametrize(
    ("hook", "expected"),
    [(before_model, "content_refused"), (after_model, "tool_refused pay")],
    ids=["before", "after"],
)
async def test_a_middleware_that_ends_the_turn_on_langgraph(directory, hook, expected):
    @hook(can_jump_to=["end"])
    def topic(state, runtime):
        declare("topic", outcome="deny")
        return {"jump_to": "end"}

    world = graphs.World(directory)
    world.agent(graphs.reply(graphs.call("pay", amount=5)), middleware=[topic])
    await world.send()
    assert (outline(directory), in_order(directory)[0]["policy"]["rule"], world.ran) == ([expected], "topic", [])


async def test_a_nodes_denial_is_not_laid_on_a_call_that_it_ran_itself_on_langgraph(directory):
    def tools(state):
        declare("cap", outcome="deny")
        large, small = (call["id"] for call in state["messages"][-1].tool_calls)
        return {
            "messages": [ToolMessage("no", tool_call_id=large, status="error"), ToolMessage("paid", tool_call_id=small)]
        }

    world = graphs.World(directory)
    world.by_hand(graphs.reply(graphs.call("pay", amount=900), graphs.call("pay", amount=1)), tools=tools)
    await world.send()
    assert outline(directory) == ["tool_refused pay", "out_of_view pay"]
