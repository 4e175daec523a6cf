"""The viewer's pages and the delay of `watch`, on a large ledger whose index is warm, and on the same in PostgreSQL."""

import json
import select
import shutil
import statistics
import subprocess
import sys
import time
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agent_decision_ledger import Ledger

from .ledgers import COMMAND, LARGE, a_session, quietly, synthetic
from .measure import Timing, seconds, settled
from .shipping import url_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.histories import Call
from support.sinks.gate import free_port
from support.sinks.postgres import Server

BROWSER = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(), urllib.request.ProxyHandler({}))
DAY = "since=2026-12-15&until=2026-12-15"


@contextmanager
def running(*words: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([COMMAND, *map(str, words), "--json"], stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            yield process
        finally:
            process.terminate()


def pages_of(ledger: Path) -> dict[str, str]:
    session, stream = a_session(ledger), sorted(ledger.glob("*/checkpoint"))[1].parent.name
    return {
        "sessions": "",
        "sessions of a day": f"?{DAY}",
        "sessions of a user": "?user=user-7",
        "sessions with findings": "?findings=1",
        "sessions with a common tool": "?tool=issue_refund",
        "sessions with a value": "?value=nobody@example.com",
        "a timeline": f"timeline?id={session}",
        "a lasting link": f"entry?at={stream}:5000",
        "findings": "findings",
        "findings of a day": f"findings?{DAY}",
        "verification": "verification",
        "the report of a session": f"report?session={session}",
        "the report of a day": f"report?{DAY}",
        "the report of everything": "report?all=1",
    }


def viewer(location: Path | str, pages: dict[str, str]) -> dict[str, float]:
    with running("serve", "--ledger", location) as server:
        url = json.loads(server.stdout.readline())["url"]
        BROWSER.open(url.replace("/?", "/verification?")).read()
        start = url.partition("?")[0]
        return {
            name: 1e3 * settled(lambda path=path: seconds(lambda: BROWSER.open(start + path).read()))
            for name, path in pages.items()
        }


def has_caught_up(port: int) -> bool:
    try:
        lines = BROWSER.open(f"http://127.0.0.1:{port}/metrics").read().decode().splitlines()
    except OSError:
        return False
    figures = dict(line.removeprefix("decision_ledger_watch_").split() for line in lines if line[0] != "#")
    return figures["unread_entries"] == "0" and figures["last_verification_timestamp_seconds"] != "0"


def watch(location: Path | str, scratch: Path) -> dict[str, float]:
    """The delay is from the end of a misused call to its line."""
    port, began, delays = free_port(), time.monotonic(), []
    words = ["--ledger", location, "--since", "now", "--state", scratch / "state", "--metrics", port]
    with running("watch", *words) as watcher, Ledger(location) as ledger:
        while not has_caught_up(port):
            time.sleep(0.5)
        first_start = time.monotonic() - began
        for number in range(7):
            time.sleep(number / 7)
            Call(ledger, session_id=str(uuid.uuid4())).ask().answer("rejected").run()
            delays.append(seconds(lambda: select.select([watcher.stdout], [], [])))
            assert json.loads(watcher.stdout.readline())["finding"] == "ran_after_rejection"
    return {"median delay": statistics.median(delays), "longest": max(delays), "first start": first_start}


def run(scratch: Path) -> Iterator[Timing]:
    ledger, size = synthetic(scratch, LARGE // 10, 4), f"{LARGE // 10:,}"
    pages = pages_of(ledger)
    yield Timing(f"The viewer, {size} entries", viewer(ledger, pages), "ms")
    yield Timing(f"`watch`, {size} entries", watch(ledger, scratch), "s")
    with closing(Server()) as server:
        url = url_of(server.port)
        quietly(COMMAND, "ship", "--ledger", ledger, "--to", url)
        shutil.rmtree(ledger)
        server.sql("postgres", "VACUUM ANALYZE")
        of_table = ["sessions", "sessions of a user", "a timeline", "a lasting link", "findings of a day"]
        yield Timing(f"The viewer, {size} rows", viewer(url, {name: pages[name] for name in of_table}), "ms")
        yield Timing(f"`watch`, {size} rows", watch(url, scratch), "s")
    yield Timing("`watch`, 10,000 streams", watch(synthetic(scratch, 100_000, 10_000), scratch), "s")
