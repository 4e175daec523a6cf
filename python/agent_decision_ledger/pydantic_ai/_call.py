"""One call of a model's reply, and what is seen of it at its tool."""

import json
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic import SecretStr
from pydantic_ai import ApprovalRequired, ApprovalRequiredToolset, CallDeferred, ToolCallPart
from pydantic_ai.exceptions import ToolFailed

from .. import adapter
from ..adapter import CallPrevented, Declaration, Ruling, declaring, describe, same, snapshot


def arguments_of(given: Any) -> Any:
    """A model gives them as an object or as JSON text, which need not be valid."""
    try:
        return json.loads(given or "{}") if isinstance(given, str | None) else snapshot(given)
    except ValueError:
        return given


@dataclass(eq=False)
class Call:
    id: str
    name: str
    args: Any
    tracked: adapter.Call
    confirmation_id: str
    is_waiting: bool = False
    """Whether this run has asked about it, and has seen no answer yet."""
    steps_taken: set[str] = field(default_factory=set)
    """It tells apart the calls of one reply that are alike in every way."""
    declared: list[Declaration] = field(default_factory=list)
    """What the guards around its tool have declared."""
    _unvalidated: Any = None
    _validated: tuple[Any, str] | None = None

    def is_like(self, part: ToolCallPart) -> bool:
        return self.name == part.tool_name and same(self.args, arguments_of(part.args))

    def will_validate(self, args: Any) -> None:
        self._unvalidated, self._validated = args, None

    def has_validated(self, args: Any) -> None:
        # Only its text shows an edit inside an argument that validation has made a model of.
        self._validated = snapshot(args), repr(args)
        self.tracked.uses(None, [value.get_secret_value() for value in args.values() if isinstance(value, SecretStr)])

    async def ask(self, by: Ruling | None = None) -> None:
        if not self.is_waiting:
            self.is_waiting = True
            await self.tracked.asked(self.confirmation_id, by=by, shown=self.args)

    async def run(self, args: dict[str, Any], tool: Callable[[], Awaitable[Any]]) -> Any:
        """Validation is the tool's own, like its body. So its input is recorded, unless a hook changed its result."""
        is_as_validated = self._unvalidated is not None and same(self._validated, (args, repr(args)))
        if self.declared:
            self.tracked.allowed_by(Ruling(None, "plugin", declared=self.declared))
        execution = self.tracked.started(self._unvalidated if is_as_validated else args)
        try:
            await execution
        except CallPrevented as prevented:
            raise ToolFailed(str(prevented)) from prevented
        with declaring(execution.attempt_id) as declared:
            ruling = Ruling(self.name, "tool_context", declared=declared)
            try:
                ruling.answer = await tool()
            except BaseException as error:
                await self._raised(execution, ruling, error)
                raise
        if declared and (refusal := execution.declared(ruling)):
            await refusal
        execution.ended(result=ruling.answer)
        return ruling.answer

    async def _raised(self, execution: adapter.Execution, ruling: Ruling, error: BaseException) -> None:
        if isinstance(error, ApprovalRequired) and _is_raised_by_toolset(error):
            execution.ended("not_started")
            await self.ask(Ruling(None, "plugin"))
        elif isinstance(error, ApprovalRequired | CallDeferred):
            execution.ended("pending", goes_on=isinstance(error, CallDeferred))
            if isinstance(error, ApprovalRequired):
                await self.ask(ruling)
        elif not isinstance(error, Exception):
            execution.ended("cancelled")
        elif isinstance(error, ToolFailed) and isinstance(error.__cause__, CallPrevented):
            execution.ended("not_started")  # Another ledger of the run stopped it.
        else:
            ruling.answer = describe(error)
            if ruling.declared and (refusal := execution.declared(ruling)):
                await refusal
            execution.ended("raised", error=ruling.answer)


def _is_raised_by_toolset(error: BaseException) -> bool:
    """Whether it comes from the toolset that `approval_required` gives, which asks before it calls the tool."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_code is ApprovalRequiredToolset.call_tool.__code__
