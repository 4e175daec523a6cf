"""A sink that loses what it once took gets it again, and `prune` never deletes the last copy."""

import json
import os
from pathlib import Path

import pytest
from agent_decision_ledger import Ledger, LedgerError
from support.ledgers import command
from support.sinks import postgres
from support.sinks.base import call, local_lines, on
from support.sinks.gate import Gate, eventually, free_port

PRUNE = ["prune", "--before", "now", "--yes"]


@pytest.fixture(scope="module")
def primary():
    """A server of its own, so that a replica has little to copy."""
    server = postgres.Server("fsync=off")
    yield server
    server.close()


@pytest.fixture
def table(primary):
    service = postgres.Postgres(primary)
    yield service
    service.close()


@pytest.fixture(params=["owner", "insert only"])
def url(request, table):
    return table.url if request.param == "owner" else table.insert_only()


def record(ledger, tool, count=10):
    for _ in range(count):
        ledger.record(call(tool))
    ledger.flush()


def assert_verifies(service, into):
    command("pull", service.url, "--into", into)
    command("verify", "--strict", "--ledger", into)


@pytest.mark.parametrize("keeps", ["directory", "spool"])
@pytest.mark.parametrize("goes_on", [True, False], ids=["busy", "idle"])
def test_a_writer_refills_a_replica_that_took_over(table, url, keeps, goes_on, directory, tmp_path):
    with Ledger([directory, url] if keeps == "directory" else url, segment_bytes=2000) as ledger:
        record(ledger, "before")
        fail_over = table.lagging_replica()
        record(ledger, "lost")
        fail_over()
        after = ["after"] * 10 if goes_on else []
        for tool in after:
            ledger.record(call(tool))
        eventually(lambda: table.tools() == ["before"] * 10 + ["lost"] * 10 + after, seconds=25)
    assert_verifies(table, tmp_path / "copy")


@pytest.mark.parametrize("rescuer", ["ship", "next writer"])
def test_what_an_earlier_writer_delivered_is_refilled_too(table, url, rescuer, directory, tmp_path):
    with Ledger([directory, url]) as ledger:
        record(ledger, "before")
        fail_over = table.lagging_replica()
        record(ledger, "lost")
    with Ledger([directory, url]) as ledger:
        record(ledger, "lost whole")
    fail_over()
    if rescuer == "ship":
        command("ship", "--ledger", directory, "--to", url)
    else:
        with Ledger([directory, url]) as ledger:
            record(ledger, "after")
    assert sorted(table.lines()) == sorted(local_lines(directory))
    assert_verifies(table, tmp_path / "copy")


def test_prune_keeps_the_last_copy_until_the_sink_has_it_again(table, url, directory):
    with Ledger([directory, url]) as ledger:
        record(ledger, "before")
        fail_over = table.lagging_replica()
        record(ledger, "lost")
    fail_over()
    written, prune = local_lines(directory), [*PRUNE, "--ledger", directory]
    assert "--sink" in command(*prune, status=1).stdout
    assert "nothing was changed" in command(*prune, "--sink", url, status=1).stdout
    assert "lacks some" in command(*prune, "--sink", table.url, status=1).stdout
    assert local_lines(directory) == written
    command("ship", "--ledger", directory, "--to", table.url)
    command(*prune, "--sink", table.url)
    assert sorted(table.lines()) == sorted(written) and not set(written) & set(local_lines(directory))


def lose_some(service):
    if hasattr(service, "rows"):
        service.execute(f"DELETE FROM {service.table()} WHERE seq IN (0, 4, 5, 9)")
    else:
        lines = Path(service.url).read_text().splitlines(keepends=True)
        Path(service.url).write_text("".join(line for line in lines if json.loads(line)["seq"] not in (0, 4, 5, 9)))


@on("postgres", "bigquery", "file")
def test_ship_fills_holes_and_repeats_nothing(service, directory, tmp_path):
    with Ledger([directory, service.url]) as ledger:
        record(ledger, "pay")
    lose_some(service)
    assert "lacks some" in command(*PRUNE, "--ledger", directory, "--sink", service.url, status=1).stdout
    ship = ["ship", "--ledger", directory, "--to", service.url, "--json"]
    assert [json.loads(command(*ship).stdout)["refilled"] for _ in range(2)] == [4, 0]
    assert sorted(service.lines()) == sorted(local_lines(directory))
    assert_verifies(service, tmp_path / "copy")


@on("postgres", "bigquery")
def test_what_the_sink_pruned_or_erased_itself_does_not_come_back(service, directory, tmp_path):
    for tool, year in [("pruned", 2020), ("erased", 2024)]:
        with Ledger([directory, service.url]) as ledger:
            ledger.record(call(tool, timestamp=f"{year}-01-01T00:00:00Z", args={"to": "ada"}))
    command("prune", "--before", "2021-01-01", "--ledger", service.url, "--yes")
    command("erase", "--value", "ada", "--ledger", service.url, "--yes")
    command("ship", "--ledger", directory, "--to", service.url)
    assert service.tools() == ["erased"] and '"ada"' not in "".join(service.lines())
    command(*PRUNE, "--ledger", directory, "--sink", service.url)
    assert_verifies(service, tmp_path / "copy")


def test_a_loss_that_the_spool_cannot_mend_is_not_healthy(table, caplog):
    ledger = Ledger(table.url, spool_bytes=100_000)
    record(ledger, "pay", count=300)
    # While the spool still has the first entries, it mends the loss.
    eventually(lambda: not list(Path(os.environ["DECISION_LEDGER_SPOOL"]).rglob("000001.jsonl")))
    table.execute("DELETE FROM decision_ledger WHERE seq < 3")
    with pytest.raises(LedgerError, match="it has lost 3 entries"):
        for _ in range(100):
            ledger.flush()
    (health,) = ledger.health()["sinks"]
    assert (health["ok"], health["delivered"]) == (False, 297) and "has lost 3 entries" in caplog.text
    with pytest.raises(LedgerError, match="it has lost 3 entries"):
        ledger.close()


def test_a_role_that_may_only_insert_sees_such_a_loss_too(table, caplog):
    ledger = Ledger(table.insert_only(), spool_bytes=100_000)
    record(ledger, "before", count=7)
    fail_over = table.lagging_replica()
    record(ledger, "lost", count=300)
    fail_over()
    eventually(lambda: ledger.health()["lost"])
    for end in (ledger.flush, ledger.close):
        with pytest.raises(LedgerError, match="it has lost"):
            end()
    health = ledger.health()
    assert 0 < health["lost"] == 307 - len(table.lines()) and not health["sinks"][0]["ok"]
    assert f"has lost {health['lost']} entries" in caplog.text


def archive(service, directory):
    """The directory has let go of Ada's entry, and the table is its archive."""
    with Ledger([directory, service.url]) as ledger:
        ledger.record(call("old", user_id="ada", timestamp="2020-01-01T00:00:00Z"))
        ledger.record(call("new", user_id="bob"))
    command("prune", "--before", "2021-01-01", "--yes", "--ledger", directory, "--sink", service.url)


@pytest.fixture(params=["by name", "with a standby", "moved"])
def respelt(request, table):
    """Gives a URL of the table another spelling."""
    moved, address = Gate(table.server.port), f"127.0.0.1:{table.gate.port}"
    spellings = {"by name": f"localhost:{table.gate.port}", "with a standby": f"{address},127.0.0.1:{free_port()}"}
    yield lambda url: url.replace(address, spellings.get(request.param, f"127.0.0.1:{moved.port}"))
    moved.close()


def test_a_directorys_prune_does_not_reach_its_archive_under_another_url(table, url, respelt, directory, tmp_path):
    archive(table, directory)
    with Ledger([directory, respelt(url)]) as ledger:
        record(ledger, "after")
    command("ship", "--ledger", directory, "--to", respelt(url))
    command("erase", "--user", "bob", "--yes", "--ledger", table.url)
    assert_verifies(table, tmp_path / "copy")
    assert '"ada"' in command("find", "--json", "--ledger", tmp_path / "copy").stdout


def test_erase_finishes_no_prune_of_somebody_elses_entries(directory):
    with Ledger(directory) as ledger:
        ledger.record(call(user_id="ada", timestamp="2020-01-01T00:00:00Z"))
        ledger.record(call(user_id="bob"))
    (segment,) = directory.glob("*/*.jsonl")
    whole = segment.read_bytes()
    command("prune", "--before", "2021-01-01", "--yes", "--ledger", directory)
    segment.write_bytes(whole)
    command("erase", "--user", "bob", "--yes", "--ledger", directory)
    assert '"ada"' in segment.read_text()
    command("erase", "--user", "ada", "--yes", "--ledger", directory)
    command("verify", "--strict", "--ledger", directory)


def test_what_a_table_pruned_does_not_come_back_under_another_url_or_from_a_copy(table, respelt, directory, tmp_path):
    with Ledger([directory, table.url]) as ledger:
        record(ledger, "pruned")
    command("pull", table.url, "--into", tmp_path / "earlier")
    command(*PRUNE, "--ledger", table.url)
    with Ledger([directory, respelt(table.url)]) as ledger:
        record(ledger, "after", count=1)
    command("ship", "--ledger", tmp_path / "earlier", "--to", table.url)
    assert table.tools() == ["after"]
    assert_verifies(table, tmp_path / "copy")


def test_an_archive_that_loses_what_the_directory_pruned_says_so(table, directory, tmp_path):
    archive(table, directory)
    table.execute("TRUNCATE decision_ledger, decision_ledger_checkpoints")
    ship = ["ship", "--ledger", directory, "--to", table.url]
    assert "it has lost 1 entry" in command(*ship, status=1).stdout and table.tools() == ["new"]
    command("ship", "--ledger", directory, "--forget", table.url)
    command(*ship)
    assert_verifies(table, tmp_path / "copy")


@pytest.mark.parametrize("line", ["'{}'", "replace(line, 'amount', 'amoonk')", "replace(line, 'pay', 'say')"])
def test_prune_keeps_the_last_good_copy_of_an_altered_row(table, directory, line):
    with Ledger([directory, table.url]) as ledger:
        record(ledger, "pay")
    table.execute(f"UPDATE decision_ledger SET line = {line} WHERE seq = 1")
    prune = [*PRUNE, "--ledger", directory, "--sink", table.url]
    assert "because entry 1 of stream" in command(*prune, status=1).stdout
    table.execute("DELETE FROM decision_ledger WHERE seq = 1")
    command("ship", "--ledger", directory, "--to", table.url)
    command(*prune)


def test_ship_makes_the_tables_of_an_emptied_database_again(table, directory):
    with Ledger([directory, table.url]) as ledger:
        record(ledger, "pay")
    table.execute("DROP TABLE decision_ledger, decision_ledger_checkpoints CASCADE")
    command("ship", "--ledger", directory, "--to", table.url)
    assert table.tools() == ["pay"] * 10


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_restore_that_undoes_an_erasure_is_reported(table, has_moved, directory, tmp_path):
    with Ledger([directory, table.url]) as ledger:
        ledger.record(call(user_id="ada"))
    restore = table.lagging_replica()
    erase = ["erase", "--user", "ada", "--yes", "--ledger", directory, "--sink", table.url]
    command(*erase)
    restore()
    table_url = table.url.replace(f":{table.gate.port}/", f":{table.server.port}/") if has_moved else table.url
    for _ in range(2):
        assert "has the content of 1 entry" in command("ship", "--ledger", directory, "--to", table_url).stdout
        assert "the sink still has" in command("pull", table.url, "--into", tmp_path / "copy").stdout
    command(*erase, "--sink", table_url)
    assert "content" not in command("ship", "--ledger", directory, "--to", table_url).stdout
    assert '"ada"' not in "".join(table.lines())
    assert_verifies(table, tmp_path / "copy")
