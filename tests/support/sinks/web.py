"""Servers on this machine for Cloud Logging, OTLP and a function that posts. They parse with the makers' own types."""

import base64
import functools
import http.client
import http.server
import importlib
import json
import operator
import re
import threading

from agent_decision_ledger.sinks import Callback, EntryRefused

from .base import POISON, Service
from .gate import Gate


def serve(answer, tls=None):
    """Starts a server of JSON. `answer` takes the request's handler and body, and returns a status and a reply."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def respond(self):
            length = int(self.headers.get("Content-Length", 0))
            body = self.rfile.read(length)
            if len(body) < length:  # A client that was killed while it sent has made no request.
                self.close_connection = True
                return
            status, reply = answer(self, body)
            reply = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.send_header("Metadata-Flavor", "Google")  # so that it can stand for the metadata server too
            self.end_headers()
            self.wfile.write(reply)

        do_DELETE = do_GET = do_PATCH = do_POST = respond  # noqa: N815

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *_: None  # connections are cut on purpose
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


def stop(server):
    server.shutdown()
    server.server_close()


class Web(Service):
    """`scripted` holds replies to give in place of the next ones. A None among them lets one request through."""

    def __init__(self, tls=None):
        super().__init__()
        self.headers, self.faults, self.records, self.scripted = [], [], [], []
        self.server = serve(self._answer, tls)
        self.gate = Gate(self.server.server_port)

    def _answer(self, request, body):
        self.headers.append({name.lower(): value for name, value in request.headers.items()})
        if "denied" in self.flags:
            return 403, error(403, "PERMISSION_DENIED", "the caller is not allowed")
        if self.scripted and (reply := self.scripted.pop(0)):
            return reply
        try:
            return self.handle(request.path.partition("?")[0], json.loads(body), len(body))
        except Exception as fault:
            self.faults.append(fault)
            return 500, {}

    def is_poison(self, line):
        return "refusing" in self.flags and f'"tool":"{POISON}"' in line

    def close(self):
        super().close()
        stop(self.server)
        assert self.faults == []


def error(code, status, message, **more):
    return {"error": {"code": code, "status": status, "message": message, **more}}


class Logging(Web):
    """As the service does, it shows entries with the same time and insert id once."""

    permission = "logging.logEntries.create"

    def __init__(self):
        importlib.import_module("google.cloud.logging_v2")  # slow, so not while a client waits
        super().__init__()
        self.filters = []
        self.endpoint = f"http://127.0.0.1:{self.gate.port}"
        self.url = f"cloudlogging://acme/agents/decisions?endpoint={self.endpoint}"

    def handle(self, path, body, size):
        from google.cloud.logging_v2 import types
        from google.protobuf import json_format

        if path == "/v2/entries:list":
            request = json_format.ParseDict(body, types.ListLogEntriesRequest.pb()())
            assert list(request.resource_names) == ["projects/acme"] and len(request.filter) <= 20_000
            self.filters.append(request.filter)
            # Newest first and in small pages: a reader may rely on neither order nor size.
            found = [entry for entry in reversed(self.shown()) if _matches(entry, request.filter)]
            start = int(request.page_token or 0)
            end = start + max(7, len(found) // 4)
            return 200, {"entries": found[start:end], "nextPageToken": str(end) * (end < len(found))}
        assert path == "/v2/entries:write" and size < 10_000_000
        request = json_format.ParseDict(body, types.WriteLogEntriesRequest.pb()())
        assert request.log_name == "projects/acme/logs/agents%2Fdecisions"
        assert request.resource.type and request.partial_success
        refused = {}
        for index, entry in enumerate(request.entries):
            assert entry.ByteSize() < 256_000 and entry.insert_id and entry.HasField("timestamp")
            assert re.fullmatch("([0-9a-f]{16})?", entry.span_id)
            entry = {**json_format.MessageToDict(entry), "logName": request.log_name}
            if self.is_poison(entry["jsonPayload"].get("line", "")):
                refused[str(index)] = {"code": 3, "message": "not this one"}
            else:
                self.records.append(entry)
        if not refused:
            return 200, {}
        partial = {"@type": "type.googleapis.com/google.logging.v2.WriteLogEntriesPartialErrors"}
        details = [{**partial, "logEntryErrors": refused}] if len(refused) < len(request.entries) else []
        return 400, error(400, "INVALID_ARGUMENT", "not this one", details=details)

    def shown(self):
        return list({(entry["timestamp"], entry["insertId"]): entry for entry in list(self.records)}.values())

    def lines(self):
        return [entry["jsonPayload"]["line"] for entry in self.shown() if "line" in entry["jsonPayload"]]

    def notes(self):
        return [entry["jsonPayload"]["checkpoint"] for entry in self.shown() if "checkpoint" in entry["jsonPayload"]]


def _matches(entry, query):
    """The part of the Logging query language that `pull` uses."""
    text = r'"(?:[^"\\]|\\.)*"'
    term = rf"([\w.]+)(>=|<|=~|=|:)(\*|\d+|{text}|\({text}(?: OR {text})*\))"
    choice = rf"(?:{term}|\({term} AND {term}\))"
    clause = rf"(?:{term}|\({choice}(?: OR {choice})*\))"
    assert re.fullmatch(rf"{clause}(?: AND {clause})*", query), query
    tests = {
        "=": operator.eq,
        ">=": operator.ge,
        "<": operator.lt,
        ":": lambda has, part: part.lower() in has.lower(),
        "=~": lambda has, pattern: re.search(pattern, has),
    }

    def meets(path, test, operand):
        value = functools.reduce(lambda parent, key: parent.get(key), path.split("."), entry)
        wanted = [json.loads(one) for one in re.findall(rf"{text}|\d+", operand)]
        return value is not None and (not wanted or any(tests[test](value, one) for one in wanted))

    def parts(pattern, whole):
        return [found[0] for found in re.finditer(pattern, whole)]

    return all(
        any(all(meets(*one) for one in re.findall(term, terms)) for terms in parts(choice, choices))
        for choices in parts(clause, query)
    )


class Otlp(Web):
    stores_once = False
    permission = "?header="

    def __init__(self, tls=None):
        super().__init__(tls)
        self.resource = None
        self.url = f"otlp+http://127.0.0.1:{self.gate.port}"

    def handle(self, path, body, size):
        from google.protobuf import json_format
        from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

        assert path == "/v1/logs" and size < 4 << 20
        # OTLP's JSON departs from protobuf's in two ways: ids are hex, and enums are numbers.
        for record in body["resourceLogs"][0]["scopeLogs"][0]["logRecords"]:
            assert isinstance(record["severityNumber"], int)
            record |= {
                k: base64.b64encode(bytes.fromhex(record[k])).decode() for k in {"traceId", "spanId"} & {*record}
            }
        (logs,) = json_format.ParseDict(body, ExportLogsServiceRequest()).resource_logs
        self.resource = {attribute.key: attribute.value.string_value for attribute in logs.resource.attributes}
        assert len(self.resource) == len(logs.resource.attributes)
        records = logs.scope_logs[0].log_records
        if any(self.is_poison(record.body.string_value) for record in records):
            return 400, {"code": 3, "message": "not this one"}
        self.records += records
        return 200, {}

    def lines(self):
        return [r.body.string_value for r in self.records if r.event_name != "decision_ledger.checkpoint"]

    def notes(self):
        return [r.body.string_value for r in self.records if r.event_name == "decision_ledger.checkpoint"]


class Function(Web):
    """An outside tool, to which a Python function posts."""

    stores_once = False
    url = None

    @property
    def sink(self):
        return posting_to(self.gate.port)

    def handle(self, path, body, size):
        if any(map(self.is_poison, body)):
            return 400, {}
        self.records += [(path, text) for text in body]
        return 200, {}

    def lines(self):
        return [text for path, text in self.records if path == "/lines"]

    def notes(self):
        return [text for path, text in self.records if path == "/notes"]


def posting_to(port):
    def post(path, texts):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        try:
            connection.request("POST", path, json.dumps(texts).encode())
            status = connection.getresponse().status
        finally:
            connection.close()
        if status != 200:
            raise EntryRefused("not this one") if status == 400 else OSError(f"status {status}")

    return Callback(lambda batch: post("/lines", batch.lines), on_checkpoint=lambda note: post("/notes", [note]))
