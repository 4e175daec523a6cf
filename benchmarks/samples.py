"""Varied decisions of about 670 bytes, from a seed."""

import random
import uuid
from typing import Any

PROSE = """the customer asked about a refund for order that arrived damaged and wants it sent to new address before
friday I will check account balance first then look up ticket history policy allows this within thirty days"""
WORDS = PROSE.split()
TOOLS = ["read_ticket", "send_email", "issue_refund", "search_orders", "update_address", "get_balance", "create_note"]


def sentence(chance: random.Random, least: int, most: int) -> str:
    return " ".join(chance.choices(WORDS, k=chance.randint(least, most))).capitalize() + "."


def arguments(chance: random.Random) -> dict[str, Any]:
    args: dict[str, Any] = {"order": f"ORD-{chance.randrange(10**7)}", "amount": chance.randrange(10**5) / 100}
    if chance.random() < 0.5:
        args |= {"to": f"user{chance.randrange(20000)}@example.com", "note": sentence(chance, 3, 14)}
    if chance.random() < 0.3:
        args["filter"] = {"status": ["open", "held"], "limit": chance.randrange(100)}
    if chance.random() < 0.02:
        args["api_key"] = uuid.UUID(int=chance.getrandbits(128)).hex
    return args


def decisions(count: int, seed: int = 7) -> list[dict[str, Any]]:
    chance, made = random.Random(seed), []
    for _ in range(count):
        refused, user = chance.random() < 0.05, f"user{chance.randrange(20000)}@example.com"
        policy = {
            "source": "plugin",
            "rule": f"policy.{chance.choice(WORDS)}",
            "outcome": "deny" if refused else "allow",
        }
        made.append({
            "invocation_id": f"e-{uuid.UUID(int=chance.getrandbits(128))}",
            "session_id": f"session-{chance.randrange(200)}",
            "step": chance.randint(1, 9),
            "decision": "tool_refused" if refused else "tool_call",
            "tool": chance.choice(TOOLS),
            "args": arguments(chance),
            "authority": {"mode": chance.choice(["user-auth", "agent-auth"]), "principal": user},
            "policy": policy,
            "confirmation": {"required": False, "response_payload": None},
            "model_rationale": {"text": sentence(chance, 8, 36), "trust": "untrusted_generated"},
        })  # fmt: skip
    return made
