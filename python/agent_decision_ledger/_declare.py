"""How a guard or a tool states what no framework knows."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Literal, Protocol, TypedDict, get_args

Outcome = Literal["allow", "deny", "escalate", "substitute"]


class Declaration(TypedDict):
    rule: str | None
    revision: str | None
    outcome: Outcome | None


# An adapter puts an empty list here around each guard and tool. A list, so that a copied context still reaches it.
declarations: ContextVar[list[Declaration] | None] = ContextVar("decision_ledger_declarations", default=None)
# An adapter sets this while a tool runs.
attempt: ContextVar[str | None] = ContextVar("decision_ledger_attempt", default=None)


class Scope(Protocol):
    """A guard or tool that is running."""

    declarations: list[Declaration]
    attempt_id: str | None


# For an adapter whose callbacks run in another context than the guard's: each finds the scope of the calling code.
finders: list[Callable[[], Scope | None]] = []


def _found_scope() -> Scope | None:
    return next((scope for find in finders if (scope := find())), None)


def declare(rule: str | None = None, *, outcome: Outcome | None = None, revision: str | int | None = None) -> None:
    """Names the rule behind what the calling guard or tool decides. It changes nothing about the decision itself.

    Args:
        rule: The rule's name. It outlives erasure, so it must name no person.
        outcome: What the rule said. A guard may leave it out, since its answer shows it; `"substitute"` marks that
            answer as a cache's or a mock's. A tool says `"deny"` when it refuses to act.
        revision: The version of the rule.

    Where no ledger is recording, it does nothing.
    """
    if outcome is not None and outcome not in get_args(Outcome):
        raise ValueError(f"outcome is {outcome!r}; use one of {', '.join(map(repr, get_args(Outcome)))}")
    if (declared := scope.declarations if (scope := _found_scope()) else declarations.get()) is not None:
        declared.append({"rule": _text(rule), "revision": _text(revision), "outcome": outcome})


def current_attempt_id() -> str | None:
    """The `attempt_id` of the call that is running, for a tool to send along, as a request reason for example."""
    return scope.attempt_id if (scope := _found_scope()) else attempt.get()


def _text(value: object) -> str | None:
    return None if value is None else str(value)
