"""One entry for each decision of an AI agent, in a signed log whose personal content can be erased."""

from ._adapter import Approver
from ._declare import current_attempt_id, declare
from ._ledger import Health, Ledger, SinkHealth
from ._native import VERSION as __version__  # noqa: N811
from ._native import LedgerError, Receipt
from ._options import Authority, LedgerOptions

__all__ = [
    "Approver",
    "Authority",
    "Health",
    "Ledger",
    "LedgerError",
    "LedgerOptions",
    "Receipt",
    "SinkHealth",
    "__version__",
    "current_attempt_id",
    "declare",
]
