"""Failures, cancellations, sub-agents, workflows and the other ways in which a tool runs, or does not."""

import asyncio
import contextlib

from google.adk.models.llm_response import LlmResponse
from google.adk.tools import AgentTool, FunctionTool, LongRunningFunctionTool, ToolContext
from google.genai import types

from support.adk import (
    agent,
    answer,
    blocked_content,
    call,
    content,
    guard,
    reply,
    scenario,
    text,
)


@scenario
async def unknown_tool(w):
    await w.run(agent(call("ghost"), tools=[w.pay]))


@scenario
async def missing_argument(w):
    await w.run(agent(call("pay"), tools=[w.pay]))


@scenario
async def surplus_argument(w):
    await w.run(agent(call("pay", amount="5", dry_run=True), tools=[w.pay]))


def _failing(w):
    async def boom():
        w.did("boom")
        await asyncio.sleep(0.01)
        raise ValueError("bad")

    return boom


def _slow(w):
    async def slow():
        w.did("slow")
        await asyncio.sleep(30)

    return slow


@scenario
async def tool_raises(w):
    await w.run(agent(call("boom"), tools=[_failing(w)]))


@scenario
async def tool_error_masked(w):
    await w.run(agent(call("boom"), tools=[_failing(w)]), guard(on_tool_error=lambda **_: {"ok": True}))


@scenario
async def sibling_fails(w):
    step = reply(call("pay", amount=5), call("slow"), call("boom"))
    await w.run(agent(step, tools=[w.pay, _slow(w), _failing(w)]))


@scenario
async def cancelled(w):
    await w.start(agent(call("slow"), tools=[_slow(w)]))
    task = asyncio.create_task(w.send())
    while not w.truth.ran and not task.done():
        await asyncio.sleep(0.005)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


@scenario
async def caller_stops_reading(w):
    await w.start(w.payer())
    stream = w.runner.run_async(user_id="alice", session_id="s", new_message=content(text("go"), role="user"))
    w.truth.events.append(await anext(stream))
    await stream.aclose()


@scenario
async def long_running(w):
    def job():
        w.did("job")

    await w.run(agent(call("job"), tools=[LongRunningFunctionTool(job)]))
    await w.send(answer(w.truth.calls("job")[0].id, "job", {"state": "finished"}))


@scenario
async def transfer(w):
    await w.run(agent(call("transfer_to_agent", agent_name="child"), sub_agents=[w.payer(name="child")]))


@scenario
async def transfer_by_side_effect(w):
    def route(tool_context: ToolContext):
        w.did("route")
        tool_context.actions.transfer_to_agent = "child"

    await w.run(agent(call("route"), tools=[route], sub_agents=[w.payer(name="child")]))


@scenario
async def transfer_forbidden(w):
    step = call("transfer_to_agent", agent_name="nobody")
    await w.run(agent(step, sub_agents=[w.payer(name="child")]))


@scenario
async def agent_tool(w):
    await w.run(agent(call("child", request="x"), tools=[AgentTool(w.payer(name="child"))]))


@scenario
async def agent_tool_child_blocked(w):
    def block(invocation_context):
        return blocked_content() if invocation_context.agent.name == "child" else None

    root = agent(call("child", request="x"), tools=[AgentTool(w.payer(name="child"))])
    await w.run(root, guard(before_run=block, on_user_message=lambda user_message, **_: user_message))


@scenario
async def agent_tool_isolated(w):
    tool = AgentTool(w.payer(name="child"), include_plugins=False)
    await w.run(agent(call("child", request="x"), tools=[tool]))


@scenario
async def agent_tool_confirmation(w):
    await w.run(agent(call("child", request="x"), tools=[AgentTool(w.gated(name="child"))]))


@scenario
async def code_executor(w):
    from google.adk.code_executors.base_code_executor import BaseCodeExecutor
    from google.adk.code_executors.code_execution_utils import CodeExecutionResult

    class Recorder(BaseCodeExecutor):
        def execute_code(self, invocation_context, code_execution_input):
            w.did("<code>", code=code_execution_input.code)
            return CodeExecutionResult(stdout="1")

    await w.run(agent(text("```python\nprint(1)\n```"), code_executor=Recorder()))


@scenario
async def model_side_search(w):
    from google.adk.tools import google_search

    step = reply(text("found"), grounding_metadata=types.GroundingMetadata(web_search_queries=["q"]))
    await w.run(agent(step, model="gemini-2.5-flash", tools=[google_search]))


@scenario
async def model_safety_block(w):
    blocked = types.Candidate(
        finish_reason="SAFETY",
        safety_ratings=[types.SafetyRating(category="HARM_CATEGORY_DANGEROUS_CONTENT", blocked=True)],
    )
    await w.run(agent(LlmResponse.create(types.GenerateContentResponse(candidates=[blocked]))))


@scenario
async def model_prompt_block(w):
    feedback = types.GenerateContentResponsePromptFeedback(block_reason="PROHIBITED_CONTENT")
    await w.run(agent(LlmResponse.create(types.GenerateContentResponse(prompt_feedback=feedback))))


@scenario
async def live(w):
    from google.adk.agents.live_request_queue import LiveRequestQueue

    await w.start(w.payer())
    queue = LiveRequestQueue()
    queue.send_content(content(text("go"), role="user"))
    stream = w.runner.run_live(user_id="alice", session_id="s", live_request_queue=queue)
    async with asyncio.timeout(10), contextlib.aclosing(stream):
        async for event in stream:
            w.truth.events.append(event)
            if event.turn_complete:
                break


def workflow_of(*nodes):
    from google.adk.workflow import Workflow

    return Workflow(name="flow", edges=[("START", *nodes)])


def prepare():
    return {"amount": 5}


@scenario
async def workflow_tool_node(w):
    await w.run(workflow_of(prepare, FunctionTool(w.pay)))


@scenario
async def workflow_function_node(w):
    def act():
        w.did("act")

    await w.run(workflow_of(act))


@scenario
async def workflow_tool_node_confirmation(w):
    await w.run(workflow_of(prepare, FunctionTool(w.pay, require_confirmation=True)))
    request = [c for e in w.truth.events for c in e.get_function_calls()][-1]
    await w.send(answer(request.id, request.name, {"confirmed": True}))


@scenario
async def workflow_request_input(w):
    from google.adk.events.request_input import RequestInput

    def ask():
        yield RequestInput(message="amount?")

    await w.run(workflow_of(ask, FunctionTool(w.pay)))
    request = w.truth.calls("adk_request_input")[0]
    await w.send(answer(request.id, request.name, {"amount": 5}))
