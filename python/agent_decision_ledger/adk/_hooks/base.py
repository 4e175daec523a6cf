"""What all hooks have in common.

A `Hook` is told of its arguments before any guard sees them, then of each guard's ruling, then of what the plugins
answered. An agent's callbacks come after that, and their rulings go to the same object.

Most hooks record nothing, so `begin` and `end` return what must be awaited only when there is something.
"""

from collections.abc import Awaitable
from typing import Any, ClassVar

from .._guards import Ruling
from .._run import Run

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

    def before_guards(self) -> None:
        """For work that is needed only where a plugin looks at this hook."""

    async def guard_ran(self, ruling: Ruling) -> None:
        stands_in = self.answer_refuses and bool(ruling.answer) and ruling.says not in ("substitute", "allow")
        if ruling.raised or stands_in or ruling.says == "deny":
            await self.run.refuse_content(self.run.fields(self.agent), self.stage, ruling)

    def end(self, answer: Any) -> Recording:
        return None
