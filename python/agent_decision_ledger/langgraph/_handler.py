"""The callback handler: it follows the tree of runs, and reports each node and tool."""

import dataclasses
import functools
import importlib.metadata
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, ParamSpec, Unpack
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from .. import _declare, adapter
from .._ledger import Ledger, Sink
from .._native import CallPrevented, LedgerError
from .._options import LedgerOptions
from ..adapter import ApproverOption, adds_nothing, checked_approver, logger, name_approver
from . import _approvals, _checkpoint, _decisions, _prevention
from ._calls import messages_in
from ._runs import Graph, Node, Root, Run, Tool
from ._turns import Counts

Fields = dict[str, Any]
P = ParamSpec("P")
_LIMITS = ["A refusal is inferred from a tool's message for a call that never started"]
_handlers: "weakref.WeakSet[DecisionLedgerHandler]" = weakref.WeakSet()
_claiming = threading.Lock()
"""An async run tells its handlers on several threads at once."""
os.register_at_fork(before=_claiming.acquire, after_in_parent=_claiming.release, after_in_child=_claiming.release)


def _never_breaks_the_agent(callback: Callable[P, None]) -> Callable[P, None]:
    """Only a decision that could not be stored may stop a run."""

    @functools.wraps(callback)
    def guarded(*arguments: P.args, **keywords: P.kwargs) -> None:
        try:
            callback(*arguments, **keywords)
        except LedgerError:
            raise
        except Exception:
            logger.exception("the decision ledger could not follow a LangGraph run")

    return guarded


class DecisionLedgerHandler(BaseCallbackHandler):
    """Records a graph's calls, refusals, interrupts and answers: `graph.with_config(callbacks=[handler])`.

    It serves `invoke`, `stream` and their async forms, sub-agents included. A tool starts only once its entry is
    stored. `thread_id` is the session, and `user_id` in the config's metadata is the user.

    Args:
        sink: Where the ledger goes. Default: `$DECISION_LEDGER`, or else `.decision-ledger`.
        approver: Who answered an interrupt: a name, an `Approver`, or a function of the resuming config's metadata
            that gives one. Without it the ledger names nobody.
        options: See `LedgerOptions`.

    Raises:
        ValueError: An option is wrong.
    """

    raise_error = True
    # Replies are read from the graph's state, so streamed tokens need not pass through here.
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self, sink: Sink = None, *, approver: ApproverOption = None, **options: Unpack[LedgerOptions]) -> None:
        self.__setstate__((Ledger(sink, **options), checked_approver(approver)))

    def __getstate__(self) -> tuple[Ledger, ApproverOption]:
        return self.ledger, self.approver

    def __setstate__(self, state: tuple[Ledger, ApproverOption]) -> None:
        self.ledger, self.approver = state
        self._version = importlib.metadata.version("langgraph")
        self._runs: dict[UUID | None, Run] = {}
        self._counts = Counts()
        with _claiming:
            _handlers.add(self)
        _checkpoint.install()
        if self.ledger.enforces_approvals:
            _prevention.install()

    def _follow(
        self, parent_id: UUID | None, run_id: UUID, metadata: Fields, inputs: Any, name: str | None
    ) -> Run | None:
        """Gives `None` for a run that another handler records in the same ledger."""
        outer = _declare.declarations.get()
        parent = self._runs.get(parent_id)
        if parent and not _reveals_thread(parent, metadata):
            self._runs[run_id] = dataclasses.replace(parent, outer_declarations=outer, owns_scope=False, is_root=False)
            return self._runs[run_id]
        session_id = str(metadata.get("thread_id") or run_id)
        tracked = adapter.Run([self.ledger], "langgraph", session_id=session_id, version=self._version, limits=_LIMITS)
        command = inputs if isinstance(inputs, Command) else Command()
        root = Root(session_id, tracked, metadata, command.resume, self._counts, has_update=bool(command.update))
        root.name_approver = functools.partial(name_approver, self.approver, metadata)
        graph = Graph(root, metadata.get("lc_agent_name") or name, metadata.get("user_id"), str(run_id))
        run = Run(graph, outer_declarations=outer, is_root=True)
        with _claiming:
            if any(self._yields_to(other, parent_id, run_id) for other in _handlers if other is not self):
                return None
            self._runs[run_id] = run
        return run

    def _yields_to(self, other: "DecisionLedgerHandler", parent_id: UUID | None, run_id: UUID) -> bool:
        is_outer = parent_id in other._runs
        if not (is_outer or run_id in other._runs) or not self.ledger.shares_a_sink_with(other.ledger):
            return False
        # Of two that begin at the same run, either may be told first.
        if adds_nothing(self, other) and (is_outer or adds_nothing(other, self)):
            return True
        if not is_outer:
            other._runs.pop(run_id, None)  # LangChain reports no end for a run that did not begin.
        raise LedgerError(
            "two `DecisionLedgerHandler`s of this run share a sink, which would get each decision twice; "
            "give the outermost graph one handler with all the sinks and options"
        )

    @_never_breaks_the_agent
    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: Fields | None = None,
        **more: Any,
    ) -> None:
        metadata = metadata or {}
        run = self._follow(parent_run_id, run_id, metadata, inputs, more.get("name"))
        if not run or not any(tag.startswith("graph:step:") for tag in tags or []) or "langgraph_node" not in metadata:
            return
        in_agent = metadata.get("ls_integration") == "langchain_create_agent"
        name, namespace = metadata["langgraph_node"], metadata.get("langgraph_checkpoint_ns", "")
        node = Node(name, namespace, run.graph, run.node, list(messages_in(inputs)), in_agent)
        node.attempt_id = run.tool.attempt_id if run.tool else None
        run.node, run.scope, run.owns_scope = node, node, True
        if "lc_agent_name" in metadata:
            run.graph.agent = metadata["lc_agent_name"]
        try:
            _decisions.node_starts(node, inputs)
            _approvals.node_resumes(node)
        except LedgerError:
            del self._runs[run_id]  # LangChain reports no end for a run that did not begin.
            raise

    def _begins_from(self, run_id: UUID, start: _checkpoint.Start) -> None:
        """The run is a graph's. It is called on the event loop, so it writes nothing."""
        if run := self._runs.get(run_id):
            outer = run.graph
            parent_attempt_id = run.tool.attempt_id if run.tool else outer.parent_attempt_id
            site = (
                outer.agent,
                start.user_id if outer.user_id is None else outer.user_id,
                outer.invocation_id,
                parent_attempt_id,
            )
            run.graph = Graph(outer.root, *site, outer=None if run.tool else outer, start=start)
            outer.root.asked.update((one.id, one.value) for task in start.waiting.values() for one in task.interrupts)
            if run.node and not run.tool:
                run.node.inner = run.graph

    @_never_breaks_the_agent
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        run = self._runs.pop(run_id, None)
        if run and run.node and run.owns_scope:
            _decisions.node_ends(run.node, outputs)
        self._end(run)

    @_never_breaks_the_agent
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        run = self._runs.pop(run_id, None)
        if run and run.node and run.owns_scope:
            _decisions.node_raises(run.node, error)
        self._end(run)

    def on_tool_start(
        self,
        serialized: Fields,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Fields | None = None,
        inputs: Fields | None = None,
        **more: Any,
    ) -> None:
        if not (run := self._follow(parent_run_id, run_id, metadata or {}, None, None)):
            return
        args = input_str if inputs is None else _without_runtime(inputs)
        try:
            tool = _decisions.tool_starts(run, serialized["name"], args, more.get("tool_call_id"))
        except CallPrevented as prevented:
            self._end(self._runs.pop(run_id))
            _prevention.stop_tool(prevented)
            return
        except BaseException:
            del self._runs[run_id]
            raise
        run.tool, run.scope, run.owns_scope = tool, tool, True

    @_never_breaks_the_agent
    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if (run := self._runs.pop(run_id, None)) and run.tool:
            _decisions.tool_ends(run.tool, output)
        self._end(run)

    @_never_breaks_the_agent
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (run := self._runs.pop(run_id, None)) and run.tool:
            _decisions.tool_raises(run.tool, run.graph, error)
        self._end(run)

    def _end(self, run: Run | None) -> None:
        if run and run.is_root and (securing := run.graph.root.tracked.end()):
            securing.wait()


def _without_runtime(inputs: Fields) -> Fields:
    """LangChain leaves out a `runtime` that LangGraph injects only if it is annotated. It holds the whole state."""
    return {name: value for name, value in inputs.items() if not isinstance(value, ToolRuntime)}


def _reveals_thread(parent: Run, metadata: Fields) -> bool:
    """Whether this is a graph inside a wrapper such as `with_retry`, whose own run was not told the thread."""
    return "thread_id" in metadata and "thread_id" not in parent.graph.root.metadata and parent.scope is None


class _Scopes:
    """One guard or tool as every handler on the run sees it, so that a declaration reaches each ledger."""

    def __init__(self, first: Node | Tool, others: list[Node | Tool]) -> None:
        self.attempt_id, self.declarations = first.attempt_id, first.declarations
        for scope in others:
            scope.declarations = self.declarations


def _running_scope() -> _Scopes | None:
    """LangChain gives the code of a node or tool a config whose callbacks name its run."""
    manager: Any = (var_child_runnable_config.get() or {}).get("callbacks")
    handlers = [handler for handler in getattr(manager, "handlers", ()) if isinstance(handler, DecisionLedgerHandler)]
    runs = [handler._runs.get(manager.parent_run_id) for handler in handlers]
    # Another framework's guard that began since is the one that is speaking.
    innermost = _declare.declarations.get()
    scopes = [run.scope for run in runs if run and run.scope and run.outer_declarations is innermost]
    return _Scopes(scopes[0], scopes[1:]) if scopes else None


_declare.finders.append(_running_scope)
