"""What the other adapters add to a tool call, on the real packages with the scripted peers that the tests use."""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import claude_agent_sdk
from agent_decision_ledger.bedrock import attach_ledger
from agent_decision_ledger.claude import DecisionLedgerHooks
from agent_decision_ledger.langgraph import DecisionLedgerHandler
from agent_decision_ledger.pydantic_ai import DecisionLedgerCapability
from langchain.agents import create_agent
from pydantic_ai import Agent

from .measure import Contender, Timing, added, seconds

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import bedrock, claude, graphs, pydantic_agents

CALLS = 5


def look(order: int) -> str:
    """Looks an order up."""
    return "open"


def on_langgraph(callbacks: list[Any]) -> Contender:
    def invoke() -> float:
        replies = [graphs.reply(graphs.call("look", id=f"c{number}", order=number)) for number in range(CALLS)]
        agent = create_agent(graphs.model(*replies), tools=[look])
        return seconds(lambda: agent.invoke({"messages": "go"}, {"callbacks": callbacks})) / CALLS * 1e6

    return invoke


def on_pydantic_ai(capabilities: list[Any]) -> Contender:
    def invoke() -> float:
        world = pydantic_agents.World(None)
        world.agent(*(pydantic_agents.call("look", order=number) for number in range(CALLS)))
        agent = Agent(world.model(), tools=[look], capabilities=capabilities)
        return seconds(lambda: asyncio.run(agent.run("go"))) / CALLS * 1e6

    return invoke


def on_claude(hooks: DecisionLedgerHooks | None) -> Contender:
    async def consume() -> None:
        program = claude.Program(*(claude.call("look", order=number) for number in range(CALLS)))
        messages = claude_agent_sdk.query(prompt="go", options=hooks and hooks.attach(), transport=program)
        async for _ in hooks.watch(messages) if hooks else messages:
            pass

    return lambda: seconds(lambda: asyncio.run(consume())) / CALLS * 1e6


def on_bedrock(service: Any, client: Any) -> Contender:
    events = [event for n in range(CALLS) for event in (bedrock.announced("look", n, order=n), bedrock.observed(n))]
    return lambda: seconds(lambda: service.invoke(client, *events, enableTrace=True)) / CALLS * 1e6


def run(scratch: Path) -> Iterator[Timing]:
    sink = scratch / "adapters"
    with bedrock.serving() as service:
        attach_ledger(client := service.client(), sink, durability="write")
        pairs = {
            "LangGraph": (on_langgraph([]), on_langgraph([DecisionLedgerHandler(sink, durability="write")])),
            "Pydantic AI": (on_pydantic_ai([]), on_pydantic_ai([DecisionLedgerCapability(sink, durability="write")])),
            "Claude": (on_claude(None), on_claude(DecisionLedgerHooks(sink, durability="write"))),
            "Bedrock": (on_bedrock(service, service.client()), on_bedrock(service, client)),
        }
        costs = {name: added({"bare": bare, "ours": ours}, 51)["ours"] for name, (bare, ours) in pairs.items()}
    yield Timing("Added to a tool call, `write`", costs, "µs")
