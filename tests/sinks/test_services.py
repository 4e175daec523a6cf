"""What is particular to each service."""

import datetime

import pytest
from agent_decision_ledger import Ledger, LedgerError, sinks
from support.ledgers import command
from support.sinks.base import call, on
from support.sinks.postgres import PASSWORD

TRACE = {"trace_id": "4bf92f3577b34da6a3ce929d0e0e4736", "span_id": "00f067aa0ba902b7"}


def record_each_severity(ledger):
    with ledger:
        ledger.record(call(**TRACE))
        ledger.record({**call(), "decision": "confirmation_required"})
        ledger.record({**call(), "decision": "tool_refused"})


def test_cloud_logging_entries_lie_inside_their_trace_and_carry_no_credentials(start):
    service = start("logging")
    record_each_severity(Ledger(sinks.CloudLogging("acme", "agents/decisions", endpoint=service.endpoint)))
    logged = [entry for entry in service.shown() if "line" in entry["jsonPayload"]]
    assert [entry["severity"] for entry in logged] == ["INFO", "NOTICE", "WARNING"]
    assert (logged[0]["trace"], logged[0]["spanId"]) == (f"projects/acme/traces/{TRACE['trace_id']}", TRACE["span_id"])
    assert logged[2]["jsonPayload"]["message"] == "tool_refused pay"
    assert not any("authorization" in headers for headers in service.headers)


def test_cloud_logging_is_never_sent_a_time_that_it_would_drop(start):
    service = start("logging")
    with service.ledger() as ledger:
        ledger.record(call(timestamp="2020-05-01T00:00:00Z"))
    (logged,) = [entry for entry in service.shown() if "line" in entry["jsonPayload"]]
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(logged["timestamp"])
    assert age < datetime.timedelta(hours=2) and logged["jsonPayload"]["entry_time"].startswith("2020-05-01")


def test_a_quota_that_is_reported_as_forbidden_passes(start):
    service = start("logging")
    service.scripted = [(403, {"error": {"code": 403, "message": "slow", "errors": [{"reason": "quotaExceeded"}]}})] * 2
    with service.ledger() as ledger:
        ledger.record(call())
    assert service.tools() == ["pay"]


def test_stdout_has_the_keys_that_collectors_read(start):
    service = start("stdout")
    record_each_severity(service.ledger())
    first, _, last = [record for record in service.shown() if "line" in record]
    assert first["logging.googleapis.com/trace"] == f"projects/acme/traces/{TRACE['trace_id']}"
    assert (first["logging.googleapis.com/spanId"], last["severity"]) == (TRACE["span_id"], "WARNING")


def test_otlp_records_lie_inside_their_trace(start, monkeypatch):
    service = start("otlp")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{service.gate.port}/")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=ambient")
    record_each_severity(ledger := Ledger(sinks.Otlp(headers={"x-key": "s3cr3t a&b=c"})))
    records = [record for record in service.records if record.event_name == "decision_ledger.decision"]
    assert [record.severity_number for record in records] == [9, 10, 13]
    assert (records[0].trace_id.hex(), records[0].span_id.hex()) == tuple(TRACE.values())
    assert {(one["x-key"], one.get("authorization")) for one in service.headers} == {("s3cr3t a&b=c", None)}
    assert "s3cr3t" not in str(ledger.health())


def test_a_partial_success_of_otlp_is_neither_retried_nor_counted_as_stored(start):
    service = start("otlp")
    service.scripted = [(200, {}), (200, {"partialSuccess": {"rejectedLogRecords": "1", "errorMessage": "too old"}})]
    ledger = service.ledger()
    with pytest.raises(LedgerError, match="rejected 1 of a batch of 1: too old"):
        ledger.record(call("rejected"))
    ledger.record(call())
    with pytest.raises(LedgerError):
        ledger.close()
    assert service.tools() == ["pay"]


def test_postgres_checks_certificates_as_sslmode_says(start, postgres_server):
    service = start("postgres")
    ca, stranger = postgres_server.folder / "ca.crt", postgres_server.folder / "stranger.crt"
    encrypted = "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'tls'"
    with Ledger(service.url_for("admin", f"sslrootcert={ca}&application_name=tls")) as ledger:
        ledger.record(call())
        assert service.rows(encrypted) == [{"ssl": True}]
    for host, query, status in [
        ("127.0.0.1", "sslmode=require", 0),
        ("127.0.0.1", "sslmode=verify-full", 1),
        ("127.0.0.1", f"sslmode=require&sslrootcert={stranger}", 1),
        ("localhost", f"sslmode=verify-ca&sslrootcert={ca}", 0),
        ("localhost", f"sslrootcert={ca}", 1),
    ]:
        said = command("doctor", service.url_for("admin", query).replace("127.0.0.1", host), status=status).stdout
        assert ("invalid peer certificate" in said) == bool(status)


def test_postgres_needs_only_insert_and_shows_no_password(start, directory):
    service = start("postgres")
    writer = service.url_for("writer")
    assert "CREATE on the schema" in command("doctor", writer, status=1).stdout
    service.make_tables()
    service.execute("GRANT INSERT ON decision_ledger, decision_ledger_checkpoints TO writer")
    with Ledger(directory, durability="write") as ledger:
        for _ in range(300):
            ledger.record(call())
    for _ in range(2):  # the second time, every row is there already
        command("ship", "--ledger", directory, "--to", writer)
        next(directory.glob("*/*.cursor")).unlink()
    assert len(service.lines()) == 300
    command("pull", service.url, "--into", directory.with_name("copy"))  # compares each column with its line
    assert "this needs SELECT" in command("doctor", writer, status=1).stdout
    wrong = command("doctor", writer.replace(PASSWORD, "s3cr3t-wrong"), status=1)
    assert "password authentication failed" in wrong.stdout and "s3cr3t" not in wrong.stdout + wrong.stderr


def test_postgres_as_an_object_over_a_unix_socket_with_a_table_of_its_own(start, postgres_server):
    service = start("postgres")
    service.execute("CREATE SCHEMA audit")
    server = f"postgresql://admin@/{service.database}?host={postgres_server.folder}&port={postgres_server.port}"
    with Ledger(sinks.Postgres(server, table="audit.Agents")) as ledger:
        ledger.record(call())
    assert service.rows('SELECT tool, checkpointed FROM audit."Agents_decisions"') == [
        {"tool": "pay", "checkpointed": True}
    ]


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


def test_bigquery_goes_on_when_its_write_stream_has_expired(start, directory):
    service = start("bigquery")
    with Ledger(directory) as ledger:
        for _ in range(2):
            ledger.record(call())
            command("ship", "--ledger", directory, "--to", service.url)
            (cursor,) = directory.glob("*/*.cursor")
            before, name = cursor.read_text().split("/streams/")
            cursor.write_text(f"{before}/streams/{'0' * 16}{name[16:]}")
    assert service.tools() == ["pay", "pay"]


@on("postgres", "bigquery")
def test_the_views_join_what_different_hosts_wrote(service):
    def about(name, decision, amount=5, **fields):
        return {**call(name, args={"amount": amount}, confirmation_id=name, **fields), "decision": decision}

    with service.ledger() as ledger:
        for name in ("fine", "rejected", "swapped", "twice", "waiting"):
            ledger.record(about(name, "confirmation_required"))
    with service.ledger() as ledger:
        for name in ("fine", "rejected", "swapped", "twice"):
            answer = {"resolution": "rejected" if name == "rejected" else "approved", "approver": "ann"}
            ledger.record(about(name, "confirmation_resolved", confirmation=answer))
        for name in ("fine", "rejected", "swapped", "twice", "twice"):
            ledger.outcome(ledger.record(about(name, "tool_call", 500 if name == "swapped" else 5)))
        ledger.record(call("hanging"))
    if "bigquery" in service.url:
        service.execute(f"INSERT INTO {service.table()} SELECT * FROM {service.table()}")

    def view(suffix, columns):
        return sorted(tuple(row.values()) for row in service.rows(f"SELECT {columns} FROM {service.table(suffix)}"))

    assert view("_anomalies", "anomaly, tool") == [
        ("approval_reused", "twice"),
        ("arguments_changed", "swapped"),
        ("outcome_unknown", "hanging"),
        ("ran_without_approval", "rejected"),
    ]
    assert view("_approvals", "tool, answer, approver, calls") == [
        ("fine", "allow", "ann", 1),
        ("rejected", "deny", "ann", 1),
        ("swapped", "allow", "ann", 1),
        ("twice", "allow", "ann", 2),
        ("waiting", None, None, 0),
    ]
    assert view("_decisions", "COUNT(*) AS decisions, COUNT(outcome) AS ended") == [(15, 5)]
