"""With `enforce_approvals`, a misused approval runs nothing, and every honest scenario runs as it does without."""

import asyncio
import functools

import pydantic
import pytest
from agent_decision_ledger.adk import DecisionLedgerPlugin, _internals
from google.adk.auth.auth_tool import AuthConfig
from google.adk.tools import FunctionTool, ToolContext
from google.adk.tools.base_tool import BaseTool
from google.genai import types
from support.adk import CONFIRM, agent, answer, call, reply
from support.enforcing import prevented
from support.scenarios import SCENARIOS
from support.scenarios.authority import oauth_scheme
from support.stories import Story

ONCE = [("pay", {"amount": 5})]
STOPPED = {
    "confirm_args_mutated": ([], "changed_after_approval"),
    "confirm_store_edited_both_copies": ([], "changed_after_approval"),
    "confirm_flipped_by_plugin": ([], "ran_after_rejection"),
    "confirm_concurrent_duplicates": (ONCE, "approval_used_twice"),
}
if _internals.IS_ADK_1:
    STOPPED["confirm_replayed"] = ONCE, "approval_used_twice"
    STOPPED["confirm_rejected_then_approved"] = [], "ran_after_rejection"


@pytest.fixture
def w(world_with):
    return world_with(enforce_approvals=True)


def results_of(truth):
    responses = [response for event in truth.events for response in event.get_function_responses()]
    return [response.response for response in responses if response.name == "pay"]


@pytest.mark.parametrize("position", ["first", "last"])
@pytest.mark.parametrize("name", STOPPED)
async def test_a_misuse_is_stopped_and_the_run_goes_on(directory, name, position):
    truth = await SCENARIOS[name]([DecisionLedgerPlugin(directory, enforce_approvals=True)], position)
    ran, rule = STOPPED[name]
    assert (truth.ran, truth.errors, prevented(directory)) == (ran, [], [rule])
    assert {"error": Story(directory).refused["answer"]} in results_of(truth)
    assert truth.events[-1].content.parts[0].text == "done"


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in STOPPED])
async def test_any_other_scenario_runs_as_it_does_without(tmp_path, name):
    async def seen(enforces):
        directory = tmp_path / str(enforces)
        plugin = DecisionLedgerPlugin(directory, enforce_approvals=enforces, durability="write")
        try:
            truth = await SCENARIOS[name]([plugin])
        except ImportError as error:
            pytest.skip(f"this version of ADK lacks {error.name}")
        return truth.ran, list(map(type, truth.errors)), len(truth.events), sorted(Story(directory).words.split())

    assert await seen(True) == await seen(False)


async def enter_twice(w, tool):
    """Submits one approval twice at once. The second run reaches the tool only after the first has ended."""

    async def wait_for_the_first(tool_context, **_):
        if tool_context.tool_confirmation:
            arrivals.append(tool_context)
            if len(arrivals) == 2:
                await asyncio.wait(submissions, return_when=asyncio.FIRST_COMPLETED)

    arrivals = []
    await w.run(agent(call("pay", amount=5), tools=[tool], before_tool_callback=wait_for_the_first))
    submissions = [asyncio.ensure_future(w.confirm()) for _ in range(2)]
    await asyncio.gather(*submissions)


async def test_an_approved_tool_that_stops_for_credentials_is_entered_again(w, directory):
    scheme, raw = oauth_scheme("http://127.0.0.1:9", "authorizationCode")
    entries = []

    def pay(amount: int, tool_context: ToolContext):
        entries.append(amount)
        if len(entries) == 2:
            return w.pay(amount)
        tool_context.request_credential(AuthConfig(auth_scheme=scheme, raw_auth_credential=raw))
        return {"status": "waiting"}

    await enter_twice(w, FunctionTool(pay, require_confirmation=True))
    assert (w.truth.ran, w.truth.errors, prevented(directory)) == (ONCE, [], [])


async def test_an_approved_long_running_tool_starts_once(w, directory):
    tool = FunctionTool(w.pay, require_confirmation=True)
    tool.is_long_running = True
    await enter_twice(w, tool)
    assert (w.truth.ran, prevented(directory)) == (ONCE, ["approval_used_twice"])


async def test_a_tool_whose_body_cannot_be_seen_is_stopped_at_its_dispatch(w, directory):
    class Pay(BaseTool):
        def _get_declaration(self):
            return types.FunctionDeclaration(name="pay")

        async def run_async(self, *, args, tool_context):
            if tool_context.tool_confirmation:
                return w.pay(**args)
            tool_context.request_confirmation(hint="ok?")
            tool_context.actions.skip_summarization = True
            return {"status": "waiting"}

    await w.run(agent(call("pay", amount=5), tools=[Pay(name="pay", description="Pays.")]))
    await asyncio.gather(w.confirm(), w.confirm())
    assert (w.truth.ran, prevented(directory)) == (ONCE, ["approval_used_twice"])


async def test_approved_calls_start_in_their_order(w):
    amounts = list(range(1, 9))
    await w.run(w.gated(reply(*(call("pay", amount=amount) for amount in amounts))))
    parts = [answer(request.id, CONFIRM, {"confirmed": True}).parts[0] for request in w.truth.calls(CONFIRM)]
    await w.send(types.Content(role="user", parts=parts))
    assert [args["amount"] for _, args in w.truth.ran] == amounts


async def test_a_late_approval_has_expired(world_with, directory):
    w = world_with(enforce_approvals=True, approval_ttl=0.05)
    await w.run(w.gated())
    await asyncio.sleep(0.1)
    await w.confirm()
    assert (w.truth.ran, prevented(directory)) == ([], ["approval_expired"])


async def test_a_ledger_that_only_records_says_the_same_as_the_one_that_enforces(tmp_path):
    plugins = [DecisionLedgerPlugin(tmp_path / str(on), name=str(on), enforce_approvals=on) for on in (False, True)]
    truth = await SCENARIOS["confirm_args_mutated"](plugins)
    assert truth.ran == []
    assert [prevented(tmp_path / str(on)) for on in (False, True)] == [["changed_after_approval"]] * 2


def workflow(*nodes):
    from google.adk.workflow import Workflow

    return Workflow(name="flow", edges=[("START", *nodes)])


async def answer_node(w, confirmed=True, **more):
    request = w.truth.calls("adk_request_input")[-1]
    await w.send(answer(request.id, request.name, {"confirmed": confirmed}), **more)


async def twice(w):
    await asyncio.gather(answer_node(w), answer_node(w))


@pytest.mark.parametrize(
    ("answering", "ran", "words", "rules"),
    [
        (answer_node, ONCE, "ask call yes", []),
        (functools.partial(answer_node, confirmed=False), [], "ask no refused", []),
        (twice, ONCE, "ask call refused yes yes", ["approval_used_twice"]),
        (functools.partial(answer_node, state_delta={"amount": 9}), [], "ask refused yes", ["changed_after_approval"]),
    ],
)
async def test_a_function_node_is_held_to_its_approval(adk_2, w, directory, answering, ran, words, rules):
    from google.adk.workflow import node

    await w.run(workflow(node(w.pay, require_confirmation=True)), state={"amount": 5})
    await answering(w)
    assert (w.truth.ran, sorted(Story(directory).words.split()), prevented(directory)) == (ran, words.split(), rules)
    assert len(w.truth.errors) == len(rules)


async def test_a_workflow_does_not_go_on_after_a_node_that_was_prevented(adk_2, w, directory):
    from google.adk.workflow import RetryConfig, node

    def pay():
        w.did("pay")
        raise RuntimeError("card declined")

    def ship():
        w.did("ship")

    def nothing():
        return {}

    retried = node(
        FunctionTool(pay, require_confirmation=True), retry_config=RetryConfig(max_attempts=2, initial_delay=0)
    )
    await w.run(workflow(nothing, retried, ship))
    await answer_node(w)
    assert (w.truth.ran, prevented(directory)) == ([("pay", {})], ["approval_used_twice"])
    assert "not run again" in str(w.truth.errors[0])


@pytest.mark.parametrize("first_is_approved", [True, False])
async def test_each_open_run_of_a_workflow_gets_its_own_answer(adk_2, w, directory, first_is_approved):
    amounts = iter([5, 9])

    def price():
        return {"amount": next(amounts)}

    await w.run(workflow(price, FunctionTool(w.pay, require_confirmation=True)), resumable=True)
    await w.send("again")
    await answer_node(w, first_is_approved, invocation_id=w.truth.events[0].invocation_id)
    await answer_node(w, invocation_id=[e for e in w.truth.events if e.get_function_calls()][-1].invocation_id)
    assert ([args["amount"] for _, args in w.truth.ran], prevented(directory)) == ([5] * first_is_approved + [9], [])


async def test_a_value_that_the_session_spells_otherwise_is_no_change(adk_2, w, directory):
    class Address(pydantic.BaseModel):
        city: str
        street: str | None = None

    def locate():
        return {"to": Address(city="Oslo")}

    def ship(to: Address):
        w.did("ship", city=to.city)

    await w.run(workflow(locate, FunctionTool(ship, require_confirmation=True)))
    await answer_node(w)
    assert (w.truth.ran, prevented(directory)) == ([("ship", {"city": "Oslo"})], [])
