"""Records calls, and prints what became of each: `writer.py LEDGER NAME COUNT OPTIONS`."""

import itertools
import json
import os
import sys
import time

from agent_decision_ledger import Ledger, LedgerError


def write(ledger, name, count, out):
    """With no `count`, it goes on until it is killed."""
    for number in itertools.islice(itertools.count(), count):
        call = {"decision": "tool_call", "tool": "pay", "call_id": f"{name}-{number}", "user_id": f"user-{number % 2}"}
        try:
            receipt = ledger.record({**call, "args": {"text": "x" * (number * 2741 % 9000)}})
        except LedgerError:
            os.write(out, f"stopped {call['call_id']}\n".encode())
        else:
            os.write(out, f"acted {call['call_id']}\n".encode())
            ledger.outcome(receipt)
        if count is None and number % 5 == 4:
            (ledger.close if number % 15 == 14 else ledger.flush)()
            time.sleep(0.001)


if __name__ == "__main__":
    ledger = Ledger(sys.argv[1], **json.loads(sys.argv[4]))
    write(ledger, sys.argv[2], int(sys.argv[3]), 1)
    for _ in range(2):
        try:
            ledger.flush()
        except LedgerError:
            continue
        os.write(1, b"flushed all\n")
        break
