"""One entry for each decision of an AI agent, in a signed log whose personal content can be erased."""

from ._adapter import Approver
from ._answers import Finding, Step, Timeline, Verification
from ._declare import current_attempt_id, declare
from ._ledger import Health, Ledger, SinkHealth
from ._native import VERSION as __version__  # noqa: N811
from ._native import LedgerError, Receipt
from ._options import Authority, LedgerOptions
from ._reader import Reader

__all__ = [
    "Approver",
    "Authority",
    "Finding",
    "Health",
    "Ledger",
    "LedgerError",
    "LedgerOptions",
    "Reader",
    "Receipt",
    "SinkHealth",
    "Step",
    "Timeline",
    "Verification",
    "__version__",
    "current_attempt_id",
    "declare",
]
