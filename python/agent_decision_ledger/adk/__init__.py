"""The plugin for Google's Agent Development Kit."""

try:
    import google.adk  # noqa: F401
except ImportError as error:
    raise ImportError("the ADK plugin needs Google ADK: pip install 'google-adk>=1.40,<3'") from error

from ._plugin import DecisionLedgerPlugin

__all__ = ["DecisionLedgerPlugin"]
