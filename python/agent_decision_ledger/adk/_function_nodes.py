"""Sees a workflow's function node act on its approval. Such a node asks as a tool does, but has no hooks."""

import contextlib
from collections.abc import AsyncGenerator
from typing import Any

from .. import adapter
from ..adapter import describe
from . import _internals as adk
from ._run import Run


@adk.shielded("cannot see a function node act on its approval, or stop it")
def install() -> None:
    if adk.IS_ADK_1:
        return
    from google.adk.workflow import FunctionNode

    if "require_confirmation" not in FunctionNode.model_fields:
        return
    # A name that is gone must show here, and not in the middle of a run.
    adk.node_answer_reader()
    for method in (adk.BIND_NODE, adk.RUN_NODE):
        getattr(FunctionNode, method)
    adk.wrap(FunctionNode, adk.RUN_NODE, _node_probe)


def _node_probe(original: Any) -> Any:
    def run_node(node: Any, *, ctx: Any, node_input: Any) -> Any:
        events = original(node, ctx=ctx, node_input=node_input)
        is_answered = node.require_confirmation and adk.NODE_CONFIRMATION_PREFIX + ctx.node_path in ctx.resume_inputs
        run = Run.find(ctx.session, ctx.invocation_id) if is_answered else None
        return _followed(run, node, ctx, node_input, events) if run else events

    return run_node


async def _followed(run: Run, node: Any, ctx: Any, node_input: Any, events: Any) -> AsyncGenerator[Any]:
    """A node that is prevented raises, so that the workflow does not go on as if it had acted."""
    async with contextlib.aclosing(events):
        execution = await _start(run, node, ctx, node_input)
        is_asking, output = False, None
        try:
            async for event in events:
                is_asking = bool(getattr(event, "long_running_tool_ids", None) or hasattr(event, "interrupt_id"))
                output = getattr(event, "output", None)
                yield event
        except BaseException as error:
            if execution is not None:
                _end_by(execution, error, is_asking)
            raise
        if execution is not None:
            execution.ended("pending" if is_asking else "returned", result=output)


async def _start(run: Run, node: Any, ctx: Any, node_input: Any) -> adapter.Execution | None:
    """ADK is about to bind the same arguments and to read the same answer. `None` if that is a rejection."""
    args = adk.node_arguments(node, ctx, node_input)
    adk.node_answer_reader()(ctx)
    answer = ctx.tool_confirmation
    names = ctx.node_path, ctx.branch, None, node.name, ctx.node_path
    call, _ = run.events.dispatch(names, args, run.site(run.root), False)
    if changer := run.answers_changed_by.get(adk.NODE_CONFIRMATION_PREFIX + ctx.node_path):
        call.answer_changed_by(changer)
    call.is_handed(bool(answer.confirmed), answer.payload)
    if not answer.confirmed:
        await call.stopped_by_answer({"error": adk.REJECTED})
        return None
    execution = call.started(args)
    await execution
    return execution


def _end_by(execution: adapter.Execution, error: BaseException, is_asking: bool) -> None:
    if type(error).__name__ == "NodeInterruptedError" or (is_asking and isinstance(error, GeneratorExit)):
        execution.ended("pending")
    elif isinstance(error, Exception):
        execution.ended("raised", error=describe(error))
    else:
        execution.ended("cancelled")
