"""What agents, guards and users do on real ADK. One that this version of ADK cannot run raises ImportError."""

from support.adk import SCENARIOS

from . import authority, confirmation, guards, paths, rationale

__all__ = ["SCENARIOS", "authority", "confirmation", "guards", "paths", "rationale"]
