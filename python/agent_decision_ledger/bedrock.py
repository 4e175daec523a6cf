"""Records the decisions of Bedrock Agents, from a boto3 client's `invoke_agent` and `invoke_inline_agent`."""

import importlib.metadata
import threading
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, Unpack

from ._ledger import Ledger, Sink
from ._native import Mapping
from ._options import LedgerOptions, refuse_enforcement
from .adapter import ApproverOption, Run, checked_approver, name_approver

__all__ = ["attach_ledger"]

Fields = dict[str, Any]

_SERVICE = "bedrock-agent-runtime"
_MAX_SESSIONS = 1024
_LIMITS = ["Bedrock runs actions itself, so they are recorded afterwards, as the application reads the response"]


def attach_ledger(
    client: Any, sink: Sink = None, *, approver: ApproverOption = None, **options: Unpack[LedgerOptions]
) -> Ledger:
    """Records what the agents behind a `bedrock-agent-runtime` client decide, and returns the ledger.

    It turns traces on, and hides them from a caller that did not ask for them.

    Args:
        sink: Where the ledger goes. Default: `$DECISION_LEDGER`, or else `.decision-ledger`.
        approver: Who answered a request for approval: a name, an `Approver`, or a function of the request's
            parameters that gives one. Without it the ledger names nobody.
        options: See `LedgerOptions`.

    Raises:
        ValueError: The client is for another service or has a ledger already, or an option is wrong.
    """
    if (service := client.meta.service_model.service_name) != _SERVICE:
        raise ValueError(f"this is a client for {service}; give boto3.client({_SERVICE!r})")
    if hasattr(client.meta, "decision_ledger"):
        raise ValueError("this client has a ledger already; give a list of sinks to write to several")
    refuse_enforcement(options, "Bedrock runs actions in its own service")
    tap = _Tap(Ledger(sink, **options), checked_approver(approver))
    for operation in ("InvokeAgent", "InvokeInlineAgent"):
        client.meta.events.register(f"before-parameter-build.{_SERVICE}.{operation}", tap.prepare)
        client.meta.events.register(f"before-call.{_SERVICE}.{operation}", tap.send)
        client.meta.events.register(f"after-call.{_SERVICE}.{operation}", tap.receive)
    client.meta.decision_ledger = tap.ledger
    return tap.ledger


class _Tap:
    def __init__(self, ledger: Ledger, approver: ApproverOption) -> None:
        self.ledger = ledger
        self._version = f"botocore {importlib.metadata.version('botocore')}"
        self._approver = approver
        self._sessions: OrderedDict[str, Mapping] = OrderedDict()
        self._lock = threading.Lock()

    def prepare(self, params: Fields, context: Fields, **_: object) -> None:
        context["decision_ledger"] = dict(params)
        params["enableTrace"] = True

    def send(self, context: Fields, **_: object) -> None:
        """Runs once the request has proved valid. An approval is stored before it is sent."""
        request = context["decision_ledger"]
        state = request.get("sessionState") or request.get("inlineSessionState") or {}
        results = state.get("returnControlInvocationResults") or []
        answers = any("confirmationState" in result for union in results for result in union.values())
        record = {
            "sessionId": request["sessionId"],
            "sessionState": {"invocationId": state.get("invocationId"), "returnControlInvocationResults": results},
            "approver": name_approver(self._approver, request) if answers else None,
        }
        run = context["decision_ledger_run"] = self._run()
        mapping = self._mapping(request["sessionId"], run)
        try:
            mapping.read(run, record).wait()
        except BaseException:
            mapping.discard()  # The request is not sent, so nothing follows from it.
            raise

    def receive(self, parsed: Fields, context: Fields, **_: object) -> None:
        request = context["decision_ledger"]
        # Another handler may have answered the call before it was sent, as a stub does.
        run = context.get("decision_ledger_run") or self._run()
        mapping = self._mapping(request["sessionId"], run)
        if "completion" in parsed:
            parsed["completion"] = _Completion(parsed["completion"], run, mapping, bool(request.get("enableTrace")))
        else:
            mapping.discard()  # Bedrock refused the request, so the answer was not applied.

    def _run(self) -> Run:
        return Run([self.ledger], "bedrock", version=self._version, limits=_LIMITS)

    def _mapping(self, session_id: str, run: Run) -> Mapping:
        with self._lock:
            mapping = self._sessions.setdefault(session_id, Mapping.bedrock(run))
            self._sessions.move_to_end(session_id)
            if len(self._sessions) > _MAX_SESSIONS:
                self._sessions.popitem(last=False)
            return mapping


class _Completion:
    """Stands in for botocore's `EventStream`. Each event is recorded before the application sees it."""

    def __init__(self, stream: Any, run: Run, mapping: Mapping, shows_traces: bool) -> None:
        self._stream, self._run, self._mapping, self._shows_traces = stream, run, mapping, shows_traces

    def __iter__(self) -> Iterator[Fields]:
        try:
            for event in self._stream:
                if "trace" in event or "returnControl" in event:
                    self._mapping.read(self._run, event).wait()
                if self._shows_traces or "trace" not in event:
                    yield event
            self._mapping.finish(self._run).wait()
        finally:
            if securing := self._run.end():
                securing.wait()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
