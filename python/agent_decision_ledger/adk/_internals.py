"""Every private name of ADK that the plugin relies on, and what happens when one is gone.

A missing name never stops the agent and never makes an entry false. The plugin falls back to weaker evidence, warns
once, and lists the limit in its `setup` entries.
"""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

from google.adk import __version__ as version
from pydantic import TypeAdapter

from ..adapter import logger

P = ParamSpec("P")
T = TypeVar("T")

VERSION: str = version
IS_ADK_1 = version.startswith("1.")

# Methods.
INVOKE_FUNCTION = "_invoke_callable"
RUN_GENERATOR = "_run_generator_as_node"
RUN_AUTHENTICATED = "_run_async_impl"
RUN_WITH_GOOGLE_CREDENTIAL = "_run_async_with_credential"
BIND_NODE = "_bind_parameters"
RUN_NODE = "_run_impl"
ARMOR_SCREENINGS = ("_sanitize_user_prompt", "_sanitize_model_response")

# Modules, and a function in one.
SIMULATIONS = ("google.adk.tools.environment_simulation", "google.adk.tools.agent_simulator")
PEER_SERVER = "google.adk.a2a.executor"
POOL_MODULE = "google.adk.utils._sync_runner"
MAKE_POOL_RUNNER = "_make_executor_sync_callable_runner"

# Attributes.
INVOCATION_CONTEXT = "_invocation_context"
CREDENTIALS_MANAGER = "_credentials_manager"
AUTH_CONFIG = "_auth_config"
HEADER_PROVIDER = "_header_provider"
REST_TOOL = "_rest_api_tool"
CONNECTOR_SCHEME = "_auth_scheme"
CONNECTOR_CREDENTIAL = "_auth_credential"
MCP_SESSIONS = "_mcp_session_manager"
MCP_CONNECTION = "_connection_params"
DELEGATED_SUBJECT = "_subject"
DEFERS_RESPONSE = "_defers_response"

# Names in events.
CONFIRMATION_REQUEST = "adk_request_confirmation"
CREDENTIAL_REQUEST = "adk_request_credential"
INPUT_REQUEST = "adk_request_input"
REQUESTS = (CONFIRMATION_REQUEST, CREDENTIAL_REQUEST, INPUT_REQUEST)
NODE_CONFIRMATION_PREFIX = "wf_tool_confirmation:"
PEER_CONTEXT = "a2a:context_id"
PEER_USER_PREFIX = "A2A_USER_"

# What stands in for the result of a call that was not approved.
REJECTED = "This tool call is rejected."

_PLAIN = TypeAdapter[Any](Any)

limits: list[str] = []
"""What the plugin has found that it cannot see in this process."""


def note_limit(limit: str) -> None:
    if limit not in limits and len(limits) < 32:
        limits.append(limit)
        logger.warning("with google-adk %s, the decision ledger %s", version, limit)


def shielded(limit: str) -> Callable[[Callable[P, T]], Callable[P, T | None]]:
    """Makes a function that reads ADK's objects return `None`, and note `limit`, where they are not as expected."""

    def decorate(function: Callable[P, T]) -> Callable[P, T | None]:
        @functools.wraps(function)
        def shield(*args: P.args, **kwargs: P.kwargs) -> T | None:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                note_limit(f"{limit} ({type(error).__name__})")
                return None

        return shield

    return decorate


def invocation_of(context: Any) -> Any:
    if (invocation := getattr(context, INVOCATION_CONTEXT, None)) is None:
        note_limit("cannot reach an invocation from its callbacks, so it may miss an agent's model, guards and tools")
    return invocation


def node_arguments(node: Any, context: Any, node_input: Any) -> Any:
    """Those that a function node gets, in the form in which its approver is shown them."""
    bound = getattr(node, BIND_NODE)(context, node_input)
    return as_node_shows({name: value for name, value in bound.items() if value is not context})


def as_node_shows(arguments: dict[str, Any]) -> Any:
    """A node's approver is shown each model as a dict, with the fields that are `None`."""
    return _PLAIN.dump_python(arguments, warnings=False)


def node_answer_reader() -> Callable[[Any], bool]:
    """The function that sets `tool_confirmation` on the context of a node that was answered."""
    from google.adk.workflow.utils._workflow_hitl_utils import apply_confirmation_resume

    return apply_confirmation_resume


@functools.lru_cache(maxsize=1024)
def lineage(cls: type) -> frozenset[str]:
    """The names of ADK's classes that `cls` is, without importing them: many need packages that may be absent."""
    return frozenset(base.__name__ for base in cls.__mro__ if base.__module__.startswith("google.adk."))


def is_a(thing: object, name: str) -> bool:
    cls: Any = type(thing)
    return name in lineage(cls)


def owner(cls: type, name: str) -> type | None:
    """The class whose definition of `name` is the one that `cls` uses."""
    return next((base for base in cls.__mro__ if name in vars(base)), None)


def wrap(cls: type, name: str, make_wrapper: Callable[[Any], Any]) -> bool:
    """Replaces a method, once, on the class that defines it. Returns whether the wrapper is in place."""
    used = getattr(cls, name, None)
    # `functools.wraps` copies attributes, so the mark is the wrapper itself.
    if used is not None and getattr(used, "_decision_ledger_wrapper", None) is used:
        return True
    if (defining := owner(cls, name)) is None:
        return False
    original = vars(defining)[name]
    wrapper = functools.wraps(original)(make_wrapper(_as_function(original)))
    wrapper._decision_ledger_wrapper = wrapper  # type: ignore[attr-defined]
    setattr(defining, name, wrapper)
    return True


def _as_function(method: Any) -> Any:
    """An instrumentation may have put an object in the method's place, which must be bound as Python binds it."""
    if type(method) is FunctionType:
        return method
    if not hasattr(method, "__get__"):
        return lambda _, *args, **kwargs: method(*args, **kwargs)
    return lambda instance, *args, **kwargs: method.__get__(instance, type(instance))(*args, **kwargs)


CALLBACKS_UNSEEN = "cannot see an agent's callbacks, so it cannot name one that refuses"

distrusted: set[type] = set()
"""Classes of tools that ran without their body's probe firing. Their calls are recorded when they are dispatched."""


def sees_callbacks() -> bool:
    return CALLBACKS_UNSEEN not in limits


def distrust_probe(cls: type) -> None:
    distrusted.add(cls)
    note_limit(f"cannot see the body of a {cls.__name__} being entered, so its evidence is weaker")
