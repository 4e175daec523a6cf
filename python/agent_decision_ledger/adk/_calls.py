"""Follows one call from its first guard to its outcome. Whether the tool ran is what the probes saw, never a guess."""

import asyncio
import inspect
from collections.abc import Awaitable
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from google.adk.tools.base_tool import BaseTool
from opentelemetry import trace

from .. import adapter
from .._native import CallPrevented, LedgerError
from .._values import same, snapshot
from ..adapter import Declaration, Ruling, code_of, describe, location
from . import _credentials, _thread_pool
from . import _internals as adk
from ._replies import tell_of
from ._run import Parent, Run

ATTEMPT_ATTRIBUTE = "decision_ledger.attempt_id"

current: ContextVar["Call | None"] = ContextVar("decision_ledger_call", default=None)
"""ADK gives each call a task of its own, so this reaches its guards, its tool and its later hooks."""


@dataclass(slots=True)
class Execution:
    """One entry into `run_async`. A guard that retries a tool makes several."""

    parent: Parent
    handed: Any
    declared: list[Declaration] = field(default_factory=list)
    credential: Any = None
    tracked: adapter.Execution | None = None
    """`None` until the tool has started."""
    in_pool: list[Future[Any]] = field(default_factory=list)
    has_ended: bool = False
    result: Any = None
    prevented: str | None = None
    """What the model is told, if enforcement stopped the tool."""


class Call:
    def __init__(self, run: Run, tool: Any, args: Any, context: Any, *, sees_guards: bool) -> None:
        self.run, self.tool, self.args, self.context = run, tool, args, context
        self.execution: Execution | None = None
        self.is_dispatched = False
        self._args_seen = snapshot(args)
        self._task = asyncio.current_task()
        self._is_invented = type(tool) is BaseTool
        self._sees_guards = sees_guards

        invocation = adk.invocation_of(context)
        self._agent = invocation and invocation.agent
        self._is_live = invocation is not None and invocation.live_request_queue is not None
        # ADK calls the agent of a workflow's tool node "unknown".
        self.is_node = getattr(getattr(context, "node", None), "__dict__", {}).get("tool") is tool
        self._call_id, branch = context.function_call_id, invocation and invocation.branch
        names = context.agent_name, branch, self._call_id, tool.name, context.node_path if self.is_node else None
        self.tracked, is_resumed = run.events.dispatch(names, args, run.site(self._agent or run.root), sees_guards)
        if self._is_invented:
            self.tracked.may_be_invented()
        if credential := _credentials.observe(tool):
            self.tracked.uses(**credential)
        if is_resumed:
            self._resume(branch, may_ask_user=credential == {} and not self.is_node)
        elif not self.is_node:
            turn = run.turn(context.agent_name, invocation)
            tell_of(self.tracked, turn.take(tool.name, args), turn.rationale)
        # A guard may have made up an answer, in a run that is not seen to resume anything.
        if (applied := context.tool_confirmation) is not None:
            self.tracked.is_handed(bool(applied.confirmed), applied.payload)
        trace.get_current_span().set_attribute(ATTEMPT_ATTRIBUTE, self.tracked.attempt_id or "")
        if self._task:
            self._task.add_done_callback(self.finish)

    def _resume(self, branch: str | None, *, may_ask_user: bool) -> None:
        context = self.context
        if may_ask_user and _credentials.was_asked_of_user(context.session, context.agent_name, branch, self._call_id):
            self.tracked.uses({"kind": "consent_asked"})
        answered_id = adk.NODE_CONFIRMATION_PREFIX + context.node_path if self.is_node else self._call_id
        if changer := self.run.answers_changed_by.get(answered_id):
            self.tracked.answer_changed_by(changer)

    def _asks_approval(self) -> bool:
        return self._call_id in self.context.actions.requested_tool_confirmations

    def _asks_credentials(self) -> bool:
        return self._call_id in self.context.actions.requested_auth_configs

    async def guard_ran(self, ruling: Ruling) -> None:
        edited = None
        if not same(self.args, self._args_seen):
            edited = self._args_seen = snapshot(self.args)
        # The guard may have run the tool itself.
        if self.execution and self.execution.tracked and (ruling.raised or self._replaces(ruling.answer)):
            self.execution.tracked.replaced_by(ruling)
        if storing := self.tracked.guard_ruled(ruling, edited=edited, asks=self._asks_approval(), is_late=True):
            await storing

    def dispatch(self, args: Any) -> Execution:
        """Notes that `run_async` is entered, which does not yet mean that the tool runs."""
        self._close()
        self.is_dispatched = True
        handed = self._args_seen if same(args, self._args_seen) else snapshot(args)
        self.execution = Execution(Parent(self.run.session_id, self.tracked.dispatched(), self.run.tracked), handed)
        return self.execution

    async def start(
        self, execution: Execution, evidence: Literal["entered", "dispatched", "reported"], args: Any
    ) -> None:
        """The last thing before the tool acts. If it raises, the tool must not run."""
        if execution.credential is not None and (used := _credentials.observe(self.tool, execution.credential)):
            self.tracked.uses(**used)
        handed = None if args is execution.handed else execution.handed
        tracked = self.tracked.started(args, evidence, handed=handed, attempt_id=execution.parent.attempt_id)
        try:
            await tracked
        except CallPrevented as prevented:
            execution.prevented = str(prevented)
            raise
        execution.tracked = tracked
        if adk.is_a(self.tool, "AgentTool") and not self.tool.include_plugins:
            await tracked.left_view("plugins_not_inherited")

    def ended(self, execution: Execution, result: Any = None, error: BaseException | None = None) -> None:
        """Notes how `run_async` ended. The outcome is written once the guards after it have had their turn."""
        execution.parent.is_open = False
        if (tracked := execution.tracked) is None:
            return
        execution.has_ended = True
        asks_approval = self._asks_approval()
        if asks_approval:
            self.tracked.asked_by(self._own_ruling(execution))
        if error is None:
            goes_on = self.tool.is_long_running or getattr(self.tool, adk.DEFERS_RESPONSE, False)
            asks = asks_approval or self._asks_credentials()
            waits = asks or goes_on or inspect.isasyncgen(result)
            tracked.ended("pending" if waits else "returned", result=result, goes_on=not asks, hold=True)
            execution.result = snapshot(result) if self.run.has_guards or self.has_later_callbacks() else result
        elif type(error).__name__ == "NodeInterruptedError":
            tracked.ended("pending", hold=True)
        elif isinstance(error, asyncio.CancelledError | GeneratorExit):
            tracked.ended("not_started" if _thread_pool.never_began(execution.in_pool) else "cancelled", hold=True)
        else:
            tracked.ended("raised", error=describe(error), hold=True)
        if target := self.context.actions.transfer_to_agent:
            tracked.note("transfer_to_agent", target)
        if not isinstance(error, Exception | None) or self._task is None:
            self._close()

    async def record_own_ruling(self, execution: Execution, answer: Any, known: Declaration | None = None) -> None:
        """A tool that was entered may declare that it did not act."""
        ruling = self._own_ruling(execution)
        ruling.answer, ruling.known = answer, known
        if execution.tracked and (storing := execution.tracked.declared(ruling)):
            await storing

    def _own_ruling(self, execution: Execution) -> Ruling:
        code = code_of(getattr(self.tool, "func", self.tool.run_async))
        place = code and location(code.co_filename, code.co_firstlineno)
        return Ruling(self.tool.name, "tool_context", declared=execution.declared, location=place)

    def has_later_callbacks(self) -> bool:
        return not self.is_node and (self._agent is None or bool(vars(self._agent).get("after_tool_callback")))

    def settle(self, result: Any = None, error: BaseException | None = None) -> Awaitable[None] | None:
        """ADK has an answer or an error for the call. If the tool did not run, what is returned records why."""
        if self._asks_approval():
            # In a live session ADK tells the model that the call needs approval, and asks nobody.
            is_stopped = self._is_live and not self.tracked.is_decided
            return self.tracked.stopped_by_framework("approval_unavailable", result) if is_stopped else None
        if self._asks_credentials():
            self.run.events.pause(self.tracked)
            return None
        return None if self.tracked.is_decided or isinstance(error, LedgerError) else self._explain(result, error)

    async def _explain(self, result: Any, error: BaseException | None) -> None:
        tracked, answer = self.tracked, result if error is None else describe(error)
        if storing := tracked.stopped_by_last_guard():
            await storing
        elif self._is_invented:
            await tracked.stopped_by_framework("unknown_tool", answer)
        elif storing := self.run.events.own_refusal(tracked, result):
            await storing
        elif rule := _framework_rule(self.tool, result, error, self.is_dispatched):
            await tracked.stopped_by_framework(rule, answer)
        elif not self.is_dispatched and inspect.isasyncgenfunction(getattr(self.tool, "func", None)):
            return  # A live session starts a streaming tool after it has answered the call.
        elif not self.is_dispatched and not (self._sees_guards and adk.sees_callbacks()):
            await tracked.stopped_by(Ruling(None, "unknown", answer))
        else:
            # No probe fired and nothing explains it. Silence is no proof of a refusal.
            execution = self.execution or self.dispatch(self.args)
            await self.start(execution, "reported", execution.handed)
            self.ended(execution, result, error)
            if self.tool.name != "stop_streaming":  # ADK itself stands in for that one.
                adk.distrust_probe(type(self.tool))

    async def later_guard_ran(self, ruling: Ruling, result: Any) -> None:
        """A guard has seen the tool's result, or its error."""
        if self.tracked.is_decided and self._asks_approval():
            self.tracked.asked_by(ruling)
        if self.execution and self.execution.tracked:
            is_replaced = self._replaces(result if ruling.answer is None else ruling.answer)
            has_acted = is_replaced or not ruling.is_silent
            if has_acted and (storing := self.execution.tracked.screened(ruling, is_replaced)):
                await storing

    def _replaces(self, passed_on: Any) -> bool:
        return self.execution is not None and passed_on is not None and not same(passed_on, self.execution.result)

    def _close(self) -> None:
        if (execution := self.execution) and execution.tracked and execution.has_ended:
            self.execution = None
            execution.tracked.close()

    def finish(self, _: object = None) -> None:
        """Writes the outcome. No hook follows an agent's last callback, so the end of the call's task does it too."""
        if self._task:
            self._task.remove_done_callback(self.finish)
            self._task = None
        self._close()


def _framework_rule(tool: Any, result: Any, error: BaseException | None, is_dispatched: bool) -> str | None:
    """Which of ADK's own checks stopped a call whose body was not entered, where ADK has no fixed words for that."""
    if error is not None:
        return "credential_unavailable" if is_dispatched and _credentials.observe(tool) else "check_raised"
    if not is_dispatched or not isinstance(result, dict):
        return None
    is_google_failure = adk.is_a(tool, "GoogleTool") and result.keys() == {"status", "error_details"}
    is_mcp_failure = adk.is_a(tool, "McpTool") and result.keys() == {"error"}
    return "credential_unavailable" if is_google_failure or is_mcp_failure else None
