"""One entry for each decision of an AI agent, in a signed log whose personal content can be erased."""

from ._native import VERSION as __version__  # noqa: N811
from ._native import CallPrevented, LedgerError, Receipt

# The rest is imported on first use, because the command needs none of it, nor `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._answers import Finding, Step, Timeline, Verification
    from ._approver import Approver
    from ._declare import current_attempt_id, declare
    from ._ledger import Health, Ledger, SinkHealth
    from ._options import Authority, LedgerOptions
    from ._reader import Reader
else:

    def __getattr__(name):
        from importlib import import_module

        # Each is listed before those that import it.
        modules = ("_approver", "_declare", "_options", "_answers", "_reader", "_ledger")
        for module in modules if name in __all__ else ():
            if found := getattr(import_module(f".{module}", __name__), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "Approver",
    "Authority",
    "CallPrevented",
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
