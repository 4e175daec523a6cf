"""The options that every door to the ledger takes, and their form for Rust, which validates them."""

import os
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar

from ._sink_object import SinkObject

AuthorityMode = Literal["agent-auth", "user-auth", "unknown"]
OnFailure = Literal["stop", "continue"]
Duration = float | timedelta
T = TypeVar("T")

_LONGEST_SECONDS = 10**12


class Authority(NamedTuple):
    """Under whose authority a tool runs, as the application states it.

    With `"user-auth"` and no principal, the principal is the session's user.
    """

    mode: AuthorityMode
    principal: str | None = None
    scopes: Iterable[str] = ()


class LedgerOptions(TypedDict, total=False):
    """A mapping gives a value for each tool by name, and `"*"` is for the others."""

    durability: Literal["sync", "write"]
    """`"sync"` (default): a decision survives a power loss. `"write"`: it survives the death of the process."""
    on_failure: OnFailure | Mapping[str, OnFailure]
    """When a decision cannot be stored: `"stop"` (default) raises; `"continue"` goes on, and leaves a `gap` entry."""
    timeout: float
    """Seconds to wait for storage before `on_failure` applies. Default: 30."""
    authority: Authority | AuthorityMode | Mapping[str, Authority | AuthorityMode]
    """For tools whose authority the framework does not show."""
    record_model_rationale: bool
    """Whether to keep the model's words, which are always marked untrusted. Default: true."""
    record_excerpts: bool
    """Whether an argument that first appeared in a tool's result is kept with the words around it. Default: false."""
    rules: Mapping[str, str]
    """A rule for each guard that declares none, by the guard's name. Whatever such a guard answers is a refusal."""
    approval_tools: Iterable[str]
    """Tools that ask a person. A call to one is a request for approval, and its result is the answer."""
    enforce_approvals: bool | Mapping[str, bool]
    """Whether a call that needs approval is stopped unless it runs as it was approved, and once. Default: false."""
    approval_ttl: Duration | Mapping[str, Duration | None] | None
    """For how many seconds after its request an enforced approval can be used. Default: no limit."""
    claims: str | os.PathLike[str] | SinkObject | None
    """Where enforced approvals are claimed: a PostgreSQL URL or a directory. Default: the first sink."""
    mask_names: Iterable[str]
    """More names whose values are secret."""
    mask_patterns: Iterable[str]
    """Regular expressions whose matches are secret, in the syntax of Rust's `regex` crate."""
    no_args: Iterable[str]
    """Tools whose arguments are not kept at all."""
    segment_bytes: int
    """A new file begins once one is this large. Default: 64 MiB."""
    spool_bytes: int
    """With no directory among the sinks, how much may wait for them before `on_failure` applies. Default: 256 MiB."""


def for_rust(options: LedgerOptions) -> dict[str, Any]:
    """Plain values, which can be pickled."""
    if unknown := options.keys() - LedgerOptions.__optional_keys__:
        raise TypeError(f"there is no option {min(unknown)!r}; use {', '.join(LedgerOptions.__annotations__)}")
    native: dict[str, Any] = dict(options)
    native["on_failure"] = _per_tool(options.get("on_failure", "stop"), lambda choice: choice)
    native["authority"] = _per_tool(options.get("authority", "unknown"), _authority)
    names = {"names": "mask_names", "patterns": "mask_patterns", "no_args": "no_args"}
    native["mask"] = {field: _strings(native.pop(option, ())) for field, option in names.items()}
    rules, approval_tools = native.pop("rules", {}), _strings(native.pop("approval_tools", ()))
    if not isinstance(rules, Mapping) or not all(isinstance(name, str) for pair in rules.items() for name in pair):
        raise ValueError("rules maps the name of a guard to the name of its rule, as in {'vendor_guard': 'limits'}")
    if not all(isinstance(tool, str) for tool in approval_tools):
        raise ValueError("approval_tools lists the names of tools, as in ['ask_manager']")
    native["tracking"] = {"rules": dict(rules), "approval_tools": approval_tools}
    native["enforce_approvals"] = _per_tool(options.get("enforce_approvals", False), _is_enforced)
    native["approval_ttl"] = _per_tool(options.get("approval_ttl"), _time_to_live)
    for option in ("approval_ttl", "claims"):
        if options.get(option) is not None and "enforce_approvals" not in options:
            raise ValueError(f"{option} has no effect by itself; add enforce_approvals=True")
    return native


def refuse_enforcement(options: LedgerOptions, why: str) -> None:
    """For an adapter that cannot stand between a call and its tool."""
    enforced = options.get("enforce_approvals", False)
    if any(enforced.values()) if isinstance(enforced, Mapping) else enforced:
        raise ValueError(f"enforce_approvals cannot be honoured: {why}. Leave it out, and run `decision-ledger watch`")


def _is_enforced(choice: object) -> bool:
    if not isinstance(choice, bool):
        raise ValueError(f"enforce_approvals has {choice!r}; give True, False, or a mapping such as {{'refund': True}}")
    return choice


def _time_to_live(duration: object) -> dict[str, int] | None:
    """In the form of Rust's `Duration`."""
    if duration is None:
        return None
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise ValueError(f"approval_ttl has {duration!r}; give a number of seconds above 0, or a timedelta")
    whole, fraction = divmod(min(seconds, _LONGEST_SECONDS), 1)
    return {"secs": int(whole), "nanos": int(fraction * 1e9)}


def _per_tool(value: T | Mapping[str, T], convert: Callable[[T], object]) -> dict[str, Any]:
    tools = {tool: convert(one) for tool, one in (value if isinstance(value, Mapping) else {"*": value}).items()}
    return {"default": tools.pop("*"), "tools": tools} if "*" in tools else {"tools": tools}


def _authority(authority: Any) -> object:
    if isinstance(authority, Authority):
        return {**authority._asdict(), "scopes": _strings(authority.scopes)}
    return authority if isinstance(authority, dict) else {"mode": authority}


def _strings(values: Iterable[Any]) -> list[Any]:
    """A lone string is one value, and a compiled pattern is its source."""
    return [values] if isinstance(values, str) else [getattr(value, "pattern", value) for value in values]
