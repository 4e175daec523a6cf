"""The graphs, nodes and tools that are running. Nothing outlives its run."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from .. import adapter
from ..adapter import Declaration, Site
from ._calls import Call
from ._checkpoint import Start
from ._interrupts import Answered, Request
from ._turns import Counts


@dataclass(eq=False)
class Root:
    """One `invoke` or `stream`, with all that it nests."""

    session_id: str
    tracked: adapter.Run
    metadata: dict[str, Any]
    resume: Any
    counts: Counts
    has_update: bool
    """Whether its input changes the state, so that a question may be put again in other words."""
    asked: dict[str, Any] = field(default_factory=dict)
    """By its id, the value of each interrupt whose requests are in the ledger."""
    name_approver: Callable[[], Any] = lambda: None


@dataclass(eq=False)
class Graph:
    root: Root
    agent: str | None
    user_id: object
    invocation_id: str
    parent_attempt_id: str | None = None
    outer: "Graph | None" = None
    start: Start = field(default_factory=Start)
    lock: threading.Lock = field(default_factory=threading.Lock)
    """The tasks of one step begin on several threads at once."""
    calls: list[Call] = field(default_factory=list)
    """Those of the newest reply."""
    is_recalled: bool = False
    paused_reply_id: str | None = None
    as_paused: dict[Call, tuple[str, Any]] = field(default_factory=dict)
    """The name and arguments that each call had when the graph paused."""
    unmatched: list[Answered] = field(default_factory=list)
    """Answered requests that no call is tied to. Each is for the next run of its tool."""
    lacks_requests: bool = False
    """Whether a node has answers to requests that only another process saw."""
    begun_tasks: set[str] = field(default_factory=set)

    @property
    def site(self) -> Site:
        return Site(self.agent, self.user_id, self.invocation_id, self.parent_attempt_id)


@dataclass(eq=False)
class Node:
    name: str
    namespace: str
    graph: Graph
    outer: "Node | None"
    messages: list[BaseMessage]
    in_agent: bool
    """It is a node of `create_agent`, where nothing runs a tool unseen."""
    runs_tools: bool = False
    calls: list[Call] = field(default_factory=list)
    """Those that were open when it began."""
    handled: set[tuple[str, int]] = field(default_factory=set)
    """The keys of the calls that it, or a graph inside it, has an entry for."""
    unclaimed: Request | None = None
    """An answered interrupt that names no call."""
    inner: Graph | None = None
    """The last graph that began inside it."""
    is_resumed: bool = False
    declarations: list[Declaration] = field(default_factory=list)
    attempt_id: str | None = None

    @property
    def task_id(self) -> str:
        return self.namespace.rpartition(":")[2]

    def handle(self, call: Call) -> None:
        node: Node | None = self
        while node:
            node.handled.add(call.key)
            node = node.outer

    def unhandled(self) -> list[Call]:
        return [call for call in self.calls if call.key not in self.handled]


@dataclass(eq=False)
class Tool:
    name: str
    tracked: adapter.Call
    execution: adapter.Execution
    attempt_id: str | None
    declarations: list[Declaration] = field(default_factory=list)


@dataclass(eq=False)
class Run:
    """Any run that LangChain reports, and what it lies in."""

    graph: Graph
    node: Node | None = None
    tool: Tool | None = None
    """The innermost tool that is running."""
    scope: Node | Tool | None = None
    """Whichever of the two is innermost."""
    outer_declarations: list[Declaration] | None = None
    """Those of another framework's guard or tool, if the run began inside one."""
    owns_scope: bool = False
    is_root: bool = False
