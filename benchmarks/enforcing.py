"""What `enforce_approvals` adds on real ADK, beside the same plugin without it."""

import asyncio
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from agent_decision_ledger.adk import DecisionLedgerPlugin

from .measure import Contender, Timing, added
from .plugin import per_call
from .shipping import url_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.adk import World
from support.sinks.postgres import Server


def per_approved_call(loop: asyncio.Runner, plugin: DecisionLedgerPlugin) -> Contender:
    """Both runs: the one that asks, and the one that gets the answer and pays."""

    async def invoke() -> float:
        world = World([plugin])
        await world.start(world.gated())
        start = time.perf_counter()
        await world.send()
        await world.confirm()
        took = time.perf_counter() - start
        if len(world.truth.ran) != 1:
            raise RuntimeError(f"the approved call did not run once: {world.truth.errors}")
        return took * 1e6

    return lambda: loop.run(invoke())


def run(scratch: Path) -> Iterator[Timing]:
    with asyncio.Runner() as loop, closing(Server()) as server:
        for place, sink in {"a directory": scratch / "enforcing", "PostgreSQL": url_of(server.port)}.items():
            # A second plugin without enforcement shows how large a difference is noise.
            choices = {"bare": False, "noise": False, "enforced": True}
            plugins = {name: DecisionLedgerPlugin(sink, enforce_approvals=is_on) for name, is_on in choices.items()}
            approved = added({name: per_approved_call(loop, plugin) for name, plugin in plugins.items()}, 101)
            plain = added({name: per_call(loop, [plugin]) for name, plugin in plugins.items()}, 201)
            for plugin in plugins.values():
                plugin.ledger.close()
            costs = {
                "a call that needs no approval": plain["enforced"],
                "noise there": plain["noise"],
                "an approved call": approved["enforced"],
            }
            yield Timing(f"Added by `enforce_approvals`, with {place}", costs, "µs")
