import contextlib
import functools
from types import SimpleNamespace

import pytest
from agent_decision_ledger import Ledger
from support.sinks.postgres import Postgres
from support.watching import Hook, Watcher


@pytest.fixture
def hook():
    with contextlib.closing(Hook()) as hook:
        yield hook


@pytest.fixture
def table(postgres_server):
    """It has its tables, and the role `steward` may only read them."""
    with contextlib.closing(Postgres(postgres_server)) as table:
        table.make_tables()
        table.execute("GRANT SELECT ON decision_ledger, decision_ledger_checkpoints TO steward")
        yield table


@pytest.fixture(params=["directory", "postgres"])
def place(request, directory, tmp_path, hook):
    """`ledger()` opens a writer of what `watcher` follows. That is not started yet."""
    table = request.getfixturevalue("table") if request.param == "postgres" else None
    locations = [directory, table.url] if table else [directory]
    directory.mkdir()
    words = ["--ledger", table.url_for("steward") if table else directory, "--notify", hook.url, "--poll", "200ms"]
    watcher = Watcher(tmp_path, *words)
    ledger = functools.partial(Ledger, locations, durability="write")
    yield SimpleNamespace(ledger=ledger, table=table, watcher=watcher)
    watcher.kill()
