"""Sees every plugin and agent callback decide, wherever the ledger stands in the list.

A plugin cannot do that from its own hooks: ADK stops at the first answer and does not say who gave it. So two taps are
put on ADK's classes, once. ADK's own loops still decide everything, and a runner without a ledger passes straight
through.
"""

import functools
import weakref
from collections.abc import Awaitable
from contextvars import ContextVar
from typing import Any

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.runners import Runner

from .._native import LedgerError
from ..adapter import Ruling, logger
from . import _builtin_guards, _fetched_credentials, _function_nodes, _thread_pool
from . import _internals as adk
from ._guards import watch
from ._hooks import HOOKS, BeforeTool, Hook
from ._run import Run
from ._setup import AGENT_HOOKS, implements
from ._subscribers import SUBSCRIBER_TYPES, Subscriber, refuse_shared_sinks, without_repeats

untapped: set[str] = set()
"""Hooks that only the plugin's own methods can observe."""

# An agent's callbacks for a hook follow the plugins' at once, in the same task.
_last_hook: ContextVar[tuple[str, Hook] | None] = ContextVar("decision_ledger_hook", default=None)
_roots: "weakref.WeakKeyDictionary[Any, weakref.ref[Any]]" = weakref.WeakKeyDictionary()
"""By plugin manager. An invocation does not lead to its root when that is a workflow."""


@functools.cache
def install() -> None:
    for name in HOOKS:
        if not adk.wrap(PluginManager, f"run_{name}", functools.partial(_dispatch_tap, name)):
            untapped.add(name)
            adk.note_limit(f"cannot see other plugins' {name}, so it cannot name one that refuses")
    for hook in AGENT_HOOKS:
        cls, name = BaseAgent if hook.endswith("agent") else LlmAgent, f"canonical_{hook}_callbacks"
        if isinstance(original := vars(cls).get(name), property):
            setattr(cls, name, _callback_tap(f"{hook}_callback", original))
        else:
            adk.note_limit(adk.CALLBACKS_UNSEEN)
    adk.wrap(Runner, "__init__", _runner_tap)
    _fetched_credentials.install()
    _function_nodes.install()
    _thread_pool.install()


def _runner_tap(original: Any) -> Any:
    def __init__(runner: Any, *args: Any, **kwargs: Any) -> None:  # noqa: N807
        original(runner, *args, **kwargs)
        _note_root(runner)
        refuse_shared_sinks(getattr(getattr(runner, "plugin_manager", None), "plugins", ()))

    return __init__


@adk.shielded("cannot find a runner's workflow, so steps after a pause may be misnumbered")
def _note_root(runner: Any) -> None:
    if runner.agent is not None and not isinstance(runner.agent, BaseAgent):
        _roots[runner.plugin_manager] = weakref.ref(runner.agent)


def _dispatch_tap(name: str, original: Any) -> Any:
    kind = HOOKS[name]

    async def dispatch(manager: Any, *args: Any, **arguments: Any) -> Any:
        subscribers, guards, watched = [], [], False
        for plugin in manager.plugins:
            if (is_guard := SUBSCRIBER_TYPES.get(type(plugin))) is not None:
                subscribers.append(plugin)
            if is_guard is not False:
                guards.append(plugin)
                watched = watched or implements(plugin, name)
        if not subscribers or args:
            return await original(manager, *args, **arguments)
        try:
            hook = prepare(name, arguments, subscribers, guards)
            if (recording := hook.begin(arguments)) is not None:
                await recording
        except Exception as error:
            # Without a `Call`, nothing would stand between this call and its tool.
            if kind is BeforeTool or not _survive(error):
                raise
            return await original(manager, **arguments)
        # Every plugin is listed in a call's checks, also one that does not look.
        if watched or (guards and kind is BeforeTool):
            hook.before_guards()
            real, manager = manager, object.__new__(type(manager))
            vars(manager).update(vars(real), plugins=[_stand_in(plugin, name, hook) for plugin in real.plugins])
        answer = await original(manager, **arguments)
        if (recording := hook.end(answer)) is not None:
            await unless_broken(recording)
        return answer

    return dispatch


def prepare(name: str, arguments: dict[str, Any], subscribers: list[Subscriber], guards: list[Any] | None) -> Hook:
    """`guards` is `None` where they cannot be seen."""
    kind = HOOKS[name]
    context = arguments[kind.context]
    if (run := Run.find(context.session, context.invocation_id)) is None:
        run = Run.start(context.session, context.invocation_id, without_repeats(subscribers))
    if not run.has_begun:
        invocation = context if kind.context == "invocation_context" else adk.invocation_of(context)
        root = invocation and (invocation.agent or _roots.get(invocation.plugin_manager, lambda: None)())
        run.meet(root, guards or [])
    hook = kind(run, guards is not None)
    if kind.context != "invocation_context":
        _last_hook.set((name, hook))
    return hook


def _survive(error: Exception) -> bool:
    """A surprise in what ADK passes must not fail the agent. Only a refusal to go on unrecorded does."""
    if isinstance(error, LedgerError):
        return False
    logger.debug("the decision ledger failed to observe a hook", exc_info=error)
    adk.note_limit(f"failed to observe a hook, and may have missed a decision ({type(error).__name__})")
    return True


async def unless_broken(recording: Awaitable[None]) -> None:
    try:
        await recording
    except Exception as error:
        if not _survive(error):
            raise


def _report(name: str, hook: Hook, ruling: Ruling) -> Awaitable[None]:
    # The guard may have run an agent of its own, such as a judge, whose hooks came in between.
    if hook.context != "invocation_context" and _last_hook.get() != (name, hook):
        _last_hook.set((name, hook))
    return unless_broken(hook.guard_ran(ruling))


def _stand_in(plugin: Any, name: str, hook: Hook) -> Any:
    is_watched = SUBSCRIBER_TYPES.get(type(plugin), True) and (type(hook) is BeforeTool or implements(plugin, name))
    return _Proxy(plugin, name, hook) if is_watched else plugin


class _Proxy:
    """Stands in for a plugin in ADK's loop, for one hook."""

    def __init__(self, plugin: Any, name: str, hook: Hook) -> None:
        method = getattr(plugin, name)

        def watched(**arguments: Any) -> Any:
            call = functools.partial(method, **arguments)
            return watch(plugin, "plugin", method, call, functools.partial(_report, name, hook))

        self.name = plugin.name
        setattr(self, name, watched)
        _builtin_guards.prepare(plugin)


def _callback_tap(name: str, original: property) -> property:
    def canonical(agent: Any) -> Any:
        callbacks = original.__get__(agent)
        return callbacks and [_Callback(callback, name) for callback in callbacks]

    return property(canonical, doc=original.__doc__)


class _Callback:
    """Stands in for an agent's callback, and compares equal to it."""

    def __init__(self, callback: Any, hook_name: str) -> None:
        # ADK reads the signature to choose between keywords and positions.
        self.__wrapped__, self._hook_name = callback, hook_name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call, (name, hook) = functools.partial(self.__wrapped__, *args, **kwargs), _last_hook.get() or (None, None)
        context = next((given for given in (*args, *kwargs.values()) if adk.is_a(given, "ReadonlyContext")), None)
        if name != self._hook_name or hook is None or context is None:
            return call()
        if Run.find(context.session, context.invocation_id) is not hook.run:  # This runner has no ledger.
            return call()
        return watch(
            self.__wrapped__, "callback", self.__wrapped__, call, functools.partial(_report, self._hook_name, hook)
        )

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == (other.__wrapped__ if isinstance(other, _Callback) else other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return list.pop, ([self.__wrapped__],)
