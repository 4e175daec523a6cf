"""The API on which every framework's adapter is built. An adapter reports what it sees, and the ledger decides.

run = Run([ledger], "my-framework", session_id="s1")
[call] = run.replied([("refund", {"amount": 9}, "call-1")], said="The item was damaged.")
execution = call.started({"amount": 9})
execution.wait()  # The entry is stored, so the tool may run here.
execution.ended(result={"refunded": 9})
"""

import logging
from typing import Protocol

from ._approver import Approver, ApproverOption, await_approver, checked_approver, name_approver
from ._code import code_of, describe, location
from ._declare import Declaration, declaring
from ._ledger import Ledger, Sink
from ._native import Answer, Call, CallPrevented, Execution, Kept, Run, Storing, confirmation_id
from ._observations import Ruling, Site, Source
from ._options import refuse_enforcement
from ._values import same, snapshot

__all__ = [
    "Answer",
    "Approver",
    "ApproverOption",
    "Call",
    "CallPrevented",
    "Declaration",
    "Execution",
    "Kept",
    "Recording",
    "Ruling",
    "Run",
    "Sink",
    "Site",
    "Source",
    "Storing",
    "adds_nothing",
    "await_approver",
    "checked_approver",
    "code_of",
    "confirmation_id",
    "declaring",
    "describe",
    "location",
    "logger",
    "name_approver",
    "refuse_enforcement",
    "same",
    "snapshot",
]

logger = logging.getLogger(__package__)


class Recording(Protocol):
    """An adapter's own object, such as a plugin."""

    ledger: Ledger
    approver: ApproverOption


def adds_nothing(one: Recording, other: Recording) -> bool:
    """Whether `one` can be left out of a run that both see. A call that is stored twice would read as two runs."""
    return one.ledger.adds_nothing_to(other.ledger) and one.approver in (None, other.approver)
