"""Requests for approval, and the answers with which a graph resumes."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from .. import adapter
from .._values import same
from ..adapter import Answer, Ruling, confirmation_id
from . import _recent
from ._calls import Call
from ._checkpoint import Waiting, interrupt_id, is_raised_in
from ._interrupts import Answered, Request, answer_to, count_decisions, read_answers, requests_in
from ._runs import Graph, Node


def new_interrupts(graph: Graph, error: GraphInterrupt) -> list[Interrupt]:
    """An interrupt passes through every run around it, and is raised again until it is answered."""
    root = graph.root

    def is_new(one: Interrupt) -> bool:
        return one.id not in root.asked or (root.has_update and not same(root.asked[one.id], one.value))

    new = list(filter(is_new, error.args[0] if error.args else ()))
    root.asked.update((one.id, one.value) for one in new)
    for one in new:
        _recent.remember(root.session_id, one)
    return new


def requests_of_node(node: Node, interrupt: Interrupt, *, is_resumed: bool = False) -> list[Request]:
    requests = requests_in(interrupt, _calls_as_asked(node, is_resumed), node.graph.root.session_id)
    if not node.runs_tools or not len(node.calls) == len(requests) == 1:
        return requests
    # A prompt for more input, such as a code, must not take the place of the approval that the call has.
    is_further_prompt = type(interrupt.value) is str and node.calls[0].tracked.follows_a_request
    return requests if is_further_prompt else [requests[0]._replace(call=node.calls[0])]


def _calls_as_asked(node: Node, is_resumed: bool) -> dict[Call, tuple[str, Any]]:
    """The application may have edited, added or removed calls during the pause."""
    paused = node.graph.as_paused
    if is_resumed and paused and not node.runs_tools:
        return {call: shown for call, shown in paused.items() if call in node.calls}
    return {call: (call.name, call.args) for call in node.calls}


def ask(tracked: adapter.Call, request: Request, interrupt: Interrupt, by: Ruling) -> None:
    shown, is_text = request.shown or {}, type(interrupt.value) is str
    hint = shown.get("description") or (interrupt.value if is_text else None)
    native = None if shown or is_text else {"interrupt": interrupt.value}
    tracked.asked(
        request.id,
        by=by,
        shown=(request.about if request.call is None else shown).get("args"),
        hint=hint,
        native=native,
    ).wait()


def node_resumes(node: Node) -> None:
    """Records the answers to what the node was waiting for, if it was."""
    graph = node.graph
    waiting = graph.start.waiting.pop(node.task_id, Waiting([], []))
    is_first_try = node.task_id not in graph.begun_tasks
    graph.begun_tasks.add(node.task_id)
    if is_first_try and graph.root.resume is not None and not waiting.interrupts:
        # The caller may have resumed before the checkpoint had the interrupt.
        waiting.interrupts.extend(filter(None, [_recall(node, len(waiting.answers))]))
    for interrupt in waiting.interrupts:
        if is_raised_in(interrupt, node.namespace, len(waiting.answers)):
            graph.root.asked[interrupt.id] = interrupt.value
            _resume(node, interrupt, waiting.answers)
            _take_up_earlier(node, interrupt, waiting.answers)
    if graph.root.resume is not None and not node.is_resumed and (interrupt_before := _asked_before_update(node)):
        _resume(node, interrupt_before, [])


def _recall(node: Node, answered: int) -> Interrupt | None:
    return _recent.recall(node.graph.root.session_id, interrupt_id(node.namespace, answered))


def _take_up_earlier(node: Node, newest: Interrupt, answers: list[Any]) -> None:
    """A node that asks about several calls in turn acts on all its answers after the last."""
    graph = node.graph
    for position, given in enumerate(answers):
        if interrupt_id(node.namespace, position) == newest.id:
            return
        if (interrupt := _recall(node, position)) is None:
            graph.lacks_requests = True
            continue
        requests = requests_in(interrupt, _calls_as_asked(node, is_resumed=True), graph.root.session_id)
        for request, answer in zip(requests, read_answers(interrupt, given, len(requests)), strict=True):
            if request.described and answer.is_verdict:
                graph.unmatched.append(Answered(request, answer))


def _asked_before_update(node: Node) -> Interrupt | None:
    """`update_state` gives every task a new id. The node then asks again, and at once gets the submitted answer."""
    graph = node.graph
    by_task = graph.start.waiting_before_update
    asked = [(task_id, interrupt) for task_id, waiting in by_task.items() for interrupt in waiting.interrupts]
    # An answer that is addressed to an old interrupt's id reaches no new one.
    if len(asked) != 1 or answer_to(asked[0][1], graph.root.resume) is not graph.root.resume:
        return None
    task_id, interrupt = asked[0]
    old_namespace = f"{node.namespace.rpartition(':')[0]}:{task_id}"
    if by_task[task_id].answers:
        return None
    # A subgraph that was paused begins anew.
    if not is_raised_in(interrupt, old_namespace, 0) and not graph.start.has_subgraph(old_namespace):
        return None
    # The tasks that run the calls of one reply share their node's name.
    is_for_another = len(graph.calls) > len(node.calls) or not graph.as_paused.keys() >= set(node.calls)
    requests = requests_in(interrupt, _calls_as_asked(node, is_resumed=True), graph.root.session_id)
    if node.runs_tools and is_for_another and not any(request.call for request in requests):
        return None
    by_task.clear()
    return interrupt


def _resume(node: Node, interrupt: Interrupt, earlier_answers: list[Any]) -> None:
    """Records the answer as it was submitted, and ties the calls to their requests, answered or not."""
    graph, node.is_resumed = node.graph, True
    requests = requests_of_node(node, interrupt, is_resumed=True)
    submitted = answer_to(interrupt, graph.root.resume)
    if graph.root.resume is None:
        submitted = graph.start.answer_from_elsewhere(node.task_id, len(earlier_answers))
    given = earlier_answers[-1] if submitted is None and earlier_answers else submitted
    if (count := count_decisions(interrupt, given)) not in (None, len(requests)):
        requests = _asked_anew(node, interrupt, requests, count)
    named = None if submitted is None else graph.root.name_approver()
    for request, answer in zip(requests, read_answers(interrupt, given, len(requests)), strict=True):
        if submitted is not None:
            tracked = request.tracked(graph.root.tracked, graph.site)
            tracked.answered(request.id, answer, approver=named, is_certain=bool(request.shown), binds=False).wait()
        # Any other answer only gives the call input.
        if request.shown or (given is not None and answer.is_verdict):
            if request.call:
                request.call.tracked.follows(request.id, None if given is None else answer)
            elif not request.about:
                node.unclaimed = request
            elif answer.allows or not request.shown:
                graph.unmatched.append(Answered(request, answer))


def _asked_anew(node: Node, interrupt: Interrupt, requests: list[Request], count: int | None) -> list[Request]:
    """The batch that the node makes of a reply which has gained or lost calls. Nobody was seen to be shown it."""
    graph = node.graph
    by_call = {request.call: request for request in requests if request.call}
    added = [call for call in node.calls if graph.as_paused and call not in graph.as_paused]
    reviewed_tools = [(request.shown or {}).get("name") for request in requests]
    surely_reviewed = [call for call in added if call.name in reviewed_tools]
    if len(by_call) + len(surely_reviewed) == count:
        added = surely_reviewed
    for call in added:
        request_id = confirmation_id(graph.root.session_id, interrupt.id, f"added {call.calls_before}")
        by_call[call] = Request(request_id, call, {"name": call.name})
    anew = [by_call[call] for call in node.calls if call in by_call]
    return anew if added or len(anew) == count else requests


def claim(graph: Graph, call: adapter.Call, name: str | None, args: Any) -> bool:
    """Ties a call to an unmatched request for its tool, or with no `name` to any. Equal arguments come first."""
    for outer in _graphs_around(graph):
        named = [one for one in outer.unmatched if name in (None, one.request.about["name"])]
        if outer.lacks_requests:  # Other arguments may be those of a request that is not known here.
            named = [one for one in named if one.request.about.get("args") == args]
        for answered in sorted(named, key=lambda one: one.request.about.get("args") != args):
            # A sibling on another thread may take it first.
            with contextlib.suppress(ValueError):
                outer.unmatched.remove(answered)
                call.follows(answered.request.id, answered.answer, is_certain=False)
                return True
    return False


def _graphs_around(graph: Graph | None) -> Iterator[Graph]:
    while graph:
        yield graph
        graph = graph.outer


def note_answer_taken(node: Node) -> None:
    """LangGraph hands an answer to whichever task asks first, also about calls that nobody was shown."""
    graph = node.graph
    unseen = [call for call in node.calls if call not in graph.as_paused and not call.tracked.follows_a_request]
    if not unseen or not (taken := graph.start.answers_taken(node.task_id)):
        return
    for by_name in (True, False):
        unseen = [call for call in unseen if not claim(graph, call.tracked, call.name if by_name else None, call.args)]
    if node.is_resumed or not unseen:
        return
    is_batch = isinstance(taken[-1], Mapping) and "decisions" in taken[-1]
    answers = (
        Answer.to_interrupt(taken[-1], len(unseen)) if is_batch else Answer.to_interrupt(taken[-1], None) * len(unseen)
    )
    for call, answer in zip(unseen, answers, strict=True):
        if is_batch or answer.is_verdict:
            request_id = confirmation_id(graph.root.session_id, node.task_id, str(call.calls_before))
            named = graph.root.name_approver()
            call.seen_in(graph.site).answered(request_id, answer, approver=named, is_certain=False).wait()
