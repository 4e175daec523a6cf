"""The adapter for Pydantic AI: `Agent(model, capabilities=[DecisionLedgerCapability("ledger/")])`."""

from ._capability import DecisionLedgerCapability

__all__ = ["DecisionLedgerCapability"]
