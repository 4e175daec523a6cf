"""What each of ADK's hooks means for the ledger.

A `Hook` is told of its arguments before any guard sees them, then of each guard's ruling, then of what the plugins
answered. An agent's callbacks come after that, and their rulings go to the same object.

Most hooks record nothing, so `begin` and `end` return what must be awaited only when there is something.
"""

import asyncio
from collections.abc import Awaitable
from typing import Any, ClassVar

from google.genai import types

from .._native import new_attempt_id
from . import _builtin_guards, _confirmations, _history, _probes
from . import _internals as adk
from ._calls import Call, current
from ._guards import Ruling
from ._replies import calls_in, model_side_calls, parts_of
from ._run import Fields, Run, close
from ._values import same, snapshot

Arguments = dict[str, Any]
Recording = Awaitable[None] | None


class Hook:
    context: ClassVar[str] = "invocation_context"
    """The argument that leads to the session."""
    stage: ClassVar[str] = ""
    """Where content is refused, if it is."""
    answer_refuses: ClassVar[bool] = False
    """Whether an answer takes the place of what would have run. Elsewhere it is a mere rewrite."""

    def __init__(self, run: Run, sees_guards: bool) -> None:
        self.run, self.sees_guards = run, sees_guards
        self._agent: Any = None

    @property
    def agent(self) -> Any:
        return self._agent or self.run.root

    def begin(self, arguments: Arguments) -> Recording:
        return None

    async def guard_ran(self, ruling: Ruling) -> None:
        stands_in = self.answer_refuses and bool(ruling.answer) and ruling.says not in ("substitute", "allow")
        if ruling.raised or stands_in or ruling.says == "deny":
            await self.run.refuse_content(self.run.fields(self.agent), self.stage, ruling)

    def end(self, answer: Any) -> Recording:
        return None


class UserMessage(Hook):
    stage = "input"

    async def begin(self, arguments: Arguments) -> None:
        run, invocation, self._message = self.run, arguments["invocation_context"], arguments["user_message"]
        parts = self._message.parts or []
        responses = [part.function_response for part in parts if part.function_response]
        await run.begin(invocation, may_resume=bool(responses))
        self._answers = _answers_in(self._message)
        run.hear([part.text for part in parts if part.text])
        for response in responses:
            await self._response_arrived(invocation, response)

    async def _response_arrived(self, invocation: Any, response: Any) -> None:
        run = self.run
        call, event = _history.find_call(invocation.session, lambda call: call.id == response.id)
        if _confirmations.is_request(call or response):
            run.hear(response.response)
            await _confirmations.record_answer(run, invocation, response, call, event)
        elif (call or response).name == adk.CREDENTIAL_REQUEST:
            run.conceal(_secrets_in_answer(response.response) or ())
        elif call is not None and event is not None:
            link = _confirmations.link(run, invocation.session, call.id)
            place = {
                "invocation_id": link["invocation_id"],
                "step": link["step"],
                "tool": call.name,
                "call_id": call.id,
            }
            fields = {**run.fields(run.root, event.author), **place, "kind": "out_of_view"}
            await run.record(
                {**fields, "boundary": "client_supplied_result"}, {"result": response.response, "invented_tool": True}
            )

    async def guard_ran(self, ruling: Ruling) -> None:
        answers = _answers_in(ruling.answer if isinstance(ruling.answer, types.Content) else self._message)
        for request_id, answer in answers.items():
            if not same(answer, self._answers.get(request_id)):
                self.run.answers_changed_by[request_id] = ruling
        self._answers = answers
        await super().guard_ran(ruling)


def _answers_in(message: Any) -> dict[str, Any]:
    responses = (part.function_response for part in message.parts or [] if part.function_response)
    return {response.id: snapshot(response.response) for response in responses}


@adk.shielded("cannot read the credential in an answer")
def _secrets_in_answer(answer: Any) -> list[str]:
    from google.adk.auth import AuthCredential

    from ._credentials import secrets_in

    given = answer.get("exchangedAuthCredential") or answer.get("exchanged_auth_credential")
    return list(secrets_in(AuthCredential.model_validate(given))) if given else []


class BeforeRun(Hook):
    stage = "input"

    def begin(self, arguments: Arguments) -> Recording:
        return None if self.run.has_begun else self.run.begin(arguments["invocation_context"], may_resume=True)

    async def guard_ran(self, ruling: Ruling) -> None:
        # ADK ends the run for an answer of this type alone.
        if isinstance(ruling.answer, types.Content) and ruling.says not in ("substitute", "allow"):
            await self.run.refuse_content(self.run.fields(self.agent), self.stage, ruling)
        else:
            await super().guard_ran(ruling)


class AfterAgent(Hook):
    context = "callback_context"
    stage = "agent"

    def begin(self, arguments: Arguments) -> Recording:
        self._agent = arguments["agent"]
        return None


class BeforeAgent(AfterAgent):
    answer_refuses = True

    def begin(self, arguments: Arguments) -> Recording:
        self._agent = arguments["agent"]
        is_task = vars(self.agent).get("mode") == "task"
        return self._record_delegation(arguments["callback_context"].session) if is_task else None

    async def _record_delegation(self, session: Any) -> None:
        """A call to a task agent bypasses the tool hooks. It shows only as that agent starting."""
        run, name = self.run, self.agent.name
        call_id = next((key for key, calls in run.proposed.items() if calls and calls[0][0] == name), None)
        call, event = _history.find_call(session, lambda call: call.id == call_id) if call_id else (None, None)
        if call is not None and event is not None:
            entry = {
                **run.fields(self.agent.parent_agent, event.author),
                "decision": "tool_call",
                "tool": name,
                "call_id": call_id,
                "step": run.proposed.pop(call_id)[0][1],
                "attempt_id": new_attempt_id(),
                "evidence": "dispatched",
                "args": call.args or {},
                "model_rationale": {"text": run.turn(event.author, event.branch).rationale},
            }
            close(await run.record_before_acting(entry, {}), {"status": "pending"})

    def end(self, answer: Any) -> Recording:
        if not answer and adk.is_a(self.agent, "RemoteA2aAgent"):
            self.run.remote_agents.add(self.agent.name)
            return self.run.note_boundary(self.run.fields(self.agent), "remote_agent")
        return None


class ModelHook(Hook):
    context = "callback_context"

    def _find_turn(self, context: Any, *, new: bool = False) -> None:
        invocation = adk.invocation_of(context)
        self._agent = invocation and invocation.agent
        self.is_live = invocation is not None and invocation.live_request_queue is not None
        self.turn = self.run.turn(context.agent_name, invocation and invocation.branch, new=new)


class BeforeModel(ModelHook):
    stage = "model_input"
    answer_refuses = True

    def begin(self, arguments: Arguments) -> Recording:
        self._find_turn(arguments["callback_context"], new=True)
        request = arguments["llm_request"]
        # In a live session it fires for each input, with a request that holds no tools.
        if not self.is_live:
            if self.run.offered.get(self.agent.name) != tuple(request.tools_dict):
                self.run.set_up(self.agent, request.tools_dict)
            if executor := _local_executor(self.agent):
                _probes.install_executor(executor)
            self.run.hear_instruction(request.config and request.config.system_instruction)
        return None

    async def guard_ran(self, ruling: Ruling) -> None:
        if ruling.answer and not ruling.raised:
            self.turn.edited(ruling.answer, ruling.by)
        await super().guard_ran(ruling)


def _local_executor(agent: Any) -> Any:
    executor = getattr(agent, "__dict__", {}).get("code_executor")
    return None if adk.is_a(executor, "BuiltInCodeExecutor") else executor


class ModelError(ModelHook):
    stage = "model_output"

    def begin(self, arguments: Arguments) -> Recording:
        self._find_turn(arguments["callback_context"])
        return None

    async def guard_ran(self, ruling: Ruling) -> None:
        # The model failed already, so raising here refuses nothing.
        if ruling.answer is not None and not ruling.raised:
            self.turn.stand_in = ruling.by


class AfterModel(ModelHook):
    stage = "model_output"

    def begin(self, arguments: Arguments) -> Recording:
        self._find_turn(arguments["callback_context"])
        reply = self._reply = arguments["llm_response"]
        self._is_whole = not reply.partial and not self.is_live
        if stand_in := self.turn.stand_in:
            self._find_turn(arguments["callback_context"], new=True)
            self.turn.edited(reply, stand_in)
        elif not self.is_live:
            self.turn.hear(reply)
            if self._is_whole and may_show_provider_acts(reply):
                return record_provider_acts(self.run, self.agent, self.turn, reply)
        return None

    async def guard_ran(self, ruling: Ruling) -> None:
        dropped = []
        if self._is_whole and (self.turn.asked or ruling.answer or calls_in(self._reply)):
            dropped = self.turn.edited(None if ruling.raised else ruling.answer or self._reply, ruling.by)
        entry, observed = ruling.fields() if dropped else ({}, {})
        for asked in dropped:
            # It never became one of the invocation's calls, so it has no step.
            call = {
                "tool": asked.call.name or "",
                "call_id": asked.call.id,
                "args": asked.args,
                "proposed_args": asked.model_args,
            }
            rationale = {"text": None if asked.added_by else self.turn.rationale}
            checks = [{"by": ruling.by, "verdict": "raised" if ruling.raised else "stopped"}]
            fields = {**self.run.fields(self.agent), **call, **entry, "checks": checks, "model_rationale": rationale}
            is_invented = asked.call.name not in self.run.offered.get(self.agent.name, ())
            await self.run.record({**fields, "decision": "tool_refused"}, {**observed, "invented_tool": is_invented})
        if not dropped:
            await super().guard_ran(ruling)


def may_show_provider_acts(reply: Any) -> bool:
    return bool(reply.error_code or reply.finish_reason not in (None, "STOP") or model_side_calls(reply))


async def record_provider_acts(run: Run, agent: Any, turn: Any, reply: Any) -> None:
    """What the model's provider did on its own side: tools that it ran, and what it blocked."""
    for name, args in model_side_calls(reply):
        if name != "code_execution" or not _local_executor(agent):
            call = {"tool": name, "step": run.steps.take(), "args": args, "model_rationale": {"text": turn.rationale}}
            await _record_reported(run, {**run.fields(agent), **call})
    if not turn.was_blocked and (block := _builtin_guards.safety_block(reply)):
        turn.was_blocked = True
        policy = {"source": "model", "rule": block[1], "basis": "observed"}
        entry = {"decision": "content_refused", "stage": block[0], "policy": policy, "answer": reply.error_message}
        await run.record({**run.fields(agent), **entry})


async def _record_reported(run: Run, call: Fields, result: Any = None, *, invented: bool = False) -> None:
    entry = {**call, "decision": "tool_call", "evidence": "reported", "attempt_id": new_attempt_id()}
    close(await run.record(entry, {"invented_tool": invented}), {"status": "returned"}, result)


class OnEvent(Hook):
    stage = "model_output"

    def begin(self, arguments: Arguments) -> Recording:
        run, invocation, event = self.run, arguments["invocation_context"], arguments["event"]
        self._event, self._calls = event, [] if event.partial else calls_in(event)
        for call in self._calls:
            if call.id in run.unannounced:
                run.unannounced.remove(call.id)
            elif call.name not in adk.REQUESTS:
                run.proposed.setdefault(call.id, []).append((call.name, run.steps.take(call.id)))
        if event.author in run.remote_agents:
            return self._record_remote_calls(invocation.session, event)
        if invocation.live_request_queue is not None and event.author != "user":
            # A live model's replies reach plugins only as events.
            turn = run.turn(event.author, event.branch)
            turn.hear(event)
            return None if event.partial else record_provider_acts(run, self.agent, turn, event)
        return None

    async def _record_remote_calls(self, session: Any, event: Any) -> None:
        """A call and a result from a remote agent are its own claims."""
        for response in (part.function_response for part in parts_of(event) if part.function_response):
            for name, step in self.run.proposed.pop(response.id, ()):
                own = (call for call in self._calls if call.id == response.id)
                call = next(own, None) or _history.find_call(session, lambda call, id=response.id: call.id == id)[0]  # type: ignore[misc]
                fields = {"tool": name, "step": step, "call_id": response.id, "args": call and call.args}
                await _record_reported(
                    self.run, self.run.fields(self.agent, event.author) | fields, response.response, invented=True
                )

    async def guard_ran(self, ruling: Ruling) -> None:
        run, event = self.run, self._event
        waiting = [call for call in self._calls if run.proposed.get(call.id)] if ruling.raised else []
        for call in waiting:  # The run fails before they are dispatched.
            entry, observed = ruling.fields()
            about = {"tool": call.name, "call_id": call.id, "step": run.proposed[call.id].pop(0)[1], "args": call.args}
            about["model_rationale"] = {"text": run.turn(event.author, event.branch).rationale}
            is_invented = call.name not in run.offered.get(event.author, ())
            fields = {**run.fields(self.agent, event.author), **about, **entry, "decision": "tool_refused"}
            await run.record(fields, {**observed, "invented_tool": is_invented})
        if not waiting:
            await super().guard_ran(ruling)

    def end(self, answer: Any) -> Recording:
        if (self._calls and any(map(_confirmations.is_request, self._calls))) or self.run.waits_at_end:
            return self._hand_over(answer or self._event)
        return None

    async def _hand_over(self, edited: Any) -> None:
        event = self._event
        for request in filter(_confirmations.is_request, self._calls):
            # The approver is shown what the guards made of the request.
            shown = next((call for call in calls_in(edited) if call.id == request.id), request)
            await _confirmations.record_request(self.run, event, shown)
        if self.run.waits_at_end and not event.partial and event.is_final_response():
            await self.run.end()


class RunEnded(Hook):
    def begin(self, arguments: Arguments) -> Recording:
        return self.run.end() if self.run.waits_at_end else None

    async def guard_ran(self, ruling: Ruling) -> None:
        pass


class ToolHook(Hook):
    context = "tool_context"
    call: Call

    def _find_call(self, arguments: Arguments, *, new: bool) -> None:
        call, context = current.get(), arguments["tool_context"]
        if call is not None and call.context is context and not new:
            self.call = call
            return
        if call is not None and call.context is context:  # A workflow retries a node.
            call.finish()
        _probes.install(arguments["tool"])
        self.call = Call(self.run, arguments["tool"], arguments["tool_args"], context, sees_guards=self.sees_guards)
        current.set(self.call)


class BeforeTool(ToolHook):
    def begin(self, arguments: Arguments) -> Recording:
        self._find_call(arguments, new=True)
        return None

    async def guard_ran(self, ruling: Ruling) -> None:
        await self.call.guard_ran(ruling)


class AfterTool(ToolHook):
    def begin(self, arguments: Arguments) -> Recording:
        self._find_call(arguments, new=False)
        self._result = arguments["result"]
        return self.call.settle(self._result)

    async def guard_ran(self, ruling: Ruling) -> None:
        await self.call.later_guard_ran(ruling, self._result)

    def end(self, answer: Any) -> Recording:
        if answer is not None or not self.call.has_later_callbacks():
            self.call.finish()
        return None


class ToolError(ToolHook):
    def begin(self, arguments: Arguments) -> Recording:
        self._find_call(arguments, new=False)
        error = arguments["error"]
        return None if isinstance(error, asyncio.CancelledError) else self.call.settle(error=error)

    async def guard_ran(self, ruling: Ruling) -> None:
        if not ruling.raised:
            await self.call.later_guard_ran(ruling, None)


HOOKS: dict[str, type[Hook]] = {
    "on_user_message_callback": UserMessage,
    "before_run_callback": BeforeRun,
    "before_agent_callback": BeforeAgent,
    "after_agent_callback": AfterAgent,
    "before_model_callback": BeforeModel,
    "after_model_callback": AfterModel,
    "on_model_error_callback": ModelError,
    "on_event_callback": OnEvent,
    "before_tool_callback": BeforeTool,
    "after_tool_callback": AfterTool,
    "on_tool_error_callback": ToolError,
    "after_run_callback": RunEnded,
    **({} if adk.IS_ADK_1 else {"on_run_error_callback": RunEnded}),
}
