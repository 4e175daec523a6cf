"""Records the decisions of LangGraph graphs and LangChain agents."""

from ._handler import DecisionLedgerHandler

__all__ = ["DecisionLedgerHandler"]
