"""Finds the part of a session that a run goes on from.

Every search runs backwards and stops early, so its cost does not depend on how long the session is, unless an
answer is to no request of its own invocation.
"""

from collections.abc import Callable, Iterable
from typing import Any

from . import _internals as adk
from ._replies import calls_in, responses_in

MAX_UNHEARD = 200
MAX_WORDS_AFTER_ANSWER = 2


def find_call(
    session: Any, is_wanted: Callable[[Any], bool], author: str | None = None, branch: str | None = None
) -> tuple[Any, Any] | tuple[None, None]:
    """The newest call that `is_wanted`, and its event. Those of `author` on `branch` come first, then its others."""
    for event in reversed(session.events):
        if event.author != "user" and author in (None, event.author) and branch in (None, event.branch):
            for call in reversed(calls_in(event)):
                if is_wanted(call):
                    return call, event
    return find_call(session, is_wanted, branch and author) if author else (None, None)


def count_unheeded(session: Any) -> int:
    """How many of the session's last events hold nothing that an agent has acted on."""
    count, passed = 0, 0
    for position, event in enumerate(reversed(session.events[-MAX_UNHEARD:]), 1):
        if event.author != "user" and event.content is not None:
            # An answer to a request is acted on by its call's result, so mere words after it are the application's.
            passed += 1
            if passed > MAX_WORDS_AFTER_ANSWER or calls_in(event) or responses_in(event):
                break
        elif not passed or any(response.name == adk.CONFIRMATION_REQUEST for response in responses_in(event)):
            count = position
    return count


def first_needed(session: Any, invocation_id: str | None, responses: Iterable[Any]) -> int:
    """The position from which the session holds this invocation, and those of the calls that the responses are for."""
    wanted_ids = {response.id for response in responses}
    # Each run of a workflow gives a node's request the same id, so the newest need not be the one that is answered.
    of_nodes = {(invocation_id, one) for one in wanted_ids if _is_of_node(one)}
    unfinished: set[str | None] = set()
    first = len(session.events)
    # A run with answers either resumes the invocation of their calls, or is new and has no events to look for.
    is_wanted_seen = invocation_id is None or bool(wanted_ids)
    for position in reversed(range(first)):
        if is_wanted_seen and not wanted_ids and not of_nodes and not unfinished:
            break
        event = session.events[position]
        is_needed = event.invocation_id == invocation_id or event.invocation_id in unfinished
        if event.author == "user":
            of_nodes.update((event.invocation_id, one.id) for one in responses_in(event) if _is_of_node(one.id))
        for call in reversed(calls_in(event)) if event.author != "user" else ():
            if (event.invocation_id, call.id) in of_nodes:
                of_nodes.remove((event.invocation_id, call.id))
                is_needed = True
            if call.id in wanted_ids:
                wanted_ids.remove(call.id)
                wanted_ids.update(_ids_asked_about(call))
                is_needed = True
        if is_needed:
            first = position
            is_wanted_seen = is_wanted_seen or event.invocation_id == invocation_id
            (unfinished.discard if is_message(event) else unfinished.add)(event.invocation_id)
    return first


def _is_of_node(request_id: str | None) -> bool:
    return request_id is not None and request_id.startswith(adk.NODE_CONFIRMATION_PREFIX)


def id_asked_about(session: Any, request_id: str) -> str:
    """The id of the call that a request is about. A workflow's node has the request's own."""
    request, _ = find_call(session, lambda call: call.id == request_id)
    return next(iter(_ids_asked_about(request)), request_id) if request else request_id


def _ids_asked_about(call: Any) -> list[str]:
    if call.name not in adk.REQUESTS:
        return []
    args = call.args or {}
    asked_about = (args.get("originalFunctionCall") or {}).get("id") or args.get("functionCallId")
    return [asked_about] if isinstance(asked_about, str) else []


def is_message(event: Any) -> bool:
    """Whether it is the kind of event that begins an invocation."""
    return event.author == "user" and not responses_in(event)


def tool_node_names(root: Any) -> set[str]:
    names, rest = set(), [root]
    while rest:
        node = rest.pop()
        if adk.is_a(getattr(node, "tool", None), "BaseTool"):
            names.add(node.name)
        rest.extend(getattr(getattr(node, "graph", None), "nodes", ()))
    return names


def unheard(session: Any, last_heard: str | None) -> list[Any]:
    """The recent events of invocations that came after the last one that this process followed, oldest first."""
    events = []
    for event in reversed(session.events[-MAX_UNHEARD:]):
        if event.invocation_id == last_heard:
            break
        events.append(event)
    return events[::-1]
