"""The ways in which a model gives its reasons."""

from google.adk.agents.run_config import RunConfig, StreamingMode

from support.adk import (
    agent,
    call,
    reply,
    scenario,
    text,
    thought,
)


@scenario
async def rationale_parallel(w):
    parts = [thought("two bills"), text("rent"), call("pay", amount=1), text("gas"), call("pay", amount=2)]
    await w.run(agent(reply(*parts), tools=[w.pay]))


@scenario
async def rationale_streamed(w):
    """Partial chunks, then one aggregate that repeats them."""
    parts = [thought("think"), text("paying"), call("pay", amount=5)]
    stream = [reply(p.model_copy(deep=True), partial=True) for p in parts] + [reply(*parts)]
    await w.start(agent(stream, tools=[w.pay]))
    await w.send(run_config=RunConfig(streaming_mode=StreamingMode.SSE))


@scenario
async def rationale_streamed_split(w):
    """The text and the call arrive as two non-partial responses of one model call."""
    stream = [reply(text("paying"), partial=True), reply(text("paying")), reply(call("pay", amount=5))]
    await w.start(agent(stream, tools=[w.pay]))
    await w.send(run_config=RunConfig(streaming_mode=StreamingMode.SSE))


@scenario
async def model_reuses_call_id(w):
    steps = [reply(call("pay", id="c0", amount=1), call("pay", id="c0", amount=2)), call("pay", id="c0", amount=3)]
    await w.run(agent(*steps, tools=[w.pay]))


@scenario
async def rationale_plan_react(w):
    from google.adk.planners import PlanReActPlanner

    parts = [text("/*PLANNING*/ rent"), call("pay", amount=1), text("then"), call("pay", amount=2)]
    await w.run(agent(reply(*parts), tools=[w.pay], planner=PlanReActPlanner()))
