"""Events, where calls get their steps and requests for approval appear."""

from typing import Any

from .. import _confirmations, _history
from .. import _internals as adk
from .._guards import Ruling
from .._replies import calls_in, parts_of
from .base import Arguments, Hook, Recording
from .model import record_provider_acts, record_reported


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
                await record_reported(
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
            fields = {
                **run.fields(self.agent, event.author),
                **about,
                **entry,
                "decision": "tool_refused",
                "stage": self.stage,
            }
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
