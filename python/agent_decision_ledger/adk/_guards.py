"""Runs one plugin hook or agent callback, and reports what it did. The guard cannot tell."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from contextvars import Token
from dataclasses import dataclass
from typing import Any, Literal

from .._adapter import code_of, describe, location
from .._declare import Declaration, declarations
from . import _builtin_guards

Source = Literal["plugin", "callback", "tool_context"]


@dataclass(slots=True)
class Ruling:
    """What a guard did. It holds no frame or exception, which would keep a whole session alive."""

    by: str
    source: Source
    answer: Any = None
    raised: bool = False
    declared: Declaration | None = None
    is_known: bool = False
    """The rule comes from knowledge of ADK's own guards, not from `declare`."""
    place: tuple[str, int] | None = None

    @property
    def says(self) -> str | None:
        return self.declared["outcome"] if self.declared else None

    def fields(self, with_answer: bool = True) -> tuple[dict[str, Any], dict[str, Any]]:
        """The entry's fields, and what the recorder is told beside them, where this ruling decides."""
        policy = {"source": self.source, "by": self.by, "location": self.place and location(*self.place)}
        # Only the guard knows whether its answer is a refusal or, say, a cache hit.
        policy["basis"] = "inferred" if with_answer and not (self.raised or self.is_known) else "observed"
        entry = {"policy": policy, "answer": self.answer if with_answer else None}
        if self.is_known and self.declared and self.says != "substitute":
            policy["rule"] = self.declared["rule"]
            return entry, {}
        return entry, {"declared": self.declared}


async def watch(
    guard: Any,
    source: Source,
    function: Callable[..., Any],
    call: Callable[[], Any],
    report: Callable[[Ruling], Awaitable[None]],
) -> Any:
    """Returns or raises what `call` does, after `report` has seen it. `guard` is the plugin or the callback."""
    declared: list[Declaration] = []
    ruling = Ruling(guard.name if source == "plugin" else callback_name(guard), source)
    frame = None
    token = declarations.set(declared)
    try:
        try:
            answer = call()
            # ADK awaits a plugin whatever it returns.
            if source == "plugin" or inspect.isawaitable(answer):
                # Once the coroutine is done, its frame stands at the line that returned.
                frame = getattr(answer, "cr_frame", None)
                answer = await answer
        finally:
            restore(token)
    except Exception as error:
        ruling.answer, ruling.raised, ruling.place = describe(error), True, _raised_at(error, function)
        _complete(ruling, guard, declared, error)
        await report(ruling)
        raise
    ruling.answer = answer
    if answer is not None or declared:
        code = code_of(function)
        returned = frame is not None and frame.f_code is code
        ruling.place = code and (code.co_filename, frame.f_lineno if frame and returned else code.co_firstlineno)
        _complete(ruling, guard, declared, None)
    await report(ruling)
    return answer


def restore(*tokens: Token[Any]) -> None:
    """An abandoned coroutine is closed by the garbage collector, in a context that is not its own."""
    try:
        for token in tokens:
            token.var.reset(token)
    except ValueError:
        pass


def _complete(ruling: Ruling, guard: Any, declared: list[Declaration], error: Exception | None) -> None:
    if ruling.source == "plugin" and _builtin_guards.is_known(guard):
        ruling.declared = _builtin_guards.explain(guard, ruling.answer, error, declared)
        ruling.is_known = ruling.declared is not None
    elif declared:
        ruling.declared = declared[-1]


def callback_name(callback: Any) -> str:
    while isinstance(callback, functools.partial):
        callback = callback.func
    name: str = getattr(callback, "__qualname__", None) or type(callback).__qualname__
    return name.rpartition("<locals>.")[2]


def _raised_at(error: Exception, function: Any) -> tuple[str, int] | None:
    """The guard's own line, also where something that it called did the raising."""
    code, traceback = code_of(function), error.__traceback__
    while traceback and traceback.tb_frame.f_code is not code:
        traceback = traceback.tb_next
    return code and (code.co_filename, traceback.tb_lineno if traceback else code.co_firstlineno)
