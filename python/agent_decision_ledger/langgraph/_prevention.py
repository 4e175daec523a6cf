"""Turns a call that the ledger prevents into an error result. A callback can only raise, which would end the run.

It is installed only once a handler enforces approvals. A tool that does not pass through these methods is stopped by
the exception instead.
"""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForToolRun, CallbackManagerForToolRun
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool

from .._native import CallPrevented


@dataclass(slots=True)
class _Start:
    """One entry into a tool's `run`, before and after its handlers are told of it."""

    is_telling: bool = True
    prevented: CallPrevented | None = None


_start: ContextVar[_Start | None] = ContextVar("decision_ledger_tool_start", default=None)


def stop_tool(prevented: CallPrevented) -> None:
    """For `on_tool_start`. The error is raised once every handler has been told, so that each also hears of the end."""
    start = _start.get()
    if start is None or not start.is_telling:
        raise prevented
    start.prevented = prevented


def has_stopped_tool(error: BaseException) -> bool:
    """For `on_tool_error`: whether the error kept this very tool from starting."""
    start = _start.get()
    return start is not None and start.prevented is error


@functools.cache
def install() -> None:
    run, arun = BaseTool.run, BaseTool.arun

    @functools.wraps(run)
    def run_unless_prevented(tool: BaseTool, *arguments: Any, **keywords: Any) -> Any:
        with _starting() as start:
            return run(tool, *arguments, **keywords)
        return _result(tool, start, keywords.get("tool_call_id"))

    @functools.wraps(arun)
    async def arun_unless_prevented(tool: BaseTool, *arguments: Any, **keywords: Any) -> Any:
        with _starting() as start:
            return await arun(tool, *arguments, **keywords)
        return _result(tool, start, keywords.get("tool_call_id"))

    for manager in (CallbackManagerForToolRun, AsyncCallbackManagerForToolRun):
        setattr(manager, "get_child", _raising_if_prevented(manager.get_child))  # noqa: B010
    setattr(BaseTool, "run", run_unless_prevented)  # noqa: B010
    setattr(BaseTool, "arun", arun_unless_prevented)  # noqa: B010


@contextlib.contextmanager
def _starting() -> Iterator[_Start]:
    """It swallows the error of this tool's own prevention, and no other."""
    start = _Start()
    token = _start.set(start)
    try:
        yield start
    except CallPrevented as error:
        if error is not start.prevented:
            raise
    finally:
        _start.reset(token)


def _raising_if_prevented(get_child: Any) -> Any:
    """LangChain makes the config of a tool's body with this method, so no body runs without passing it."""

    @functools.wraps(get_child)
    def get_child_unless_prevented(*arguments: Any, **keywords: Any) -> Any:
        if start := _start.get():
            start.is_telling = False
            if start.prevented:
                raise start.prevented
        return get_child(*arguments, **keywords)

    return get_child_unless_prevented


def _result(tool: BaseTool, start: _Start, call_id: str | None) -> Any:
    """In the form in which LangChain gives a tool's own error to the model."""
    told = str(start.prevented)
    return told if call_id is None else ToolMessage(told, tool_call_id=call_id, name=tool.name, status="error")
