"""Sees a tool start. No hook fires there, and entering `run_async` does not prove that the body will be.

Probes are put on a tool's classes when it is first seen, and pass straight through for any call that is not followed.
"""

import functools
import inspect
import weakref
from contextvars import ContextVar
from typing import Any, Literal

from .._declare import attempt, declarations
from ..adapter import CallPrevented, code_of, describe
from . import _builtin_guards, _thread_pool
from . import _internals as adk
from ._calls import Call, Execution, current
from ._guards import restore
from ._run import running

Gate = Literal["dispatch", "function", "authenticated", "rest"]
"""The last point before a tool acts that the plugin can see."""

# ADK's classes that are known to act only behind their gate. A subclass that overrides the way there is not.
_GATED: dict[str, Gate] = {
    **dict.fromkeys(("FunctionTool", "AuthenticatedFunctionTool", "GoogleTool", "LangchainTool"), "function"),
    **dict.fromkeys(("BaseAuthenticatedTool", "McpTool"), "authenticated"),
    **dict.fromkeys(("RestApiTool", "GoogleApiTool", "IntegrationConnectorTool"), "rest"),
}
_WAY_TO_GATE = {
    "function": (adk.INVOKE_FUNCTION, adk.RUN_GENERATOR, adk.RUN_AUTHENTICATED, adk.RUN_WITH_GOOGLE_CREDENTIAL),
    "rest": ("call",),
}

_gates: "weakref.WeakKeyDictionary[type, Gate]" = weakref.WeakKeyDictionary()
_inside: ContextVar[tuple[Call, Execution, Gate] | None] = ContextVar("decision_ledger_inside", default=None)


def install(tool: Any) -> None:
    cls = type(tool)
    # Each time, because an instrumentation or a test may have replaced the method since.
    adk.wrap(cls, "run_async", _run_probe)
    if cls not in _gates:
        _gates[cls] = _install_gate(cls)
    own = getattr(tool, "__dict__", {})
    if "run_async" in own and not isinstance(own["run_async"], _InstanceProbe):
        own["run_async"] = _InstanceProbe(own["run_async"])


def _install_gate(cls: type) -> Gate:
    def gate_of(method: str) -> Gate | None:
        defining = adk.owner(cls, method)
        return _GATED.get(defining.__name__) if defining and defining.__module__.startswith("google.adk.") else None

    gate = gate_of("run_async")
    if gate is None or any(hasattr(cls, name) and not gate_of(name) for name in _WAY_TO_GATE.get(gate, ())):
        return "dispatch"
    is_authenticated = adk.wrap(cls, adk.RUN_AUTHENTICATED, _credential_probe)
    if gate == "function":
        adk.wrap(cls, adk.RUN_GENERATOR, _generator_probe)
        is_installed = adk.wrap(cls, adk.INVOKE_FUNCTION, _function_probe)
    else:
        is_installed = is_authenticated if gate == "authenticated" else bool(_install_rest_probe())
    if not is_installed:
        adk.distrust_probe(cls)
    return gate


@adk.shielded("cannot see an OpenAPI tool get its credential")
def _install_rest_probe() -> bool:
    from google.adk.tools.openapi_tool.openapi_spec_parser.tool_auth_handler import ToolAuthHandler

    return adk.wrap(ToolAuthHandler, "prepare_auth_credentials", _rest_probe)


def _followed(kwargs: dict[str, Any]) -> Call | None:
    """The call that this entry into a `run_async` begins. A `super()` call, or a tool calling another, begins none."""
    call, inside = current.get(), _inside.get()
    is_new = call and call.context is kwargs.get("tool_context") and not (inside and inside[0] is call)
    return call if is_new else None


def _run_probe(original: Any) -> Any:
    async def run_async(tool: Any, *args: Any, **kwargs: Any) -> Any:
        call = _followed(kwargs)
        if call is None or call.tool is not tool:
            return await original(tool, *args, **kwargs)
        gate = "dispatch" if type(tool) in adk.distrusted else _gates[type(tool)]
        return await _execute(call, gate, functools.partial(original, tool, *args, **kwargs), kwargs.get("args"))

    return run_async


class _InstanceProbe:
    """For a tool whose `run_async` was assigned to the object. A copy or a pickle gets the assigned function back."""

    def __init__(self, assigned: Any) -> None:
        self.__wrapped__ = assigned

    async def __call__(self, **kwargs: Any) -> Any:
        call, run = _followed(kwargs), functools.partial(self.__wrapped__, **kwargs)
        is_own = call and vars(call.tool).get("run_async") is self
        return await (_execute(call, "dispatch", run, kwargs.get("args")) if call and is_own else run())

    def __reduce__(self) -> tuple[Any, ...]:
        return list.pop, ([self.__wrapped__],)


async def _execute(call: Call, gate: Gate, run: Any, args: Any) -> Any:
    execution = call.dispatch(args)
    tokens = (
        _inside.set((call, execution, gate)),
        current.set(call),
        declarations.set(execution.declared),
        attempt.set(execution.parent.attempt_id),
        running.set(execution.parent),
    )
    answer = None
    try:
        if gate == "dispatch":
            await call.start(execution, "dispatched", execution.handed)
        answer = await run()
    except BaseException as error:
        if execution.prevented is None or not isinstance(error, Exception):
            if isinstance(error, Exception) and execution.declared:
                await call.record_own_ruling(execution, describe(error))
            call.ended(execution, error=error)
            raise
    finally:
        restore(*tokens)
    call.ended(execution, answer)
    # Some tools wrap the error that stopped them, or make a result of it.
    if execution.prevented is not None:
        if call.is_node:  # No model reads a node's result, and the workflow would take it for a success.
            raise CallPrevented(execution.prevented)
        return {"error": execution.prevented}
    refusal = _builtin_guards.explain_tool(call.tool, answer) if gate == "dispatch" else None
    if execution.declared or refusal:
        await call.record_own_ruling(execution, answer, refusal)
    return answer


def _at_gate(gate: Gate, tool: Any = None) -> tuple[Call, Execution] | None:
    inside = _inside.get()
    if inside and inside[2] == gate and inside[1].tracked is None and (tool is None or inside[0].tool is tool):
        return inside[0], inside[1]
    return None


async def _enter_function(call: Call, execution: Execution, given: dict[str, Any]) -> None:
    """Records the arguments that the body gets, less those that ADK supplies."""
    kinds, args = adk.lineage(call.tool.__class__), dict(given)
    if "GoogleTool" in kinds:
        execution.credential = args.pop("credentials", None)
        args.pop("settings", None)
    elif "AuthenticatedFunctionTool" in kinds:
        args.pop("credential", None)
    for name, value in given.items():
        if value is call.context or adk.is_a(value, "LiveRequestQueue"):
            args.pop(name, None)
    is_shown_plain = call.is_node and call.tracked.follows_a_request
    await call.start(execution, "entered", adk.as_node_shows(args) if is_shown_plain else args)


def _function_probe(original: Any) -> Any:
    async def invoke(tool: Any, *args: Any, **kwargs: Any) -> Any:
        # ADK calls a `require_confirmation` predicate this way too.
        at_gate = len(args) == 2 and args[0] is tool.func and _at_gate("function", tool)
        if not at_gate:
            return await original(tool, *args, **kwargs)
        await _enter_function(*at_gate, args[1])
        # What an async body hands to the pool later on is not the body itself.
        code = code_of(args[0])
        is_sync = code is None or not code.co_flags & inspect.CO_COROUTINE
        token = _thread_pool.submitted.set(at_gate[1].in_pool if is_sync else None)
        try:
            return await _noting_errors(at_gate[1], original(tool, *args, **kwargs))
        finally:
            restore(token)

    return invoke


def _generator_probe(original: Any) -> Any:
    async def run_generator(tool: Any, *args: Any, **kwargs: Any) -> Any:
        if "args_to_call" in kwargs and (at_gate := _at_gate("function", tool)):
            await _enter_function(*at_gate, kwargs["args_to_call"])
        return await original(tool, *args, **kwargs)

    return run_generator


def _credential_probe(original: Any) -> Any:
    async def run_authenticated(tool: Any, *args: Any, **kwargs: Any) -> Any:
        if at_gate := _at_gate("function", tool):
            at_gate[1].credential = kwargs.get("credential")
        elif at_gate := _at_gate("authenticated", tool):
            call, execution = at_gate
            execution.credential = kwargs.get("credential")
            await call.start(execution, "dispatched", execution.handed)
            return await _noting_errors(execution, original(tool, *args, **kwargs))
        return await original(tool, *args, **kwargs)

    return run_authenticated


def _rest_probe(original: Any) -> Any:
    async def prepare(*args: Any, **kwargs: Any) -> Any:
        prepared = await original(*args, **kwargs)
        if (at_gate := _at_gate("rest")) and prepared.state != "pending":
            call, execution = at_gate
            execution.credential = prepared.auth_credential
            await call.start(execution, "dispatched", execution.handed)
        return prepared

    return prepare


async def _noting_errors(execution: Execution, body: Any) -> Any:
    """Google's and MCP tools turn an exception into a result before `run_async` ends."""
    try:
        return await body
    except Exception as error:
        if execution.tracked:
            execution.tracked.ended("raised", error=describe(error), hold=True)
        raise
