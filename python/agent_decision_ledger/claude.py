"""Records the decisions of an agent built on the Claude Agent SDK."""

import asyncio
import dataclasses
import functools
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from typing import Any, Unpack, cast

import anyio
import claude_agent_sdk as sdk

from ._ledger import Ledger, Sink
from ._native import LedgerError, Mapping, random_id
from ._options import LedgerOptions, refuse_enforcement
from .adapter import ApproverOption, Run, await_approver, checked_approver, code_of, declaring, describe, location

__all__ = ["DecisionLedgerHooks"]

Fields = dict[str, Any]

_LIMITS = [
    "Claude runs tools in its own process, so a call is stored as a proposal, and as a tool_call once it has run"
]
_UNRECORDED = "The call was not made, because the decision ledger could not record it."
_OWN_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
# The events at which an application's hook can decide something.
_DECIDING_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "UserPromptSubmit")


class DecisionLedgerHooks:
    """Records calls, denials, approvals and standing grants. It takes a line at each end of a query:

        hooks = DecisionLedgerHooks("ledger/")
        async for message in hooks.watch(query(prompt=prompt, options=hooks.attach(options))):

    Args:
        sink: Where the ledger goes. Default: `$DECISION_LEDGER`, or else `.decision-ledger`.
        approver: Who answered `can_use_tool`: a name, an `Approver`, or a function of the `ToolPermissionContext`
            that gives one and may be async. Without it the ledger names nobody.
        options: See `LedgerOptions`.

    Raises:
        ValueError: An option is wrong.
    """

    def __init__(self, sink: Sink = None, *, approver: ApproverOption = None, **options: Unpack[LedgerOptions]) -> None:
        refuse_enforcement(options, "Claude runs tools in another process")
        self.__setstate__((Ledger(sink, **options), checked_approver(approver)))

    def __getstate__(self) -> tuple[Ledger, ApproverOption]:
        return self.ledger, self.approver

    def __setstate__(self, state: tuple[Ledger, ApproverOption]) -> None:
        self.ledger, self.approver = state
        self._run = Run([self.ledger], "claude", version=sdk.__version__, limits=_LIMITS)
        self._mapping = Mapping.claude(self._run)

    def attach(self, options: sdk.ClaudeAgentOptions | None = None) -> sdk.ClaudeAgentOptions:
        """A copy of the options, in which the ledger has hooks and sees what the application's own hooks answer.

        Raises:
            ValueError: Other hooks on these options write to one of the same sinks.
        """
        options = options or sdk.ClaudeAgentOptions()
        hooks: dict[Any, list[sdk.HookMatcher]] = dict(options.hooks or {})
        # No hook is wrapped at this event, so each still names its object.
        owners = [
            getattr(hook, "__self__", None) for matcher in hooks.get("PostToolUseFailure", []) for hook in matcher.hooks
        ]
        if self in owners:
            return options
        others = [other.ledger for other in owners if isinstance(other, DecisionLedgerHooks)]
        if any(map(self.ledger.shares_a_sink_with, others)):
            raise ValueError("these options have hooks for this ledger already, so it would get each decision twice")
        for event in hooks.keys() & _DECIDING_EVENTS:
            hooks[event] = [
                dataclasses.replace(matcher, hooks=[self._observed_hook(hook, matcher) for hook in matcher.hooks])
                for matcher in hooks[event]
            ]
        # Claude lets the tool run when a hook times out, so the ledger's own limit must come first.
        own = sdk.HookMatcher(hooks=[self._hook], timeout=3 * self.ledger.timeout + 30)
        hooks |= {event: [*hooks.get(event, []), own] for event in _OWN_EVENTS}
        ask = options.can_use_tool and self._observed_permission(options.can_use_tool)
        return dataclasses.replace(options, hooks=hooks, can_use_tool=ask)

    async def watch(self, messages: AsyncIterable[sdk.Message]) -> AsyncIterator[sdk.Message]:
        """Passes on the messages of `query` or of a client. They hold the rationale, and the denials by rule."""
        await self._note({"type": "watch"})
        count_before = self._run.count
        try:
            async for message in messages:
                if record := _wire_form(message):
                    await self._note(record)
                if isinstance(message, sdk.ResultMessage):
                    if securing := self._run.end(count_before):
                        await anyio.to_thread.run_sync(securing.wait)
                    count_before = self._run.count
                yield message
        finally:
            self._mapping.read(self._run, {"type": "unwatch"})
            if inspect.isasyncgen(messages):
                await messages.aclose()

    async def _hook(self, hook_input: Any, _tool_use_id: str | None, _context: object) -> Any:
        try:
            await self._note(hook_input)
        except LedgerError:
            # A hook that raised would count as no decision, and the tool would run.
            denial = {"permissionDecision": "deny", "permissionDecisionReason": _UNRECORDED}
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}
        return {}

    def _observed_hook(self, hook: Callable[..., Awaitable[Any]], matcher: sdk.HookMatcher) -> Any:
        @functools.wraps(hook)
        async def observed(hook_input: Any, *rest: Any) -> Any:
            host = _identity(hook)
            answer: Fields = {"type": "hook_answer", "input": dict(hook_input), "host": host}
            if "tool_input" in hook_input:
                answer["input"]["tool_input"] = dict(hook_input["tool_input"])
            blocks = matcher.on_failure == "block"
            try:
                output = await _declaring(host, hook, hook_input, *rest)
            except Exception as error:
                await self._note({**answer, "raised": describe(error), "failure_blocks": blocks})
                raise
            try:
                await self._note({**answer, "output": output, "failure_blocks": blocks and output is None})
            except LedgerError:
                reason, event = _UNRECORDED, hook_input["hook_event_name"]
                denial: Fields = {"decision": {"behavior": "deny", "message": reason}}
                if event == "PreToolUse":
                    denial = {"permissionDecision": "deny", "permissionDecisionReason": reason}
                return {"hookSpecificOutput": {"hookEventName": event, **denial}}
            return output

        return observed

    def _observed_permission(self, ask: sdk.CanUseTool) -> sdk.CanUseTool:
        async def observed(tool: str, args: Fields, context: sdk.ToolPermissionContext) -> sdk.PermissionResult:
            # The callback only carries the answer, so it is located and not named as the one who decided.
            request_id, host = random_id(), _identity(ask) | {"by": None}

            def response(**fields: object) -> Fields:
                return {"type": "control_response", "response": {"request_id": request_id, **fields}, "host": host}

            request = {
                **vars(context),
                "suggestions": None,
                "subtype": "can_use_tool",
                "tool_name": tool,
                "input": args,
            }
            try:
                await self._note({"type": "control_request", "request_id": request_id, "request": request})
            except LedgerError:
                return sdk.PermissionResultDeny(message=_UNRECORDED)
            try:
                result = cast(sdk.PermissionResult, await _declaring(host, ask, tool, args, context))
            except Exception as error:
                await self._note(response(error=describe(error)))
                raise
            except BaseException:
                self._mapping.read(self._run, {"type": "control_cancel_request", "request_id": request_id})
                raise
            host["approver"] = await await_approver(self.approver, context)
            try:
                await self._note(response(response=_wire_answer(result, args)))
            except LedgerError:
                return sdk.PermissionResultDeny(message=_UNRECORDED)
            return result

        return functools.wraps(ask)(observed)

    async def _note(self, record: object) -> None:
        """Raises `LedgerError` only for an entry that must be stored before Claude goes on."""
        storing = self._mapping.read(self._run, record)
        if storing.is_urgent:
            await (storing if _is_asyncio() else anyio.to_thread.run_sync(storing.wait))


def _is_asyncio() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False


def _identity(callback: Any) -> Fields:
    function = inspect.unwrap(getattr(callback, "func", callback))
    name, code = getattr(function, "__name__", type(function).__name__), code_of(callback)
    return {"by": name, "location": code and location(code.co_filename, code.co_firstlineno)}


async def _declaring(host: Fields, callback: Callable[..., Awaitable[Any]], *arguments: object) -> Any:
    """Calls the application's callback, and notes in `host` what it declares."""
    with declaring() as host["declared"]:
        return await callback(*arguments)


def _wire_answer(result: object, args: Fields) -> Fields:
    """What the SDK sends for a permission callback's result. `args` may have been edited in place."""
    if isinstance(result, sdk.PermissionResultDeny):
        return {"behavior": "deny", "message": result.message or None, "interrupt": result.interrupt or None}
    if not isinstance(result, sdk.PermissionResultAllow):
        return {"error": f"the callback returned {type(result).__name__}"}
    try:
        updates = [update.to_dict() for update in result.updated_permissions or []]
    except ValueError:
        updates = []  # The SDK then sends none of them.
    edited = args if result.updated_input is None else result.updated_input
    return {"behavior": "allow", "updatedInput": edited, "updatedPermissions": updates}


def _wire_form(message: object) -> Fields | None:
    """The parts of a message that can hold a decision, under the names that they had before the SDK parsed them."""
    if isinstance(message, sdk.AssistantMessage | sdk.UserMessage) and not isinstance(message.content, str):
        return {
            "type": "assistant" if isinstance(message, sdk.AssistantMessage) else "user",
            "session_id": getattr(message, "session_id", None),
            "parent_tool_use_id": message.parent_tool_use_id,
            "message": {"id": getattr(message, "message_id", None), "content": [vars(b) for b in message.content]},
        }
    if isinstance(message, sdk.ResultMessage):
        deferred = message.deferred_tool_use and vars(message.deferred_tool_use)
        fields = {"permission_denials": message.permission_denials, "deferred_tool_use": deferred}
        return {"type": "result", "session_id": message.session_id, **fields}
    if isinstance(message, sdk.SystemMessage) and message.subtype in ("init", "permission_denied"):
        return message.data
    return None
