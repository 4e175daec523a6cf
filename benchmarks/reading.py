"""The whole command, beside the tools that people would otherwise use on the same files. The page cache is warm."""

import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
from acgs_lite.audit import AuditLog, JSONLAuditBackend
from agent_decision_ledger import Ledger

from . import homemade, recording
from .ledgers import COMMAND, LARGE, a_session, command, peak_megabytes, quietly, synthetic
from .measure import Contender, Ratio, Timing, medians, seconds
from .samples import decisions


def verifying(scratch: Path) -> Iterator[Ratio]:
    """Each verifies its own log of the same decisions."""
    entries, counts = decisions(50_000), {"ours": 1_000_000, "chain": 1_000_000, "acgs": 50_000}
    logs = {
        "ours": recording.ours(durability="write"),
        "chain": recording.homemade(sync=False),
        "acgs": recording.acgs(sync=False),
    }
    for name, log in logs.items():
        (scratch / name).mkdir()
        record, close = log(scratch / name)
        for number in range(counts[name]):
            record(entries[number % len(entries)])
        close()
    contenders = {
        "ours": command(scratch / "ours", "verify"),
        "chain": lambda: seconds(lambda: homemade.verify(scratch / "chain/log")),
        "acgs": lambda: seconds(lambda: AuditLog.from_backend(JSONLAuditBackend(scratch / "acgs/log"))),
    }
    cost = {name: took / counts[name] * 1e6 for name, took in medians(contenders, 5).items()}
    yield Ratio("`verify`, for each entry", "home-made chain", cost["ours"], cost["chain"], "µs", 2)
    yield Ratio("`verify`, for each entry", "acgs-lite", cost["ours"], cost["acgs"], "µs", 30)
    for name in logs:
        shutil.rmtree(scratch / name)


def in_duckdb(ledger: Path, query: str) -> dict[str, Contender]:
    """It is told to read only the columns that the question needs, which makes it several times faster."""
    columns = "{session_id: 'text', decision: 'text', tool: 'text', policy: 'struct(rule text)'}"
    text = query.format(source=f"read_ndjson('{ledger}/*/*.jsonl', columns={columns})")
    return {"DuckDB, four columns": lambda: seconds(lambda: duckdb.connect().execute(text).fetchall())}


def first_read(ledger: Path, session: str) -> Iterator[Ratio | Timing]:
    """What it costs to make the index, which is left warm."""
    cache, peaks = Path(os.environ["XDG_CACHE_HOME"]), []

    def cold() -> float:
        shutil.rmtree(cache, ignore_errors=True)
        return seconds(lambda: peaks.append(peak_megabytes(COMMAND, "show", session, "--ledger", ledger)))

    cost = medians({"cold": cold, "verify": command(ledger, "verify")}, 1)
    yield Ratio(f"The first `show`, {LARGE:,} entries", "our `verify`", cost["cold"], cost["verify"], "s", 1 / 1.5)
    yield Timing("Memory of that first `show`", {f"{LARGE:,} entries": max(peaks)}, "MB")
    yield Timing("Size of the index", {"of the ledger's": 100 * bytes_in(cache) / bytes_in(ledger)}, "%")


@contextmanager
def running_writers(ledger: Path) -> Iterator[Callable[[Contender], Contender]]:
    """Four writers, each halfway through a file. What it yields has each make a call before a contender runs."""
    entries = itertools.cycle(decisions(80_000))

    def call(writer: Ledger) -> None:
        entry = next(entries)
        receipt = writer.record(entry)
        if entry["decision"] == "tool_call":
            writer.outcome(receipt)

    def after_calls(contender: Contender) -> Contender:
        def run() -> float:
            for writer in writers:
                call(writer)
            return contender()

        return run

    with ExitStack() as stack:
        writers = [stack.enter_context(Ledger(ledger, durability="write")) for _ in range(4)]
        for writer in writers * 18_000:
            call(writer)
        yield after_calls


def bytes_in(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def run(scratch: Path) -> Iterator[Ratio | Timing]:
    yield from verifying(scratch)

    ledger = synthetic(scratch, LARGE, 16)
    session, size = a_session(ledger), f"{LARGE:,} entries"
    yield from first_read(ledger, session)

    ours = {"show": command(ledger, "show", session), "find": command(ledger, "find", "--session", session)}
    ripgrep = {"`rg -F`": lambda: seconds(lambda: quietly("rg", "-F", session, ledger))}
    peers = ripgrep | in_duckdb(ledger, f"select * from {{source}} where session_id = '{session}'")
    cost = medians(ours | peers, 3)
    for name, peer in itertools.product(ours, peers):
        yield Ratio(f"`{name}` of a session, {size}", peer, cost[name], cost[peer], "s", 10)

    with running_writers(ledger) as after_calls:
        cost = medians({"show": after_calls(ours["show"])} | ripgrep, 5)
        yield Ratio("That `show`, while four writers run", "`rg -F`", cost["show"], cost["`rg -F`"], "s", 10)

        goals = {"show": 10, "check": 10, "report --summary": 2, "report": 2}
        ours = {words: after_calls(command(ledger, *words.split())) for words in goals}
        group_by = "select tool, policy.rule, count(*) from {source} where decision = 'tool_refused' group by all"
        peers = in_duckdb(ledger, group_by)
        cost = medians(ours | peers, 3)
    for name, peer in itertools.product(ours, peers):
        yield Ratio(f"`{name}`, {size}", peer, cost[name], cost[peer], "s", goals[name])
    shutil.rmtree(ledger)
