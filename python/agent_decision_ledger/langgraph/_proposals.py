"""Keeps a graph's calls in step with its messages. The first sight of a reply is taken for the model's proposal."""

from collections import Counter
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from .._values import snapshot
from ._calls import Call, last_reply, messages_in, pair
from ._runs import Graph
from ._turns import Turn, turn_of

UPDATE = "update_state"
"""Stands for the application, where it changes the state between two nodes."""
_EARLIER_NODE = "an earlier node"


class _Sighting(NamedTuple):
    """A reply as one checkpoint has it."""

    reply: AIMessage
    turn: Turn
    is_update: bool
    follows_pause: bool


def open_calls(graph: Graph, messages: list[BaseMessage], editor: str) -> list[Call]:
    """The calls of the last reply that have no result yet. `editor` made any change since it was last seen."""
    reply, answered = last_reply(messages, graph.paused_reply_id)
    if reply is None or not reply.tool_calls:
        return []
    with graph.lock:
        calls = follow_edits(graph, reply, editor)
        if calls is None:
            turn = turn_of(reply, messages, graph.root.session_id, graph.start.namespace)
            calls = _propose(graph, reply, turn, editor)
    return [call for call in calls if call.id not in answered]


def follow_edits(graph: Graph, reply: AIMessage, editor: str) -> list[Call] | None:
    """The calls of a reply that this graph, or one around it, has seen before. It is `None` for any other reply."""
    known = [call for call in graph.calls if call.reply_id in (None, reply.id)] or _inherited(graph, reply)
    found = pair(known, reply.tool_calls)
    # Where replies have no ids, other calls mean another reply.
    if not known or (None in found and not (reply.id and (known[0].reply_id or any(found)))):
        return None
    graph.calls, graph.invocation_id = known, known[0].invocation_id
    gone = [call for call in known if call.is_listed and call not in found]
    calls = []
    for call, listed in zip(found, reply.tool_calls, strict=True):
        if call is None:
            call = _take_replaced(gone, listed, editor)
        if call is None:
            call = _add(graph, reply, listed, editor)
        elif not call.is_like(listed["name"], listed["args"]):
            call.name, call.args = listed["name"], snapshot(listed["args"])
            call.tracked.changed_by(editor, call.args, tool=call.name)
        call.reply_id = reply.id  # A reply that had no id gets one as it enters the state.
        call.is_listed = True
        calls.append(call)
    for call in gone:
        call.is_listed = False
    return calls


def _take_replaced(gone: list[Call], listed: Any, editor: str) -> Call | None:
    """A call that takes the place of another of its tool is that call under a new id, and is held to its approval."""
    held = (call for call in gone if editor == UPDATE or call.tracked.follows_a_request)
    replaced = next((call for call in held if call.name == listed["name"]), None)
    if replaced:
        gone.remove(replaced)
        replaced.id = str(listed["id"])
    return replaced


def _inherited(graph: Graph, reply: AIMessage) -> list[Call]:
    outer = graph.outer
    while outer and reply.id:
        if calls := [call for call in outer.calls if call.reply_id == reply.id]:
            return calls
        outer = outer.outer
    return []


def _propose(graph: Graph, reply: AIMessage, turn: Turn, author: str) -> list[Call]:
    """The words of a reply that the application put in the state are not the model's."""
    words = [block.get("text") or block.get("reasoning") for block in reply.content_blocks]
    said = None if author == UPDATE else "\n".join(map(str, filter(None, words)))
    graph.calls, graph.invocation_id = [], turn.invocation_id
    calls = _track(graph, reply, reply.tool_calls, said, graph.root.counts.add_reply(turn, reply))
    if author in (UPDATE, _EARLIER_NODE):
        for call in calls:
            call.tracked.resumes()
    if turn.asked and graph.parent_attempt_id is None:
        graph.root.tracked.heard(turn.asked.content, site=graph.site)
    return calls


def _add(graph: Graph, reply: AIMessage, listed: Any, editor: str) -> Call:
    """A call that was put into a reply comes after the model's, wherever it stands."""
    calls_before = max(call.calls_before for call in graph.calls) + 1
    graph.root.counts.reach(graph.invocation_id, calls_before + 1)
    [call] = _track(graph, reply, [listed], None, calls_before)
    call.tracked.added_by(editor)
    if editor in (UPDATE, _EARLIER_NODE):
        call.tracked.resumes()
    return call


def _track(graph: Graph, reply: AIMessage, listed: list[Any], said: str | None, calls_before: int) -> list[Call]:
    proposed = [(one["name"], one["args"], one["id"]) for one in listed]
    sibling = graph.calls[0].tracked if graph.calls else None
    all_tracked = graph.root.tracked.replied(proposed, said, site=graph.site, calls_before=calls_before, beside=sibling)
    uses = Counter(call.id for call in graph.calls)
    calls = []
    for before, ((name, args, given_id), tracked) in enumerate(zip(proposed, all_tracked, strict=True), calls_before):
        call_id = str(given_id)
        calls.append(Call(call_id, name, snapshot(args), tracked, reply.id, uses[call_id], graph.invocation_id, before))
        uses[call_id] += 1
    graph.calls = graph.calls + calls
    return calls


def recall(graph: Graph) -> None:
    """Sees the replies of a resumed turn as they were first seen, so that every call keeps its step. It may block."""
    with graph.lock:
        if graph.is_recalled:
            return
        graph.is_recalled = True
        paused_messages, sightings = _look_back(graph)
        graph.paused_reply_id = sightings[0].reply.id if sightings else None
        _see_again(graph, [sighting for sighting in sightings if not sighting.follows_pause])
        if paused := last_reply(paused_messages, graph.paused_reply_id)[0]:
            own = [call for call in graph.calls if call.reply_id == paused.id]
            listed = zip(pair(own, paused.tool_calls), paused.tool_calls, strict=True)
            graph.as_paused = {call: (one["name"], snapshot(one["args"])) for call, one in listed if call}
        _see_again(graph, [sighting for sighting in sightings if sighting.follows_pause])


def _see_again(graph: Graph, sightings: list[_Sighting]) -> None:
    for sighting in reversed(sightings):
        editor = UPDATE if sighting.is_update else _EARLIER_NODE
        if follow_edits(graph, sighting.reply, editor) is None:
            _propose(graph, sighting.reply, sighting.turn, editor)


def _look_back(graph: Graph) -> tuple[list[BaseMessage], list[_Sighting]]:
    """The messages at the last pause, and the turn's replies, newest first and as far as one that was counted."""
    paused_messages: list[BaseMessage] | None = None
    sightings: list[_Sighting] = []
    was_sighted = False
    for state in graph.start.states():
        if state.is_input and was_sighted:
            sightings[-1] = sightings[-1]._replace(is_update=True)
        messages = list(messages_in(state.messages))
        if paused_messages is None and (state.is_waiting or not state.is_update):
            paused_messages = messages
        reply, _ = last_reply(messages)
        was_sighted = bool(reply and reply.tool_calls)
        if reply is None or not was_sighted:
            continue
        newer = sightings[-1] if sightings else None
        if newer and newer.reply.id != reply.id and graph.root.counts.has(newer.turn, newer.reply):
            break
        turn = turn_of(reply, messages, graph.root.session_id, graph.start.namespace)
        sightings.append(_Sighting(reply, turn, state.is_update, follows_pause=paused_messages is None))
        if reply.id is None:
            break  # Nothing would tell it from an earlier one.
    return paused_messages or [], sightings
