"""`Ledger.record` from Python."""

import asyncio
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import provedex
from acgs_lite.audit import AuditEntry, AuditLog, JSONLAuditBackend
from agent_decision_ledger import Ledger

from .homemade import Chain
from .measure import Contender, Ratio, medians, seconds
from .samples import decisions

Record = Callable[[dict[str, Any]], object]
Log = Callable[[Path], tuple[Record, Callable[[], object]]]
"""Opens a new log in a directory, and returns how to record and how to close."""

CALLERS = 32


def ours(**options: Any) -> Log:
    def open_log(directory: Path) -> Any:
        ledger = Ledger(directory, **options)
        return ledger.record, ledger.close

    return open_log


def homemade(*, sync: bool) -> Log:
    def open_log(directory: Path) -> Any:
        chain = Chain(directory / "log", sync=sync)
        return chain.record, chain.close

    return open_log


def acgs(*, sync: bool) -> Log:
    def open_log(directory: Path) -> Any:
        backend = JSONLAuditBackend(directory / "log")
        log = AuditLog(backend=backend)

        def record(entry: dict[str, Any]) -> None:
            log.record(AuditEntry(id=entry["invocation_id"], type="decision", action=entry["tool"], metadata=entry))
            if sync:
                log.flush()

        return record, backend.close

    return open_log


def provedex_log(directory: Path) -> Any:
    keypair = provedex.SigningKeypair.generate()
    session = provedex.Session.open(keypair=keypair, ledger_path=str(directory / "log"), session_id="s")

    def record(entry: dict[str, Any]) -> None:
        session.record(provedex.events.tool_called(tool_name=entry["tool"], args_sha256="0" * 64, args_redacted=entry))

    return record, lambda: None


def bare_sync(entries: list[dict[str, Any]], scratch: Path) -> Log:
    """It writes the very lines that the ledger makes of these entries."""
    with tempfile.TemporaryDirectory(dir=scratch) as made, Ledger(made, durability="write") as ledger:
        for entry in entries:
            ledger.record(entry)
        lines = itertools.cycle(next(Path(made).glob("*/*.jsonl")).read_bytes().splitlines(keepends=True))

    def open_log(directory: Path) -> Any:
        file = os.open(directory / "log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        return lambda _: (os.write(file, next(lines)), os.fdatasync(file)), lambda: os.close(file)

    return open_log


def microseconds_each(scratch: Path, log: Log, entries: list[dict[str, Any]], callers: int = 1) -> Contender:
    def run() -> float:
        with tempfile.TemporaryDirectory(dir=scratch) as directory, ThreadPoolExecutor(callers) as pool:
            record, close = log(Path(directory))
            record(entries[0])

            def record_all(share: list[dict[str, Any]]) -> None:
                for entry in share:
                    record(entry)

            shares = [entries[first::callers] for first in range(callers)]
            took = seconds(lambda: record_all(entries) if callers == 1 else list(pool.map(record_all, shares)))
            close()
        return took / len(entries) * 1e6

    return run


def tasks_at_once(scratch: Path, entries: list[dict[str, Any]]) -> Contender:
    async def record_all(ledger: Ledger, share: list[dict[str, Any]]) -> None:
        for entry in share:
            await ledger.arecord(entry)

    async def gather(ledger: Ledger) -> None:
        await asyncio.gather(*(record_all(ledger, entries[first::CALLERS]) for first in range(CALLERS)))

    def run() -> float:
        with tempfile.TemporaryDirectory(dir=scratch) as directory, Ledger(directory) as ledger:
            ledger.record(entries[0])
            return seconds(lambda: asyncio.run(gather(ledger))) / len(entries) * 1e6

    return run


def run(scratch: Path) -> Iterator[Ratio]:
    def race(logs: dict[str, Log], count: int, rounds: int, callers: int = 1, **more: Contender) -> dict[str, float]:
        entries = decisions(count)
        return medians(
            {name: microseconds_each(scratch, log, entries, callers) for name, log in logs.items()} | more, rounds
        )

    work = "`Ledger.record`, `write`"
    cost = race({"ours": ours(durability="write"), "acgs": acgs(sync=False), "chain": homemade(sync=False)}, 3000, 21)
    yield Ratio(work, "acgs-lite, buffered", cost["ours"], cost["acgs"], "µs", 3)
    yield Ratio(work, "home-made chain", cost["ours"], cost["chain"], "µs", 1)

    cost = race({"ours": ours(), "bare": bare_sync(decisions(300), scratch)}, 300, 21)
    yield Ratio("`Ledger.record`, `sync`", "bare write and fdatasync", cost["ours"], cost["bare"], "µs", 1 / 1.25)

    peers = {"home-made chain": homemade(sync=True), "acgs-lite": acgs(sync=True), "Provedex": provedex_log}
    cost = race({"ours": ours(), **peers}, 3200, 7, CALLERS, tasks=tasks_at_once(scratch, decisions(3200)))
    fastest = min(peers, key=cost.__getitem__)
    for callers, name in (("threads", "ours"), ("asyncio tasks", "tasks")):
        yield Ratio(f"The same, {CALLERS} {callers}", f"{fastest}, synced", cost[name], cost[fastest], "µs", 5)
