"""Compares two adapters that see the same run. A call that is stored twice would read as having run twice."""

from typing import Protocol

from ._adapter import ApproverOption
from ._ledger import Ledger
from ._options import for_rust


class Recording(Protocol):
    ledger: Ledger
    approver: ApproverOption


def share_a_sink(one: Recording, other: Recording) -> bool:
    return any(place in other.ledger._places for place in one.ledger._places)


def adds_nothing(one: Recording, other: Recording) -> bool:
    """Its sinks begin the other's list, so that the same one holds the record, and it has no options of its own."""
    places, choices = one.ledger._places, [(both.ledger._configuration[1], both.approver) for both in (one, other)]
    return places == other.ledger._places[: len(places)] and choices[0] in (choices[1], (for_rust({}), None))
