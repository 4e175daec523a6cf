"""An outside attestation tool as a sink: each entry becomes an Agent Receipt, signed with the `obsigna` package.

pip install obsigna
python examples/agent_receipts.py out/
"""

import contextlib
import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from agent_decision_ledger import Ledger
from agent_decision_ledger.sinks import Batch, Callback
from obsigna.receipt.create import ActionInput, CreateReceiptInput, create_receipt
from obsigna.receipt.hash import hash_receipt
from obsigna.receipt.signing import generate_key_pair, sign_receipt
from obsigna.receipt.types import ActionTarget, AgentReceipt, Chain, Issuer, Outcome, Principal
from obsigna.store.store import ReceiptStore
from obsigna.store.verify import verify_stored_chain

ISSUER = "did:example:support-agent"


class Receipts:
    """One chain for each stream, and one receipt for each entry, so a batch that is offered again adds nothing."""

    def __init__(self, database: Path, private_key: str) -> None:
        self.database, self.private_key = str(database), private_key
        self.newest: dict[str, AgentReceipt] = {}

    def __call__(self, batch: Batch) -> None:
        # Opened here, because a sink is called on a thread of its own.
        with contextlib.closing(ReceiptStore(self.database)) as store:
            stream = batch[0]["stream"]
            newest = self.newest.pop(stream, None) or next(reversed(store.get_chain(stream)), None)
            for entry, line in zip(batch, batch.lines, strict=True):
                if newest is None or entry["seq"] >= newest.credentialSubject.chain.sequence:
                    previous = hash_receipt(newest) if newest else None
                    chain = Chain(chain_id=stream, sequence=entry["seq"] + 1, previous_receipt_hash=previous)
                    unsigned = create_receipt(describe(entry, line, chain))
                    newest = sign_receipt(unsigned, self.private_key, f"{ISSUER}#key")
                    store.insert(newest, hash_receipt(newest))
            self.newest[stream] = newest


def describe(entry: dict[str, Any], line: str, chain: Chain) -> CreateReceiptInput:
    """A receipt cannot be erased, so it is made from the head alone. It cites the entry by its leaf hash."""
    head = line[: line.index(entry["content_hash"]) + 65]
    leaf_hash = hashlib.sha256(b"\0" + head.encode()).hexdigest()
    what = entry.get("decision") or entry["kind"]
    refused = what in ("tool_refused", "content_refused")
    if refused or entry.get("status") in ("raised", "cancelled", "not_started"):
        outcome = Outcome(status="failure", error=entry["policy"]["rule"] if refused else entry["status"])
    else:
        is_open = what in ("tool_call", "proposal", "confirmation_required") or entry.get("status") == "pending"
        outcome = Outcome(status="pending" if is_open else "success")
    target = ActionTarget(system=entry.get("tool") or "decision-ledger", resource=f"sha256:{leaf_hash}")
    return CreateReceiptInput(
        issuer=Issuer(id=ISSUER),
        principal=Principal(id=ISSUER),
        action=ActionInput(type=f"decision_ledger.{what}", risk_level="medium", target=target),
        action_timestamp=entry["timestamp"],
        correlation_id=entry.get("attempt_id"),
        outcome=outcome,
        chain=chain,
    )


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    keys = generate_key_pair()
    (folder / "receipts.pub").write_text(keys.public_key)
    receipts = Callback(Receipts(folder / "receipts.db", keys.private_key), content=False)

    # Any adapter takes the same list as its `sink`.
    with Ledger([folder / "ledger", receipts]) as ledger:
        refund = {"tool": "issue_refund", "session_id": "s1"}
        limit = {"source": "plugin", "rule": "refund-limit"}
        ledger.record({**refund, "decision": "tool_refused", "args": {"amount": 900}, "policy": limit})
        call = ledger.record({**refund, "decision": "tool_call", "args": {"amount": 400}})
        ledger.outcome(call, result="refunded")

    with contextlib.closing(ReceiptStore(str(folder / "receipts.db"))) as store:
        verdict = verify_stored_chain(store, call.stream, keys.public_key)
    print(json.dumps({"chain": call.stream, "receipts": verdict.length, "valid": verdict.valid}))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "receipts"))
