"""`erase` and `prune` with sinks, and `ship`."""

import json
import os
import subprocess
import sys

from agent_decision_ledger import Ledger
from support.ledgers import command, entries, holds
from support.sinks.base import call, local_lines, on
from support.sinks.gate import eventually
from support.sinks.postgres import PASSWORD

OLD = {"timestamp": "2020-05-01T00:00:00Z"}


def record_two_people(sink):
    with Ledger(sink) as ledger:
        for name in ("Zoë.Quill", "bob"):
            person = {"user_id": name, "session_id": f"of {name}", "invocation_id": name, "args": {"to": name}}
            ledger.outcome(ledger.record(call(**person)), result=name)


def everything(service):
    return json.dumps(service.rows(f"SELECT * FROM {service.table()}") if hasattr(service, "rows") else service.lines())


def verified(service, into):
    command("pull", service.url, "--into", into)
    return command("verify", "--strict", "--ledger", into).stdout


@on("postgres", "bigquery", "file")
def test_erase_reaches_the_sink_and_other_hosts_entries_there(service, directory, tmp_path):
    record_two_people([directory, service.url])
    record_two_people([tmp_path / "other host", service.url])
    erase = ["erase", "--user", "Zoë.Quill", "--ledger", directory, "--sink", service.url]
    assert "would erase the content of 4 entries" in command(*erase).stdout and "Quill" in everything(service)
    report = json.loads(command(*erase, "--yes", "--json").stdout)
    assert report["erased"] == 2 and [(copy["erased"], copy["remains"]) for copy in report["copies"]] == [(4, None)]
    assert "Quill" not in everything(service) and not holds(directory, "Quill") and "bob" in everything(service)
    assert "4 erased on purpose" in verified(service, tmp_path / "copy")
    command("verify", "--strict", "--ledger", directory)
    assert "nothing to do" in command(*erase, "--yes").stdout


@on("postgres", "bigquery", "file")
def test_erase_works_where_the_sink_is_the_only_record(service, tmp_path):
    ledger = service.ledger()
    receipt = ledger.record(call(args={"to": "ada@example.com"}))
    ledger.outcome(receipt, result="sent")
    ledger.flush()
    command("erase", "--value", "ADA@example.com", "--ledger", service.url, "--yes")
    assert "ada@" not in everything(service) and not holds(os.environ["DECISION_LEDGER_SPOOL"], "ada@")
    ledger.record(call())
    ledger.close()
    assert "2 erased on purpose" in verified(service, tmp_path / "copy")


@on("logging", "otlp", "function")
def test_erase_lists_the_copies_that_it_cannot_reach(service, directory):
    record_two_people([directory, service.sink])
    erase = ["erase", "--user", "bob", "--ledger", directory, "--yes", "--json"]
    for _ in range(2):
        (copy,) = json.loads(command(*erase, status=1).stdout)["copies"]
        assert copy["remains"] and not holds(directory, "bob")
    command("ship", "--ledger", directory, "--forget", copy["name"])
    command(*erase)


def test_a_listed_sink_is_given_no_password_and_one_without_content_is_no_copy(start, directory, monkeypatch):
    service, collector = start("postgres"), start("otlp")
    record_two_people([directory, service.url, f"{collector.url}?content=false"])
    assert not holds(directory, "s3cr3t")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    erase = ["erase", "--user", "bob", "--ledger", directory, "--yes"]
    assert "give its URL with --sink" in command(*erase, status=1).stdout
    command(*erase, "--sink", service.url.replace(f":{PASSWORD}", ""))
    assert "bob" not in everything(service)


def test_prune_waits_for_a_sink_and_leaves_it_its_own_retention(start, directory, tmp_path):
    service, later = start("file"), tmp_path / "later.jsonl"
    with Ledger([directory, service.url]) as ledger:
        ledger.record(call("delivered", **OLD))
    with Ledger(directory) as ledger:
        ledger.record(call("undelivered", **OLD))
        ledger.record(call("recent"))
    prune = ["prune", "--before", "2021-01-01", "--ledger", directory, "--yes"]
    before = local_lines(directory)
    assert f"ship --to '{service.url}'" in command(*prune, status=1).stdout and local_lines(directory) == before
    command("ship", "--ledger", directory, "--to", service.url)
    command(*prune)
    command("ship", "--ledger", directory, "--to", service.url)
    assert sorted(service.lines()) == sorted(before)
    command("verify", "--strict", "--ledger", service.url)
    command("ship", "--ledger", directory, "--to", later)
    assert "1 erased on purpose" in command("verify", "--strict", "--ledger", later).stdout


@on("postgres", "bigquery")
def test_prune_in_a_table_leaves_it_verifiable(service, tmp_path):
    for calls in ([call("gone", **OLD)], [call("blank", **OLD), call("kept")]):
        with service.ledger() as ledger:
            for one in calls:
                ledger.record(one)
    command("prune", "--before", "2021-01-01", "--ledger", service.url, "--yes")
    assert [(one["tool"], "args" in one) for one in service.entries() if one.get("decision")] == [
        ("blank", False),
        ("kept", True),
    ]
    assert "1 more pruned on purpose" in verified(service, tmp_path / "copy")


def test_ship_follows_a_ledger_that_does_not_exist_yet(start, directory):
    service = start("otlp")
    words = [sys.executable, "-m", "agent_decision_ledger", "ship", "--ledger", directory, "--to", service.url]
    following = subprocess.Popen([*words, "--follow"])
    try:
        with Ledger(directory) as ledger:
            for count in (1, 2):
                ledger.record(call())
                eventually(lambda count=count: len(service.lines()) == count)
    finally:
        following.kill()
        following.wait()
    assert service.entries() == entries(directory)


def test_ship_names_what_stops_it(start, directory):
    service = start("otlp")
    assert "there is no ledger" in command("ship", "--ledger", directory, "--to", service.url, status=2).stderr
    record_two_people(directory)
    ship = ["ship", "--ledger", directory, "--to", service.url]
    with service.outage():
        assert service.url in command(*ship, "--timeout", 0, status=2).stderr
    assert "delivered 4 entries" in command(*ship).stdout
    assert "delivered 0 entries" in command(*ship).stdout
