"""What has no peer, at several sizes. At ten times the size, nothing should take much more than ten times as long."""

import json
import os
import random
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from agent_decision_ledger import Reader

from .ledgers import COMMAND, a_session, command, quietly, synthetic
from .measure import Scaling, Timing, medians, seconds, settled
from .samples import arguments

SIZES = {
    "1,000 entries": (1000, 1),
    "100,000": (100_000, 4),
    "1,000,000": (1_000_000, 4),
    "10,000 streams": (100_000, 10_000),
}


def from_python(ledger: Path, session: str) -> dict[str, float]:
    reader = Reader(ledger)
    questions = {"entries": lambda: reader.entries(session=session), "timeline": lambda: reader.timeline(session)}
    return {f"`Reader.{name}`": settled(lambda ask=ask: seconds(ask)) for name, ask in questions.items()}


def importing(scratch: Path, events: int) -> float:
    """Each call is two events, which give two entries."""
    chance, path = random.Random(1), scratch / "events.jsonl"
    with path.open("w") as file:
        for number in range(events):
            call = {"id": f"call-{number // 2}", "name": "update_order"}
            part = {"functionCall": call | {"args": arguments(chance)}}
            part = {"functionResponse": call | {"response": {"status": "done"}}} if number % 2 else part
            ids = {"id": f"event-{number}", "invocationId": f"e-{number // 10}", "sessionId": f"s-{number // 30}"}
            print(json.dumps({**ids, "author": "agent", "content": {"parts": [part]}}), file=file)
    took = command(scratch / "imported", "import", "adk", path)()
    path.unlink()
    shutil.rmtree(scratch / "imported")
    return took


def everything(scratch: Path, entries: int, streams: int) -> dict[str, float]:
    """What changes the ledger is run once, after the rest."""
    ledger = synthetic(scratch, entries, streams)
    session = a_session(ledger)
    commands = {
        "show": ["show"],
        "show ID": ["show", session],
        "find --value": ["find", "--value", "nobody@example.com"],
        "check": ["check"],
        "report": ["report"],
        "verify": ["verify"],
        **{f"export --format {kind}": ["export", "--format", kind] for kind in ("jsonl", "csv", "ocsf")},
        "export --format parquet": ["export", "--format", "parquet", "--output", scratch / "export.parquet"],
    }
    costs = {f"`{name}`": settled(command(ledger, *words)) for name, words in commands.items()}
    costs |= from_python(ledger, session)
    costs["`erase --session`"] = command(ledger, "erase", "--session", session, "--yes")()
    costs["`ship` to a file"] = command(ledger, "ship", "--to", scratch / "shipped.jsonl")()
    quietly(COMMAND, "ship", "--forget", scratch / "shipped.jsonl", "--ledger", ledger)
    costs["`pull` from that file"] = command(scratch / "pulled", "pull", scratch / "shipped.jsonl")()
    costs["`import adk` of as many events"] = importing(scratch, entries)
    shutil.rmtree(scratch / "pulled")
    for output in ("export.parquet", "shipped.jsonl", "shipped.jsonl.checkpoints"):
        (scratch / output).unlink()
    os.sync()
    costs["`prune`, all of it"] = command(ledger, "prune", "--before", "2100-01-01", "--yes")()
    shutil.rmtree(ledger)
    return costs


def run(scratch: Path) -> Iterator[Timing | Scaling]:
    starts = {
        "Python alone": [sys.executable, "-c", "pass"],
        "importing `Ledger`": [sys.executable, "-c", "from agent_decision_ledger import Ledger"],
        "the command, from the wheel": [sys.executable, "-m", "agent_decision_ledger", "--version"],
        "from cargo": [COMMAND, "--version"],
    }
    costs = medians(
        {name: lambda words=words: seconds(lambda: quietly(*words)) * 1e3 for name, words in starts.items()}, 11
    )
    yield Timing("Start-up", costs, "ms")

    by_size = {size: everything(scratch, *shape) for size, shape in SIZES.items()}
    for work in by_size["1,000 entries"]:
        yield Scaling(work, {size: costs[work] * 1e3 for size, costs in by_size.items()})
