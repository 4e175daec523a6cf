"""Stands at both ends of an agent's capabilities, and reports what passes. It uses only public hooks."""

from dataclasses import dataclass
from typing import Any, Unpack

from pydantic_ai import (
    AbstractToolset,
    CallToolsNode,
    DeferredToolRequests,
    ModelRequestNode,
    RunContext,
    UserPromptNode,
    WrapperToolset,
)
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability
from pydantic_graph import End

from .. import Ledger, LedgerOptions
from ..adapter import ApproverOption, Sink, checked_approver
from ._call import arguments_of
from ._run import Run

Context = RunContext[Any]


@dataclass(init=False)
class DecisionLedgerCapability(AbstractCapability[Any]):
    """Records an agent's calls, refusals and approvals. A tool starts only once its entry is stored.

    Args:
        sink: Where the ledger goes. Default: `$DECISION_LEDGER`, or else `.decision-ledger`.
        approver: Who answered a request for approval: a name, an `Approver`, or a function of the `RunContext` that
            gives one. Default: the results' `answered_by`.
        options: See `LedgerOptions`.
    """

    def __init__(self, sink: Sink = None, *, approver: ApproverOption = None, **options: Unpack[LedgerOptions]) -> None:
        self.ledger, self.approver = Ledger(sink, **options), checked_approver(approver)

    async def for_run(self, ctx: Context) -> AbstractCapability[Any]:
        run = Run(self.ledger, self.approver, ctx)
        return CombinedCapability([_Outermost(run), _Innermost(run)])


@dataclass
class _Outermost(AbstractCapability[Any]):
    """Sees answers before any other capability can change them, and what the others make of a call."""

    run: Run

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_run(self, ctx: Context, *, handler: Any) -> Any:
        others = [other.run for other in ctx.capabilities.values() if isinstance(other, _Outermost)]
        if any(other is not self.run and other.ledger.shares_a_sink_with(self.run.ledger) for other in others):
            raise ValueError("two `DecisionLedgerCapability`s of this run share a sink; give one all the sinks")
        try:
            return await handler()
        finally:
            if securing := self.run.tracked.end():
                await securing

    async def before_node_run(self, ctx: Context, *, node: Any) -> Any:
        if isinstance(node, UserPromptNode):
            self.run.begins(node.user_prompt, node.deferred_tool_results)
        elif isinstance(node, CallToolsNode):
            await self.run.acts_on(ctx, node.model_response)
        return node

    async def wrap_node_run(self, ctx: Context, *, node: Any, handler: Any) -> Any:
        # Which of these two hooks comes first depends on whether the run is streamed.
        if isinstance(node, UserPromptNode):
            self.run.begins(node.user_prompt, node.deferred_tool_results)
        return await handler(node)

    async def after_node_run(self, ctx: Context, *, node: Any, result: Any) -> Any:
        if isinstance(node, CallToolsNode):
            request = result.request if isinstance(result, ModelRequestNode) else ctx.messages[-1]
            await self.run.has_results(ctx, request.parts)
        # A streamed run can end on its requests with no other hook having seen them.
        if isinstance(result, End) and isinstance(result.data.output, DeferredToolRequests):
            await self.run.ends_asking(ctx, result.data.output.approvals)
        return result

    async def wrap_tool_validate(self, ctx: Context, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        return await self.run.validate(ctx, call, args, handler, needs_approval=tool_def.kind == "unapproved")

    async def wrap_tool_execute(self, ctx: Context, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
        return await self.run.execute(ctx, call, args, handler)


@dataclass
class _Innermost(AbstractCapability[Any]):
    """Sees a reply before any other capability can change it, and arguments after all of them have."""

    run: Run

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def after_model_request(self, ctx: Context, *, request_context: Any, response: Any) -> Any:
        await self.run.replied(ctx, response)
        return response

    async def before_tool_validate(self, ctx: Context, *, call: Any, tool_def: Any, args: Any) -> Any:
        self.run.current_call().will_validate(arguments_of(args))
        return args

    async def after_tool_validate(self, ctx: Context, *, call: Any, tool_def: Any, args: Any) -> Any:
        self.run.current_call().has_validated(args)
        return args

    async def on_tool_validate_error(self, ctx: Context, *, call: Any, tool_def: Any, args: Any, error: Any) -> Any:
        self.run.current_call().will_validate(None)  # Whatever it goes on with is a capability's own.
        raise error

    async def before_tool_execute(self, ctx: Context, *, call: Any, tool_def: Any, args: Any) -> Any:
        self.run.current_call().steps_taken.add("passed")
        return args

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Gate(toolset, self.run)


@dataclass
class _Gate(WrapperToolset[Any]):
    run: Run

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Context, tool: Any) -> Any:
        call = self.run.call_at_gate(ctx, name, tool_args)
        return await call.run(tool_args, lambda: self.wrapped.call_tool(name, tool_args, ctx, tool))
