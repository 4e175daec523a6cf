"""BigQuery's write streams, queries and tables."""

import json
import re
import threading
import time

import pytest
from agent_decision_ledger import Ledger, LedgerError, sinks
from support.histories import Call
from support.ledgers import command
from support.sinks.base import call, local_lines
from support.sinks.gate import eventually
from support.sinks.web import error
from support.watching import Watcher

HIDDEN = "Permission 'TABLES_UPDATE_DATA' denied on resource 'projects/acme/…' (or it may not exist)."
DENIED = (403, error(403, "PERMISSION_DENIED", "Access Denied"))


def steps(url, status=0):
    report = json.loads(command("doctor", url, "--json", status=status).stdout)
    return {step["step"]: (step["ok"], step["detail"]) for step in report["steps"]}


def test_bigquery_makes_a_partitioned_table_and_no_dataset_in_a_place_of_its_choosing(start, emulator):
    service = start("bigquery")
    endpoints = dict(pair.split("=") for pair in service.endpoints.split("&"))
    assert (
        "add ?location=" in command("doctor", sinks.BigQuery("acme", service.dataset, **endpoints).url, status=1).stdout
    )
    with Ledger(sinks.BigQuery("acme", service.dataset, location="EU", **endpoints)) as ledger:
        ledger.record(call())
    table = emulator.request(f"datasets/{service.dataset}/tables/decision_ledger")
    assert table["timePartitioning"].items() >= {"type": "DAY", "field": "timestamp"}.items()
    assert table["clustering"]["fields"] == ["stream", "session_id", "tool"]


@pytest.mark.parametrize("other", ["0" * 16, "?" * 16], ids=["not found", "invalid argument"])
def test_bigquery_goes_on_when_its_write_stream_has_expired(start, directory, other):
    service = start("bigquery")
    with Ledger(directory) as ledger:
        for _ in range(2):
            ledger.record(call())
            command("ship", "--ledger", directory, "--to", service.url)
            (cursor,) = directory.glob("*/*.cursor")
            before, name = cursor.read_text().split("/streams/")
            cursor.write_text(f"{before}/streams/{other}{name[16:]}")
    assert service.tools() == ["pay", "pay"]


@pytest.mark.parametrize("code", ["FAILED_PRECONDITION", "INVALID_ARGUMENT", "NOT_FOUND", "OUT_OF_RANGE"])
def test_a_write_stream_that_fails_is_replaced_and_no_call_notices(start, code):
    service = start("bigquery")
    with service.ledger() as ledger:
        ledger.record(call("before"))
        with service.answering(code, "this stream is done for", service.write_streams()):
            ledger.record(call("after"))
            ledger.record(call("later"))
    assert service.tools() == ["before", "after", "later"] and len(service.write_streams()) == 2


def test_a_table_that_fits_no_write_stream_says_why_and_does_not_use_them_up(start, directory):
    service = start("bigquery")
    with Ledger(directory) as ledger:
        ledger.record(call("before"))
        command("ship", "--ledger", directory, "--to", service.url)
        ledger.record(call("after"))
    began = time.monotonic()
    with service.answering("INVALID_ARGUMENT", "Input schema has more fields"):
        for _ in range(4):
            assert "more fields" in command("ship", "--ledger", directory, "--to", service.url, status=2).stderr
    assert 2 <= len(service.write_streams()) <= 2 + (time.monotonic() - began) // 30
    command("ship", "--ledger", directory, "--to", service.url)
    assert service.tools() == ["before", "after"]


def test_a_table_that_is_still_appearing_is_waited_for(start):
    service = start("bigquery")
    with service.ledger(timeout=120) as ledger:
        recording = threading.Thread(target=ledger.record, args=(call(),))
        with service.answering("PERMISSION_DENIED", HIDDEN):
            recording.start()
            eventually(lambda: any(sink["last_error"] for sink in ledger.health()["sinks"]))
            said = ledger.health()["sinks"][0]["last_error"]
            assert "a new table may take minutes" in said and "bigquery.tables.updateData" in said
        recording.join()
    assert [entry["kind"] for entry in service.entries()] == ["decision"]


def test_a_denial_on_an_old_table_is_final_and_names_no_role_that_can_delete_it(start):
    def a_day_old(method, path, body, send):
        status, reply = send(body)
        if "creationTime" in reply:
            reply["creationTime"] = str(int(reply["creationTime"]) - 86_400_000)
        return status, reply

    service = start("bigquery")
    with service.through(a_day_old) as url, Ledger(url, timeout=3600) as ledger:
        with service.answering("PERMISSION_DENIED", HIDDEN), pytest.raises(LedgerError):
            ledger.record(call())
        said = ledger.health()["sinks"][0]["last_error"]
        eventually(lambda: ledger.health()["sinks"][0]["lag"] == 0)
    assert "custom role" in said and "service account" in said and "roles/" not in said and "new table" not in said


@pytest.fixture
def filled(start, directory):
    service = start("bigquery")
    with service.ledger(directory) as ledger:
        for _ in range(3):
            ledger.record(call())
    return service


@pytest.mark.parametrize(
    "trouble",
    [
        (403, {"error": {"code": 403, "message": "slow", "errors": [{"reason": "rateLimitExceeded"}]}}),
        (429, error(429, "RESOURCE_EXHAUSTED", "slow")),
        (500, error(500, "INTERNAL", "internal error")),
    ],
)
def test_a_query_goes_on_after_trouble_before_each_page(filled, directory, tmp_path, trouble):
    methods = []

    def every_other(method, path, body, send):
        methods.append(method)
        return trouble if len(methods) % 2 else send(body and {**body, "maxResults": 1})

    with filled.through(every_other) as url:
        command("pull", url, "--into", tmp_path / "copy")
    assert "GET" in methods and local_lines(tmp_path / "copy") == local_lines(directory)


def test_warnings_are_no_failure_and_a_failed_job_is(filled, directory, tmp_path):
    def warning(method, path, body, send):
        status, reply = send(body)
        return status, {**reply, "errors": [{"reason": "warning", "message": "mind this"}]} if body else reply

    with filled.through(warning) as url:
        command("pull", url, "--into", tmp_path / "copy")
        assert local_lines(tmp_path / "copy") == local_lines(directory)
        command("pull", url, "--session", "nobody's", "--into", tmp_path / "none", status=1)
        failed = command("pull", url.replace("/ledger?", "/absent?"), "--into", tmp_path / "none", status=2)
    assert "absent" in failed.stderr.split(": ", 2)[2] and "mind this" not in failed.stderr


def test_doctor_fails_when_the_views_may_not_be_made_and_an_agent_goes_on(start):
    service = start("bigquery")
    with service.through(lambda method, path, body, send: DENIED if body and "view" in body else send(body)) as url:
        found = steps(url, status=1)
        with Ledger(url) as ledger:
            ledger.record(call())
    assert not found["tables"][0] and re.search("ledger_entries is missing.*bigquery.tables.create", found["tables"][1])
    assert found["write"][0] and service.tools() == ["pay"]
    assert steps(service.url).keys() == {"connect", "write", "read"}


def test_doctor_as_an_agent_with_a_role_on_the_two_tables_passes_write(filled):
    def two_tables(method, path, body, send):
        return send(body) if method == "GET" and path.endswith(("/ledger", "/ledger_checkpoints")) else DENIED

    with filled.through(two_tables) as url:
        found = steps(url, status=1)
    assert [step for step, (ok, _) in found.items() if not ok] == ["read"] and "not checked" in found["tables"][1]


def test_doctor_brings_the_first_releases_view_and_a_short_table_up_to_date(filled, emulator):
    tables = f"datasets/{filled.dataset}/tables"
    current = emulator.request(f"{tables}/ledger_entries")["view"]["query"]
    assert "PARTITION BY stream, seq, timestamp)" in current
    emulator.request(f"{tables}/ledger_entries", {"view": {"query": current.replace(", timestamp)", ")")}}, "PATCH")
    changes = []

    def read_only(method, path, body, send):
        if method == "GET" or path.endswith("/queries"):
            return send(body)
        changes.append(path)
        return DENIED

    with filled.through(read_only) as url:
        with Ledger(url) as ledger:
            ledger.record(call())
        assert changes == []
        found = steps(url, status=1)
    assert re.search("out of date.*bigquery.tables.update ", found["tables"][1]) and found["write"][0]

    fields = emulator.request(f"{tables}/ledger")["schema"]["fields"]
    emulator.request(f"{tables}/ledger", {"schema": {"fields": fields[:-1]}}, "PATCH")
    assert steps(filled.url)["tables"] == (True, "added the column line to ledger; replaced the view ledger_entries")
    assert emulator.request(f"{tables}/ledger")["schema"]["fields"] == fields
    assert emulator.request(f"{tables}/ledger_entries")["view"]["query"] == current
    assert "tables" not in steps(filled.url)


def test_doctor_replaces_views_whose_text_it_is_not_shown(filled):
    replaced = []

    def hiding(method, path, body, send):
        if method == "PATCH":
            replaced.append(path)
        status, reply = send(body)
        return status, {key: value for key, value in reply.items() if key != "view"}

    with filled.through(hiding) as url:
        assert "tables" not in steps(url) and len(replaced) == 3


def test_doctor_drops_the_retired_view_unless_it_is_used_or_may_not_be_dropped(filled, emulator):
    tables = f"datasets/{filled.dataset}/tables"

    def make_view(name, query):
        reference = {"projectId": "acme", "datasetId": filled.dataset, "tableId": name}
        assert "error" not in emulator.request(tables, {"tableReference": reference, "view": {"query": query}})

    def has_view():
        return "error" not in emulator.request(f"{tables}/ledger_anomalies")

    def no_deleting(method, path, body, send):
        return DENIED if method == "DELETE" else send(body)

    assert not has_view()
    make_view("ledger_anomalies", "SELECT 'ran_without_approval' AS anomaly UNION ALL SELECT 'entries_missing_before'")
    make_view("mine", f"SELECT anomaly FROM {filled.table('_anomalies')}")
    assert "it is used by view mine;" in steps(filled.url)["tables"][1] and has_view()
    emulator.request(f"{tables}/mine", method="DELETE")
    with filled.through(no_deleting) as url:
        assert re.search("kept the retired view.*bigquery.tables.delete", steps(url)["tables"][1]) and has_view()
    assert "dropped the retired view ledger_anomalies" in steps(filled.url)["tables"][1] and not has_view()

    make_view("ledger_anomalies", "SELECT 'of my own' AS anomaly")
    assert "tables" not in steps(filled.url) and has_view()


def test_doctor_says_that_rows_go_past_the_proxy(start, monkeypatch):
    service = start("bigquery")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:s3cr3t@127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", "elsewhere.test")
    _, remark = steps(service.url)["proxy"]
    assert "gRPC, which ignores $HTTPS_PROXY" in remark and "s3cr3t" not in remark
    with service.outage():
        assert "ignores $HTTPS_PROXY" in steps(service.url, status=1)["write"][1]
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert "proxy" not in steps(service.url)


def test_watch_follows_the_table(start, tmp_path):
    service = start("bigquery")
    with service.ledger(tmp_path / "ledger") as ledger:
        Call(ledger).ask().answer().run()
        ledger.flush()
        watcher = Watcher(tmp_path, "--ledger", service.url, "--poll", "200ms").start()
        try:
            eventually(lambda: watcher.metric("last_verification_timestamp_seconds"))
            Call(ledger).ask().answer("rejected").run()
            assert [alert["finding"] for alert in watcher.wait_for(1)] == ["ran_after_rejection"]
        finally:
            watcher.kill()
