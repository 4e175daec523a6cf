"""Makes honest calls and misuses for some seconds, and prints the session and the finding of each misuse."""

import random
import sys
import time

from agent_decision_ledger import Ledger
from support.histories import Call

url, seed, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
chance, end = random.Random(seed), time.monotonic() + seconds
with Ledger(url) as ledger, Ledger(url) as other:
    waiting = []
    for number in range(10**9):
        if time.monotonic() > end:
            break
        session = f"worker-{seed}-{number}"
        Call(ledger, session_id=session).run()
        waiting.append(
            Call(other, session_id=session, invocation_id=f"00000000-0000-4000-8000-{seed:04}{number:08}").ask()
        )
        # A request is answered some time later, and on another stream.
        if len(waiting) > 5:
            call = waiting.pop(chance.randrange(len(waiting)))
            call.ledger = ledger
            match chance.randrange(16):
                case 0:
                    call.answer().run().run(on=other)
                    print(call.shared["session_id"], "approval_used_twice")
                case 1:
                    call.answer().run(args={"amount": 5000})
                    print(call.shared["session_id"], "changed_after_approval")
                case 2:
                    call.answer("rejected").run()
                    print(call.shared["session_id"], "ran_after_rejection")
                case 3:
                    call.run()
                    print(call.shared["session_id"], "ran_without_approval")
                case 4:
                    call.answer("rejected").refuse()
                case 5:
                    call.answer().run(on=other)
                case _:
                    call.answer().run()
        time.sleep(chance.random() / 5)
