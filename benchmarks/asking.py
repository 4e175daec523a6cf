"""Shows one session straight from PostgreSQL, beside `psql` selecting its rows. The table is one long stream."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from .ledgers import COMMAND, LARGE, a_session, command, quietly, synthetic
from .measure import Ratio, Timing, medians, seconds
from .shipping import url_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.sinks.gate import Gate
from support.sinks.postgres import Server


def table_of(rows: int, server: Server, scratch: Path) -> tuple[str, str]:
    """Returns its URL and one of its sessions."""
    ledger, url = synthetic(scratch, rows, 1), url_of(server.port)
    session = a_session(ledger)
    quietly(COMMAND, "ship", "--ledger", ledger, "--to", url)
    shutil.rmtree(ledger)
    server.sql("postgres", "VACUUM ANALYZE")
    return url, session


def run(scratch: Path) -> Iterator[Ratio | Timing]:
    size = f"{LARGE // 10:,} rows"
    with closing(Server()) as server, closing(Server()) as large_server:
        url, session = table_of(LARGE // 10, server, scratch)
        large_url, large_session = table_of(LARGE, large_server, scratch)

        select = f"SELECT line FROM decision_ledger WHERE session_id = '{session}'"
        contenders = {
            "show": command(url, "show", session),
            "large": command(large_url, "show", large_session),
            "psql": lambda: seconds(lambda: server.sql("postgres", select)),
        }
        cost = {name: took * 1e3 for name, took in medians(contenders, 9).items()}
        yield Ratio(f"`show` of a session from PostgreSQL, {size}", "`psql`", cost["show"], cost["psql"], "ms", 1 / 5)
        yield Ratio(f"The same, {LARGE:,} rows", f"ours at {size}", cost["large"], cost["show"], "ms", 1 / 2)

        with closing(Gate(server.port)) as gate:
            command(url_of(gate.port), "show", session)()
            yield Timing("Sent by the server for that `show`", {size: gate.replied_bytes / 1e3}, "kB")

        others = {f"`{words}`": words.split() for words in ("show", "check", "verify")}
        others["`check` of one day in thirty"] = ["check", "--since", "2026-12-15", "--until", "2026-12-15"]
        costs = {name: command(url, *words)() for name, words in others.items()}
        yield Timing(f"On PostgreSQL, {size}", costs, "s")
