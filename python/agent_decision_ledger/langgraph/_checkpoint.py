"""What a graph was waiting for when it resumed. All use of LangGraph's private names is here.

No callback is told which request an answer is for. The checkpoint knows, on whichever host the answer arrives.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from langgraph.types import Command, Interrupt

from ..adapter import logger


class Waiting(NamedTuple):
    """One task's open interrupts, and the answers that it was given in earlier runs."""

    interrupts: list[Interrupt]
    answers: list[Any]


class State(NamedTuple):
    """What one checkpoint holds."""

    messages: Any
    metadata: Any
    waiting: dict[str, Waiting]

    @property
    def is_update(self) -> bool:
        return bool(self.metadata.get("source") == "update")

    @property
    def is_input(self) -> bool:
        return bool(self.metadata.get("source") == "input")

    @property
    def is_waiting(self) -> bool:
        return bool(self.waiting)


class Start:
    """The checkpoint that a graph starts from. Its methods read earlier ones, so they may block."""

    def __init__(self, loop: Any = None) -> None:
        self.namespace = "|".join(loop.checkpoint_ns) if loop else ""
        self.waiting = _waiting_in(loop.checkpoint_pending_writes) if loop else {}
        self.user_id = loop.config.get("configurable", {}).get("user_id") if loop else None
        self._loop = loop
        self._state: State | None = None
        if loop and loop.checkpointer and _goes_on(loop):
            channel = loop.channels.get("messages")
            messages = channel.get() if channel is not None and channel.is_available() else []
            self._state = State(messages, loop.checkpoint_metadata, dict(self.waiting))
            self._checkpointer, self._parent = loop.checkpointer, loop.prev_checkpoint_config

    def answers_taken(self, task_id: str) -> list[Any]:
        """What `interrupt` has returned to a task so far, or is about to."""
        scratchpad = self._scratchpad(task_id)
        return list(scratchpad.resume) if scratchpad else []

    def unaddressed_answer(self, task_id: str) -> Any:
        """The answer that whichever task asks first will get, if this one still could."""
        scratchpad = self._scratchpad(task_id)
        return scratchpad.get_null_resume(False) if scratchpad else None

    def answer_from_elsewhere(self, task_id: str, answered: int) -> Any:
        """For a graph whose answer was not given to the outermost run that the handler sees."""
        if not (self._loop.is_nested or isinstance(self._loop.input, Command)):
            return None
        return next(iter(self.answers_taken(task_id)[answered:]), self.unaddressed_answer(task_id))

    def _scratchpad(self, task_id: str) -> Any:
        task = getattr(self._loop, "tasks", {}).get(task_id)
        return task and task.config["configurable"].get("__pregel_scratchpad")

    def states(self) -> Iterator[State]:
        """Those of the turn that the graph goes on with, if it does, from the newest back to its input."""
        state, parent = self._state, self._parent if self._state else None
        while state:
            # The input's checkpoint still has the messages of the turn before.
            yield state._replace(messages=[]) if state.is_input else state
            if state.is_input or not (saved := self._load(parent)):
                return
            messages = saved.checkpoint["channel_values"].get("messages")
            state = State(messages, saved.metadata, _waiting_in(saved.pending_writes or []))
            parent = saved.parent_config

    @functools.cached_property
    def user_of_turn(self) -> Any:
        """A checkpoint has the metadata of whoever saved it, so this looks back as far as the turn's input."""
        users = (state.metadata.get("user_id") for state in self.states())
        return next((user for user in users if user is not None), None)

    @functools.cached_property
    def waiting_before_update(self) -> dict[str, Waiting]:
        """What was waiting when `update_state` replaced the paused checkpoint."""
        paused = next((state for state in self.states() if state.is_waiting or not state.is_update), None)
        return paused.waiting if paused and paused is not self._state else {}

    def has_subgraph(self, namespace: str) -> bool:
        """Whether a graph ran inside the task that has this namespace."""
        thread_id = self._parent["configurable"]["thread_id"]
        return self._load({"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}) is not None

    def _load(self, config: Any) -> Any:
        try:
            return self._checkpointer.get_tuple(config) if config else None
        except Exception as error:
            # A checkpointer may have only async methods, and the answer must be recorded all the same.
            logger.warning("LangGraph's earlier checkpoints cannot be read (%r), so only the newest is used", error)
            return None


def _goes_on(loop: Any) -> bool:
    """A subgraph is given its first input again when it resumes."""
    is_resuming = loop.config.get("configurable", {}).get("__pregel_resuming")
    return bool(is_resuming or loop.input is None or isinstance(loop.input, Command))


def is_raised_in(interrupt: Interrupt, namespace: str, answered: int) -> bool:
    """Whether the task itself asked, and not a graph inside it."""
    return any(interrupt_id(namespace, count) == interrupt.id for count in range(answered + 1))


def interrupt_id(namespace: str, answered: int) -> str:
    """That of the interrupt which a task raises after so many were answered."""
    return Interrupt.from_ns(None, f"{namespace}|{answered}" if answered else namespace).id


@functools.cache
def install() -> None:
    """Has each handler told of the checkpoint that a run starts from. A run without one is left alone."""
    try:
        from langgraph.pregel._loop import PregelLoop

        first: Callable[..., Any] = inspect.getattr_static(PregelLoop, "_first")
    except (ImportError, AttributeError):
        logger.warning("this version of LangGraph hides its checkpoints, so answers to interrupts are not recorded")
        return

    @functools.wraps(first)
    def tapped(loop: Any, *arguments: Any, **keywords: Any) -> Any:
        handlers = getattr(getattr(loop, "manager", None), "handlers", ())
        for tell in [handler._begins_from for handler in handlers if hasattr(handler, "_begins_from")]:
            try:
                tell(loop.manager.run_id, Start(loop))
            except Exception:
                logger.exception("the decision ledger could not read LangGraph's checkpoint")
        return first(loop, *arguments, **keywords)

    setattr(PregelLoop, "_first", tapped)  # noqa: B010


def _waiting_in(pending_writes: Any) -> dict[str, Waiting]:
    by_task: dict[str, Waiting] = {}
    for task_id, channel, value in pending_writes:
        if channel in ("__interrupt__", "__resume__"):
            waiting = by_task.setdefault(task_id, Waiting([], []))
            values = value if isinstance(value, list | tuple) else [value]
            (waiting.interrupts if channel == "__interrupt__" else waiting.answers).extend(values)
    return by_task
