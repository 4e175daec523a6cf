"""One of the processes that race: it submits every approval in turn, and pays if it is let."""

import json
import os
import sys
import time

from agent_decision_ledger import CallPrevented, Ledger

sink, folder, first = sys.argv[1], sys.argv[2], int(sys.argv[3])
with open(f"{folder}/calls.json") as file:
    calls = json.load(file)
log = os.open(f"{folder}/log", os.O_WRONLY | os.O_APPEND)

with Ledger(sink, enforce_approvals=True) as ledger:
    os.write(log, f"ready 0 {os.getpid()}\n".encode())
    for number in range(first, len(calls)):
        while not os.path.exists(f"{folder}/go-{number}"):
            time.sleep(0.001)
        call = calls[number]
        ledger.record({**call, "decision": "confirmation_resolved", "confirmation": {"resolution": "approved"}})
        try:
            receipt = ledger.record({**call, "decision": "tool_call", "args": {"amount": number}})
        except CallPrevented as error:
            assert "already spent" in str(error), error
        else:
            os.write(log, f"paid {number} {os.getpid()}\n".encode())
            ledger.outcome(receipt)
        os.write(log, f"done {number} {os.getpid()}\n".encode())
