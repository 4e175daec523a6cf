"""What the start and end of a node or tool say about each call."""

import traceback
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, RemoveMessage, ToolMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from .._native import LedgerError
from ..adapter import Ruling, Source, describe
from . import _prevention
from ._approvals import ask, claim, new_interrupts, note_answer_taken, requests_of_node
from ._calls import Call, last_reply, messages_in, pair, sent_calls
from ._interrupts import requests_in
from ._proposals import UPDATE, follow_edits, open_calls, recall
from ._runs import Graph, Node, Run, Tool

_STAGES = {
    "before_agent": "input",
    "before_model": "model_input",
    "after_model": "model_output",
    "after_agent": "agent",
}


def node_starts(node: Node, inputs: Any) -> None:
    graph = node.graph
    if graph.user_id is None:
        graph.user_id = graph.start.user_of_turn  # A paused call stays its user's, whoever resumes it.
    recall(graph)
    node.calls = open_calls(graph, node.messages, UPDATE)
    if sent := sent_calls(inputs):
        node.runs_tools = True
        node.calls = [_sent_call(graph, one) for one in sent]
    elif node.messages and isinstance(node.messages[-1], ToolMessage):
        graph.unmatched.clear()  # The calls that they could be for have ended.


def _sent_call(graph: Graph, sent: Any) -> Call:
    """Of two calls that are alike in every way, each task takes one. A task that is retried gets one again."""
    namesakes = [call for call in graph.calls if call.id == str(sent["id"])]
    call = max(namesakes, key=lambda call: (call.is_like(sent["name"], sent["args"]), not call.was_sent), default=None)
    if call is None:
        tracked = graph.root.tracked.call(sent["name"], sent["args"], sent["id"], site=graph.site)
        call = Call(str(sent["id"]), sent["name"], sent["args"], tracked)
    call.was_sent = True
    return call


def node_ends(node: Node, outputs: Any) -> None:
    output, jump = list(messages_in(outputs)), _jump_in(outputs) if node.in_agent else None
    removed = {message.id for message in output if isinstance(message, RemoveMessage)}
    given, _ = last_reply(node.messages, node.graph.paused_reply_id)
    replies = [message for message in [given, *output] if isinstance(message, AIMessage)]
    stopped: list[tuple[Call, ToolMessage | None]] = []
    if unhandled := node.unhandled():
        note_answer_taken(node)
        results = _results_for(node.calls, output)
        is_removed = _follow_reply(node, unhandled[0].reply_id, replies, removed)
        for call in unhandled:
            if call in results or is_removed or not call.is_listed or jump in ("end", "model"):
                stopped.append((call, results.get(call)))
    for call, result in stopped:
        _stop(node, call, result, len(stopped))
    if not stopped and not node.runs_tools and (node.declarations or jump == "end"):
        said = next((reply.content for reply in replies if reply is not given), None)
        _screen(node, _ruling(node, 0, said), preempts=jump == "end" and ".before_" in node.name)
    if any(reply is not given for reply in replies):
        _see_reply(node, output)


def _follow_reply(node: Node, reply_id: str | None, replies: list[AIMessage], removed: set[str | None]) -> bool:
    """Follows what the node made of the reply that it was given. It returns whether that is gone."""
    own = [call for call in node.graph.calls if call.reply_id == reply_id]
    reply = next((reply for reply in reversed(replies) if reply.id and reply.id == reply_id), None)
    if reply_id and reply_id in removed:
        # A node may put a copy in its place.
        reply = next((new for new in replies if new.id != reply_id and any(pair(own, new.tool_calls))), None)
        for call in own:
            call.reply_id = reply.id if reply else reply_id
    if reply:
        with node.graph.lock:
            follow_edits(node.graph, reply, node.name)
    return reply is None and reply_id is not None and reply_id in removed


def _results_for(calls: list[Call], output: list[BaseMessage]) -> dict[Call, ToolMessage]:
    """Results come in the order of their calls. Where some calls with one id have none, an answer says which do."""
    results: dict[Call, ToolMessage] = {}
    messages = [message for message in output if isinstance(message, ToolMessage)]
    for call_id in {call.id for call in calls}:
        namesakes = [call for call in calls if call.id == call_id]
        given = [message for message in messages if message.tool_call_id == call_id][-len(namesakes) :]
        if len(given) < len(namesakes):
            namesakes.sort(key=lambda call: not call.tracked.was_answered_in_its_place)
        results.update(zip(namesakes, given, strict=False))
    return results


def _see_reply(node: Node, output: list[BaseMessage]) -> None:
    """A model's reply is read here, before any guard edits it. A subgraph's output repeats the whole history."""
    if not node.unhandled():
        repeats = any(not isinstance(message, AIMessage | ToolMessage) for message in output)
        # Calls that a subgraph has had approved may be left to this graph to run.
        inner = node.inner.calls if node.inner else []
        is_approved_inside = any(call.tracked.follows_a_request for call in inner)
        node.graph.calls = [call for call in (inner if is_approved_inside else node.graph.calls) if call.reply_id]
        open_calls(node.graph, output if repeats else node.messages + output, node.name)


def _stop(node: Node, call: Call, result: ToolMessage | None, stopped: int) -> None:
    """`result` is what answered in the tool's place. Without one, the call was taken out of the reply."""
    node.handle(call)
    tracked, answer = call.seen_in(node.graph.site), result and result.content
    is_unknown = result is not None and result.text.startswith(f"Error: {call.name} is not a valid tool")
    if is_unknown or not node.runs_tools:
        tracked.may_be_invented()
    ruling = _ruling(node, stopped, answer)
    if tracked.was_answered_in_its_place:
        tracked.stopped_by_answer(answer).wait()
    elif is_unknown:
        tracked.stopped_by_framework("unknown_tool", answer, is_certain=False).wait()
    elif result is None:
        tracked.dropped_by(ruling).wait()
    else:
        ruling.is_error = result.status == "error"
        # A node of the application's own may have called a plain function, which LangChain does not report.
        (tracked.stopped_by if node.in_agent else tracked.answered_or_run_by)(ruling).wait()


def _screen(node: Node, ruling: Ruling, *, preempts: bool) -> None:
    """For a middleware's node that stopped no call."""
    stage = _STAGES.get(node.name.rpartition(".")[2]) if node.in_agent else None
    if stage and (storing := node.graph.root.tracked.screened(stage, ruling, preempts=preempts, site=node.graph.site)):
        storing.wait()


def _jump_in(outputs: Any) -> Any:
    """Where a middleware sends the agent in the place of its next node."""
    update = outputs.update if isinstance(outputs, Command) else outputs
    return update.get("jump_to") if isinstance(update, dict) else None


def node_raises(node: Node, error: BaseException) -> None:
    if isinstance(error, GraphInterrupt):
        # The interrupt may quote a call that it does not name, whose arguments are then still to be masked.
        _kept = node.graph.root.tracked.foresee([(call.name, call.args) for call in node.graph.calls])
        for interrupt in new_interrupts(node.graph, error):
            for request in requests_of_node(node, interrupt):
                ruling = _ruling(node, 1)
                ruling.source = "confirmation" if request.shown else ruling.source
                ask(request.tracked(node.graph.root.tracked, node.graph.site), request, interrupt, ruling)
        return
    # After a malformed answer the request is still open.
    if node.is_resumed or not isinstance(error, Exception) or isinstance(error, GraphBubbleUp | LedgerError):
        return
    calls = node.unhandled() if node.runs_tools or node.name.endswith(".after_model") else []
    ruling = _ruling(node, len(calls), describe(error))
    ruling.raised = True
    for call in calls:
        tracked = call.seen_in(node.graph.site)
        tracked.may_be_invented()
        tracked.stopped_by(ruling).wait()
    if not calls:
        _screen(node, ruling, preempts=False)


def tool_starts(run: Run, name: str, args: Any, call_id: str | None) -> Tool:
    graph, node = run.graph, run.node
    inside = run.scope if isinstance(run.scope, Tool) else None
    call = _proposal_of(node, name, args, call_id) if node and not inside else None
    site = graph.site._replace(parent_attempt_id=inside.attempt_id) if inside else graph.site
    tracked = call.seen_in(site) if call else graph.root.tracked.call(name, args, call_id, site=site)
    if node and call and len(node.calls) == 1:
        note_answer_taken(node)
    if not inside and not tracked.follows_a_request:
        claim(graph, tracked, name, args)
    if node and call:
        node.handle(call)
        if len(node.calls) == 1 and node.unclaimed:
            tracked.follows(node.unclaimed.id)
        if len(node.calls) == 1 and node.declarations:
            tracked.allowed_by(_ruling(node, 0))
    execution = tracked.started(args, tool=name)
    execution.wait()
    return Tool(name, tracked, execution, execution.attempt_id)


def tool_ends(tool: Tool, output: Any) -> None:
    message = next((message for message in messages_in(output) if isinstance(message, ToolMessage)), None)
    result = message.content if message else output
    _note_declarations(tool, result)
    tool.execution.ended(result=result, is_error=message is not None and message.status == "error")


def tool_raises(tool: Tool, graph: Graph, error: BaseException) -> None:
    execution = tool.execution
    if isinstance(error, GraphInterrupt):
        for interrupt in new_interrupts(graph, error):
            for request in requests_in(interrupt, {}, graph.root.session_id):
                ask(tool.tracked, request, interrupt, Ruling(tool.name, "tool_context", declared=tool.declarations))
        execution.ended("pending")
    elif isinstance(error, GraphBubbleUp):
        execution.ended("returned")  # It hands control to another graph.
    elif not isinstance(error, Exception):
        execution.ended("cancelled")
    elif _prevention.has_stopped_tool(error):
        execution.ended("not_started", error=describe(error))  # Another ledger's handler stopped it.
    else:
        _note_declarations(tool, describe(error))
        execution.ended("not_started" if _is_about_arguments(error) else "raised", error=describe(error))


def _note_declarations(tool: Tool, answer: Any) -> None:
    ruling = Ruling(tool.name, "tool_context", answer, declared=tool.declarations)
    if tool.declarations and (storing := tool.execution.declared(ruling)):
        storing.wait()


def _proposal_of(node: Node, name: str, args: Any, call_id: str | None) -> Call | None:
    """A node that calls `tool.invoke(args)` passes no id, so the call is known by its name and arguments."""
    if call_id is None:
        named = [call for call in node.unhandled() if call.name == name]
        return next((call for call in named if call.args == args), named[0] if len(named) == 1 else None)
    namesakes = [call for call in node.calls if call.id == call_id] or [
        call for call in node.graph.calls if call.id == call_id
    ]
    return max(namesakes, key=lambda call: (call.is_like(name, args), call.key not in node.handled), default=None)


def _ruling(node: Node, stopped: int, answer: Any = None) -> Ruling:
    """Inside an agent's tool node, LangGraph does not show which middleware decided."""
    by = None if node.in_agent and node.runs_tools else node.name
    source: Source = "plugin" if node.in_agent else "callback"
    among_several = stopped if len(node.calls) > 1 else None
    return Ruling(by, source, answer, declared=node.declarations, stopped_among_several=among_several)


def _is_about_arguments(error: Exception) -> bool:
    """Whether LangChain raised it on parsing this tool's arguments, before any of the tool's own code."""
    frames = [frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)]
    return frames[1:2] == ["_to_args_and_kwargs"]
