"""What a plugin adds to a tool call on real ADK, with a model that answers at once."""

import asyncio
import random
import statistics
import time
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import attenu_guard
from agent_decision_ledger.adk import DecisionLedgerPlugin
from attenu_guard.adapters.google_adk import DelegationGuardPlugin, ToolAuthority
from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmResponse
from google.adk.plugins import BasePlugin, bigquery_agent_analytics_plugin
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.runners import InMemoryRunner
from google.auth.credentials import AnonymousCredentials
from google.genai import types

from .homemade import Chain
from .measure import Contender, Ratio, Timing, added
from .samples import sentence

CALLS = 5


async def update_order(order: str, note: str) -> dict[str, str]:
    """Updates an order."""
    return {"order": order, "status": "updated"}


class Model(BaseLlm):
    note_words: int = 10
    left: int = 0

    async def generate_content_async(self, llm_request: Any, stream: bool = False) -> AsyncGenerator[LlmResponse]:
        chance, self.left = random.Random(self.left), self.left - 1
        parts = [types.Part(text=sentence(chance, 8, 36))]
        if self.left >= 0:
            args = {
                "order": f"ORD-{chance.randrange(10**7)}",
                "note": sentence(chance, 10, 10) * (self.note_words // 10),
            }
            parts.append(types.Part.from_function_call(name="update_order", args=args))
        yield LlmResponse(content=types.Content(role="model", parts=parts))


class HomemadePlugin(BasePlugin):
    """It syncs on the event loop, and records a refused call as one that ran."""

    def __init__(self, path: Path) -> None:
        super().__init__("homemade")
        self._chain = Chain(path, sync=True)

    async def before_tool_callback(self, *, tool: Any, tool_args: Any, tool_context: Any) -> None:
        where = {"invocation_id": tool_context.invocation_id, "session_id": tool_context.session.id}
        self._chain.record({**where, "timestamp": time.time(), "tool": tool.name, "args": tool_args})


class QuietGuard(BasePlugin):
    async def before_tool_callback(self, **_: Any) -> None:
        return None


def attenu(scratch: Path) -> BasePlugin:
    authority = attenu_guard.Authority(scopes={"orders.write"}, ttl=36000)
    root = attenu_guard.Guard.issue("agent", authority, audit_path=str(scratch / "attenu.jsonl"))
    tools = {"update_order": ToolAuthority("orders.write")}
    return DelegationGuardPlugin(root, root_agent_name="agent", delegations={}, tools=tools)


class StubbedWriter:
    requests = 0

    def __init__(self, **_: Any) -> None:
        self.transport = mock.AsyncMock()

    async def append_rows(self, requests: Any, **_: Any) -> AsyncGenerator[Any]:
        async def responses() -> AsyncGenerator[Any]:
            async for _request in requests:
                StubbedWriter.requests += 1
                yield SimpleNamespace(error=None, row_errors=[])

        return responses()


def bigquery() -> BasePlugin:
    """With both of Google's clients replaced, so it reaches no network and its figure has no network time."""
    module = bigquery_agent_analytics_plugin
    mock.patch.object(module, "BigQueryWriteAsyncClient", StubbedWriter).start()
    mock.patch.object(module.bigquery, "Client").start()
    config = module.BigQueryLoggerConfig(create_views=False, auto_schema_upgrade=False)
    return module.BigQueryAgentAnalyticsPlugin("p", "d", config=config, credentials=AnonymousCredentials())


def per_call(loop: asyncio.Runner, plugins: list[BasePlugin], *, history: int = 0, **model: Any) -> Contender:
    agent = LlmAgent(name="agent", model=Model(model="instant", **model), tools=[update_order])
    runner = InMemoryRunner(app=App(name="app", root_agent=agent, plugins=plugins))
    sessions, message = runner.session_service, types.Content(role="user", parts=[types.Part(text="Update my orders.")])

    async def invoke() -> float:
        session = await sessions.create_session(app_name="app", user_id="user")
        for number in range(history):
            await sessions.append_event(session, Event(author="user", invocation_id=f"e{number}", content=message))
        agent.model.left = CALLS
        start = time.perf_counter()
        async for _ in runner.run_async(user_id="user", session_id=session.id, new_message=message):
            pass
        took = time.perf_counter() - start
        await sessions.delete_session(app_name="app", user_id="user", session_id=session.id)
        return took / CALLS * 1e6

    return lambda: loop.run(invoke())


def run(scratch: Path) -> Iterator[Ratio | Timing]:
    def ours(**options: Any) -> BasePlugin:
        return DecisionLedgerPlugin(scratch / "plugin", **options)

    with asyncio.Runner() as loop:
        plugins = {"write": ours(durability="write"), "attenu": attenu(scratch)}
        plugins |= {"sync": ours(), "homemade": HomemadePlugin(scratch / "homemade"), "bigquery": bigquery()}
        cost = added({"bare": per_call(loop, [])} | {name: per_call(loop, [p]) for name, p in plugins.items()}, 201)
        loop.run(plugins["bigquery"].close())
        if not StubbedWriter.requests:
            raise RuntimeError("the BigQuery plugin wrote nothing, so its figure would mean nothing")
        yield Ratio("Added to an ADK tool call, `write`", "attenu-guard", cost["write"], cost["attenu"], "µs", 2)
        work = "Added to an ADK tool call, defaults"
        yield Ratio(work, "home-made synced plugin", cost["sync"], cost["homemade"], "µs", 1 / 1.25)
        yield Ratio(work, "ADK's BigQuery plugin, stubbed", cost["sync"], cost["bigquery"], "µs", 8)

        guards: list[BasePlugin] = [QuietGuard(f"guard{number}") for number in range(10)]
        cases: dict[str, tuple[list[BasePlugin], dict[str, Any], int]] = {
            "ten guards": (guards, {}, 101),
            "1 MB arguments": ([], {"note_words": 180_000}, 31),
        }
        costs = {}
        for name, (others, shape, rounds) in cases.items():
            pair = {"bare": others, "ours": [*others, ours(durability="write")]}
            costs[name] = added({side: per_call(loop, listed, **shape) for side, listed in pair.items()}, rounds)[
                "ours"
            ]
        yield Timing("Added to an ADK tool call, `write`", costs, "µs")
        yield Timing("Time in plugin hooks for each call, `write`", own_time(loop, ours(durability="write")), "µs")


def own_time(loop: asyncio.Runner, plugin: BasePlugin) -> dict[str, float]:
    """In a long session ADK's own time varies by more than the plugin adds, so here the hooks themselves are timed."""
    spent = [0.0]

    def timed(hook: Any) -> Any:
        async def dispatch(*args: Any, **arguments: Any) -> Any:
            start = time.perf_counter()
            answer = await hook(*args, **arguments)
            spent[0] += time.perf_counter() - start
            return answer

        return dispatch

    def in_hooks(history: int) -> float:
        spent[0] = 0
        per_call(loop, [plugin], history=history)()
        return spent[0] / CALLS * 1e6

    hooks = {name: timed(hook) for name, hook in vars(PluginManager).items() if name.startswith("run_")}
    with mock.patch.multiple(PluginManager, **hooks):
        return {f"session of {n:,} events": statistics.median(in_hooks(n) for _ in range(5)) for n in (200, 2000)}
