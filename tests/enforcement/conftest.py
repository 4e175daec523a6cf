import contextlib
from types import SimpleNamespace

import pytest
from agent_decision_ledger import Ledger
from support.sinks.postgres import Postgres


@pytest.fixture
def table(postgres_server):
    with contextlib.closing(Postgres(postgres_server)) as table:
        yield table


@pytest.fixture(params=["directory", "postgres"])
def place(request, directory):
    """`worker()` opens an enforcing ledger at `sink`. On PostgreSQL, it has only the grants that the manual gives."""
    table = request.getfixturevalue("table") if request.param == "postgres" else None
    sink = table.agent() if table else directory
    with contextlib.ExitStack() as stack:

        def worker(**options):
            return stack.enter_context(Ledger(sink, **{"enforce_approvals": True, **options}))

        def claims():
            """All that is stored of them."""
            if table:
                return table.execute("SELECT c::text FROM decision_ledger_claims c")
            return "".join(f"{path.name} {path.read_text()}" for path in directory.glob(".claims/*/*"))

        yield SimpleNamespace(worker=worker, claims=claims, sink=sink, table=table, owner=table.url if table else sink)
