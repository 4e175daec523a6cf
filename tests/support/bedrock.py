"""Real botocore against a loopback server. The events are made up, in the shapes of the service's model."""

import contextlib
import http.server
import json
import struct
import threading
import zlib

import boto3
from botocore.config import Config

TURN = "0b5c1f0e-7a41-4c55-9d0a-5a1e2f3c4d5e"
RETURNED = "7d9a3c52-1b6e-4f08-8c77-2e4b6a8c0d1f"


def trace(kind="orchestrationTrace", **body):
    part = {"agentId": "AGENT", "sessionId": "s1", "eventTime": "2026-11-03T10:00:00.123456789Z"}
    return {"trace": {**part, "trace": {kind: body}}}


def step(member, number=0, **body):
    return trace(**{member: {"traceId": f"{TURN}-{number}", **body}})


def parameters(args):
    return [{"name": name, "type": "string", "value": str(value)} for name, value in args.items()]


def announced(function, number=0, **args):
    action = {"actionGroupName": "billing", "function": function, "executionType": "LAMBDA"}
    return step("invocationInput", number, actionGroupInvocationInput={**action, "parameters": parameters(args)})


def observed(number=0):
    return step("observation", number, type="ACTION_GROUP", actionGroupInvocationOutput={"text": "ok"})


def returned(kind, *calls):
    common = {"actionGroup": "billing", "agentId": "AGENT", "actionInvocationType": kind}
    inputs = [
        {"functionInvocationInput": {**common, "function": name, "parameters": parameters(args)}}
        for name, args in calls
    ]
    return {"returnControl": {"invocationId": RETURNED, "invocationInputs": inputs}}


def results(*answers):
    """Each answer is a function's name, its `confirmationState` or `None`, and its result."""
    members = [
        {"actionGroup": "billing", "function": name, "responseBody": {"TEXT": {"body": body}}}
        | ({"confirmationState": state} if state else {})
        for name, state, body in answers
    ]
    return {"invocationId": RETURNED, "returnControlInvocationResults": [{"functionResult": one} for one in members]}


def guardrail(action, side, **policies):
    return trace("guardrailTrace", action=action, traceId=f"{TURN}-guardrail-0", **{f"{side}Assessments": [policies]})


CHUNK = {"chunk": {"bytes": "ZG9uZQ=="}}
NEXT_STEP = step("modelInvocationInput", 1, text="the whole prompt")


def frame(event):
    [(name, payload)] = event.items()
    kind = "exception" if name.endswith("Exception") else "event"
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


class Service(http.server.HTTPServer):
    """Answers each request with `events`, or with `status`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.events, self.status = [], [], 200
        self.session = boto3.Session(aws_access_key_id="dummy", aws_secret_access_key="dummy", region_name="us-east-1")

    def client(self, service="bedrock-agent-runtime"):
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        return self.session.client(service, endpoint_url=f"http://127.0.0.1:{self.server_port}", config=config)

    def invoke(self, client, *events, **params):
        self.events = events
        response = client.invoke_agent(agentId="AGENT", agentAliasId="ALIAS", **{"sessionId": "s1", **params})
        return list(response["completion"])


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}"))
        body = b"".join(map(frame, self.server.events)) if self.server.status == 200 else b'{"message": "no"}'
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    with Service() as service:
        threading.Thread(target=service.serve_forever, args=[0.01], daemon=True).start()
        yield service
        service.shutdown()
