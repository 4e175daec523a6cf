"""Enforcement stops what `check` would flag, and beyond that only what its own rules add."""

import itertools
import random

from agent_decision_ledger import Ledger, Reader
from support.corpus import CHANGED, HISTORIES, KEY, REJECTED, TWICE, UNAPPROVED
from support.enforcing import Stopping
from support.histories import Call

NOT_SEEN = "request_not_seen"
# `check` passes these, or cannot tell.
ADDED = {
    "rejected by one, approved by another": [REJECTED],
    "an answer that says nothing": [UNAPPROVED],
    "the request was never seen": [NOT_SEEN],
    "only the run was seen": [NOT_SEEN],
    "approval stated on the call": [NOT_SEEN],
    # Before the run, nothing tells this from a tool that ignores its rejection.
    "the tool obeyed its rejection": [REJECTED],
}


def findings_by_session(location):
    found = {}
    for finding in Reader(location).findings():
        found.setdefault(finding.session_id or finding.entries[0]["session_id"], []).append(finding)
    return found


def rules_in(findings):
    assert [finding.message for finding in findings if finding.fails and finding.finding != "outcome_unknown"] == []
    return [finding.cause for finding in findings if finding.finding == "prevented"]


def test_the_corpus(place):
    turns = itertools.cycle([2, 1, 0, 1, 0])
    workers = Stopping([place.worker() for _ in range(3)], lambda ledgers: ledgers[next(turns)])
    for name, (story, _) in HISTORIES.items():
        story(Call(workers, session_id=name, user_id="ann"))
    for ledger in workers.ledgers:
        ledger.close()

    found = findings_by_session(place.owner)
    for name, (_, answer) in HISTORIES.items():
        flagged = [finding for finding in answer.findings if finding in (CHANGED, TWICE, REJECTED, UNAPPROVED)]
        # One run with two faults is stopped once.
        expected = [CHANGED] if name == "again, with more" else flagged + ADDED.get(name, [])
        assert rules_in(found.get(name, [])) == expected, name


def play_at_random(call, random):
    """Returns what a plain model of the rules makes of each run: the rule that stops it, or `None`."""
    requests, expected = [], []
    for _ in range(random.randint(2, 12)):
        tool, args = random.choice(["pay"] * 7 + ["wipe"]), {"amount": random.choice([5] * 5 + [6]), **KEY}
        action = random.choice(["ask", "answer", "answer", "run", "run", "refuse"]) if requests else "ask"
        last = requests[-1] if requests else None
        if action == "ask" and (last is None or last["is_spent"] or last["answer"] == "rejected"):
            requests.append({"asked": (tool, args), "answer": None, "is_spent": False, "was_rejected": False})
            call.ask(tool=tool, args=args)
        elif action == "answer":
            said = random.choice(["approved"] * 3 + ["rejected", "edited"])
            edit = {"tool": tool, "args": args} if said == "edited" else {}
            last.update(answer=said, allowed=(tool, args) if edit else last["asked"])
            last["was_rejected"] |= said == "rejected"
            call.answer(said, **edit)
        elif action == "refuse":
            call.refuse()
        elif action == "run":
            status = random.choice(["returned"] * 4 + ["raised", "not_started", "pending", None])
            request = next((request for request in reversed(requests) if request["answer"]), None)
            if request is None:
                expected.append(UNAPPROVED)
            elif request["answer"] == "rejected":
                expected.append(REJECTED)
            elif request["allowed"] != (tool, args):
                expected.append(CHANGED)
            elif request["is_spent"] or request["was_rejected"]:
                expected.append(TWICE if request["is_spent"] else REJECTED)
            else:
                expected.append(None)
                request["is_spent"] = status not in ("not_started", "pending")
            call.run(status, tool=tool, args=args)
    return expected


def test_random_histories_agree_with_a_plain_model(directory):
    chance = random.Random(16)
    ledgers = [Ledger(directory, enforce_approvals=True, durability="write") for _ in range(3)]
    workers, expected = Stopping(ledgers, chance.choice), {}
    for number in range(200):
        workers.fates = []
        expected[str(number)] = play_at_random(Call(workers, session_id=str(number)), chance)
        assert [fate is None for fate in workers.fates] == [rule is None for rule in expected[str(number)]], number
    for ledger in ledgers:
        ledger.close()

    found = findings_by_session(directory)
    assert {rule for rules in expected.values() for rule in rules} == {None, CHANGED, TWICE, REJECTED, UNAPPROVED}
    for session, rules in expected.items():
        assert rules_in(found.get(session, [])) == list(filter(None, rules)), session
