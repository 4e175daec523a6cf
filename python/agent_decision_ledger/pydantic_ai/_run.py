"""One run of an agent: the calls of its newest reply, and the answers that it was given for them."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import pydantic_ai
from pydantic_ai import ApprovalRequired, CallDeferred, ModelResponse, RunContext, ToolCallPart, ToolDenied
from pydantic_ai.exceptions import ModelRetry, SkipToolExecution, ToolFailed

from .. import Ledger, LedgerError, adapter
from ..adapter import Answer, ApproverOption, Ruling, Site, await_approver, confirmation_id, declaring, describe
from ._call import Call, arguments_of

Context = RunContext[Any]
_LIMITS = ["Pydantic AI does not show which capability refused or edited a call"]
_SOME_CAPABILITY = "a capability"


class Run:
    def __init__(self, ledger: Ledger, approver: ApproverOption, ctx: Context) -> None:
        self.ledger, self._approver = ledger, approver
        self.tracked = adapter.Run(
            [ledger],
            "pydantic-ai",
            session_id=ctx.conversation_id,
            user_id=ctx.user_id,
            version=pydantic_ai.__version__,
            limits=_LIMITS,
        )
        self._calls: list[Call] | None = None
        self._answers: dict[str, tuple[Answer, str | None]] | None = None
        """By the id of its call, each answer that the run was given, and who gave it."""
        self._current: ContextVar[Call] = ContextVar("decision_ledger_call")

    def begins(self, prompt: Any, results: pydantic_ai.DeferredToolResults | None) -> None:
        if self._answers is None:
            self.tracked.heard(prompt or "")
            results = results or pydantic_ai.DeferredToolResults()
            given = results.approvals.items()
            self._answers = {call_id: (_read_answer(one), results.answered_by.get(call_id)) for call_id, one in given}

    async def replied(self, ctx: Context, reply: ModelResponse) -> None:
        # A capability has had the model asked again, so the earlier reply is not acted on.
        await self._drop([call for call in self._calls or [] if not call.steps_taken])
        self._calls = self._track(ctx, reply, reply.tool_calls)
        for part, result in reply.native_tool_calls:
            call = self.tracked.call(part.tool_name, None, part.tool_call_id, site=_place_of(ctx, reply)[0])
            call.started(arguments_of(part.args), "reported").ended(result=result.content)

    async def acts_on(self, ctx: Context, reply: ModelResponse) -> None:
        """The reply is as the capabilities left it, or it comes from the history of an earlier run."""
        if self._calls is None:
            later = itertools.takewhile(lambda message: not isinstance(message, ModelResponse), reversed(ctx.messages))
            has_result = {getattr(part, "tool_call_id", None) for message in later for part in message.parts}
            self._calls = [call for call in self._track(ctx, reply, reply.tool_calls) if call.id not in has_result]
            for call in self._calls:
                call.tracked.resumes()
                if self._answers and call.id in self._answers:
                    await self._answered(ctx, call, *self._answers[call.id])
            return
        left, self._calls = self._calls, []
        for part in reply.tool_calls:
            namesakes = [call for call in left if call.id == part.tool_call_id]
            if not namesakes:
                namesakes = self._track(ctx, reply, [part], skipped=len(left) + len(self._calls))
                namesakes[0].tracked.added_by(_SOME_CAPABILITY)
            call = max(namesakes, key=lambda call: call.is_like(part))
            if not call.is_like(part):
                call.name, call.args = part.tool_name, arguments_of(part.args)
                call.tracked.changed_by(_SOME_CAPABILITY, call.args, tool=call.name)
            left = [other for other in left if other is not call]
            self._calls.append(call)
        await self._drop(left)

    async def validate(self, ctx: Context, part: ToolCallPart, args: Any, handler: Any, *, needs_approval: bool) -> Any:
        with self._following(ctx, part, "validated") as call:
            if ctx.tool_call_approved and call.is_waiting:  # A handler within this run has answered.
                edited = None if call.is_like(part) else arguments_of(part.args)
                await self._answered(ctx, call, Answer("approved" if edited is None else "edited", args=edited))
            try:
                validated = await handler(args)
            except ApprovalRequired:
                await call.ask(Ruling(None, "plugin"))
                raise
            if needs_approval and not ctx.tool_call_approved:
                await call.ask()
            return validated

    async def execute(self, ctx: Context, part: ToolCallPart, args: Any, handler: Any) -> Any:
        with self._following(ctx, part, "executed") as call, declaring() as call.declared:
            if ctx.tool_call_approved:
                call.tracked.is_handed(True)
            call.tracked.dispatched()
            ruling = Ruling(None, "plugin", declared=call.declared)
            try:
                ruling.answer = await handler(args)
            except ApprovalRequired:
                await call.ask(ruling)
                raise
            except Exception as error:
                ruling.answer = error.result if isinstance(error, SkipToolExecution) else describe(error)
                ruling.is_error = isinstance(error, ModelRetry | ToolFailed)
                ruling.raised = not ruling.is_error and not isinstance(error, SkipToolExecution)
                if not call.tracked.is_decided and not isinstance(error, CallDeferred | LedgerError):
                    await call.tracked.stopped_by(ruling)
                raise
            if not call.tracked.is_decided:
                # Past the hooks, what answered is another capability's toolset, which may have tools of its own.
                report = call.tracked.answered_or_run_by if "passed" in call.steps_taken else call.tracked.stopped_by
                await report(ruling)
            return ruling.answer

    async def has_results(self, ctx: Context, parts: Sequence[Any]) -> None:
        """Explains each call that has got a result, although no tool and no guard was seen to give it."""
        calls = self._calls or []
        for part in parts:
            call = next((call for call in calls if call.id == getattr(part, "tool_call_id", None)), None)
            if call is None or part.part_kind == "tool-call":
                continue
            calls.remove(call)
            tool = ((ctx.tool_manager and ctx.tool_manager.tools) or {}).get(call.name)
            outcome = getattr(part, "outcome", "retried")
            if outcome == "denied" and call.is_waiting:
                await self._answered(ctx, call, Answer("rejected", part.content), part.answered_by)
            if outcome == "denied" and call.tracked.was_answered_in_its_place:
                await call.tracked.stopped_by_answer(part.content)
            elif call.tracked.is_decided or (tool and tool.tool_def.kind == "output"):
                continue
            elif outcome == "retried" and str(part.content).startswith("Unknown tool name"):
                call.tracked.may_be_invented()
                await call.tracked.stopped_by_framework("unknown_tool", part.content)
            elif outcome == "success":
                await call.tracked.answered_or_run_by(Ruling(None, "unknown", part.content))
            else:
                rule = "invalid_argument" if outcome == "retried" else outcome
                await call.tracked.stopped_by_framework(rule, part.content, is_certain=False)

    async def ends_asking(self, ctx: Context, parts: list[ToolCallPart]) -> None:
        for part in parts:
            with self._following(ctx, part, "asked") as call:
                await call.ask()

    def current_call(self) -> Call:
        return self._current.get()

    def call_at_gate(self, ctx: Context, name: str, args: Any) -> Call:
        """Another capability's toolset may call a tool of its own accord, or another than was asked for."""
        call = self._current.get(None)
        # A prefix is taken off the name on the way here.
        if call is not None and (call.name == name or call.name.endswith(f"_{name}")):
            return call
        if call is not None and ctx.tool_call_approved:
            call.tracked.changed_by(_SOME_CAPABILITY, tool=name)
            return call
        tracked = self.tracked.call(name, args, site=_place_of(ctx, None)[0])
        if ctx.tool_call_approved:
            tracked.is_handed(True)
        return Call("", name, args, tracked, confirmation_id(str(ctx.conversation_id), str(ctx.tool_call_id), name))

    @contextlib.contextmanager
    def _following(self, ctx: Context, part: ToolCallPart, step: str) -> Iterator[Call]:
        """A call that no reply holds is one that a tool makes, as when a model's code calls tools."""
        self._calls = self._calls or []
        namesakes = [call for call in self._calls if call.id == part.tool_call_id]
        call = max(namesakes, key=lambda call: (call.is_like(part), step not in call.steps_taken), default=None)
        if call is None:
            args = arguments_of(part.args)
            tracked = self.tracked.call(part.tool_name, args, part.tool_call_id, site=_place_of(ctx, None)[0])
            request = confirmation_id(str(ctx.conversation_id), part.tool_call_id, "")
            self._calls.append(call := Call(part.tool_call_id, part.tool_name, args, tracked, request))
        call.steps_taken.add(step)
        token = self._current.set(call)
        try:
            yield call
        finally:
            self._current.reset(token)

    def _track(self, ctx: Context, reply: ModelResponse, parts: list[ToolCallPart], skipped: int = 0) -> list[Call]:
        site, calls_before, earlier_ids = _place_of(ctx, reply)
        proposed = [(part.tool_name, arguments_of(part.args), part.tool_call_id) for part in parts]
        said = "\n".join(filter(None, [reply.thinking, reply.text]))
        all_tracked = self.tracked.replied(proposed, said, site=site, calls_before=calls_before + skipped)
        calls = []
        for (name, args, call_id), tracked in zip(proposed, all_tracked, strict=True):
            # It rests on nothing that a client's copy of the history may lack. Some models give every call one id.
            request = confirmation_id(str(ctx.conversation_id), call_id, str(earlier_ids.count(call_id)))
            calls.append(Call(call_id, name, args, tracked, request))
        return calls

    async def _answered(self, ctx: Context, call: Call, answer: Answer, answered_by: str | None = None) -> None:
        call.is_waiting = False
        approver = answered_by if self._approver is None else await await_approver(self._approver, ctx)
        await call.tracked.answered(call.confirmation_id, answer, approver=approver)

    async def _drop(self, calls: list[Call]) -> None:
        for call in calls:
            call.tracked.may_be_invented()
            await call.tracked.dropped_by(Ruling(None, "plugin"))


def _read_answer(given: Any) -> Answer:
    if given is False or isinstance(given, ToolDenied):
        return Answer("rejected", getattr(given, "message", None))
    if (edited := getattr(given, "override_args", None)) is not None:
        return Answer("edited", args=edited)
    return Answer("approved" if given is True or isinstance(given, pydantic_ai.ToolApproved) else "unknown")


def _place_of(ctx: Context, reply: ModelResponse | None) -> tuple[Site, int, list[str]]:
    """Where a reply stands: its invocation, which the user's last message began, the number of calls which that had
    made before, and the ids of all earlier calls. Any host finds the same."""
    invocation_id, calls_before, earlier_ids = ctx.run_id, 0, []
    for message in ctx.messages:
        if message is reply:
            break
        if isinstance(message, ModelResponse):
            earlier_ids += [part.tool_call_id for part in message.tool_calls]
            calls_before += len(message.tool_calls)
        elif any(part.part_kind == "user-prompt" for part in message.parts):
            invocation_id, calls_before = message.run_id or ctx.run_id, 0
    return Site(ctx.agent.name if ctx.agent else None, invocation_id=invocation_id), calls_before, earlier_ids
