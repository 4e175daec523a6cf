"""Which of a runner's plugins record."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

from google.adk.plugins.base_plugin import BasePlugin

from .._adapter import ApproverOption, logger
from .._ledger import Ledger

SUBSCRIBER_TYPES: dict[type, bool] = {}
"""And whether each is a guard too. Every hook looks through every plugin, and `isinstance` is slow for these."""


class Subscriber(BasePlugin):
    """A plugin that wants what the taps see. It is no guard, unless the application gives a subclass hooks."""

    ledger: Ledger
    approver: ApproverOption

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        foreign = (
            base for base in cls.__mro__ if base is not BasePlugin and not base.__module__.startswith(__package__)
        )
        SUBSCRIBER_TYPES[cls] = any(name.endswith("_callback") for base in foreign for name in vars(base))


def without_repeats(subscribers: list[Subscriber]) -> list[Subscriber]:
    """Leaves out each whose sinks another has too. A call that is stored twice would read as having run twice."""
    kept: list[Subscriber] = []
    for subscriber in sorted(subscribers, key=lambda one: -len(_places(one))):
        if other := next((other for other in kept if _places(subscriber) <= _places(other)), None):
            _warn_of_repeat(subscriber.name, other.name)
        else:
            kept.append(subscriber)
    return kept


def refuse_shared_sinks(plugins: Iterable[Any]) -> None:
    """Where each of two also has a sink of its own, neither can be left out."""
    recording = without_repeats([plugin for plugin in plugins if type(plugin) in SUBSCRIBER_TYPES])
    for one, other in itertools.combinations(recording, 2):
        if _places(one) & _places(other):
            raise ValueError(
                f"the plugins {one.name!r} and {other.name!r} share a sink, which would get each decision twice; "
                "list all the sinks in one plugin"
            )


def _places(subscriber: Subscriber) -> set[str]:
    return subscriber.ledger._recorder.places


@functools.lru_cache(maxsize=64)
def _warn_of_repeat(name: str, other: str) -> None:
    logger.warning("the plugin %r records nothing, because %r writes to the same ledger", name, other)
