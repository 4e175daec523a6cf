"""Histories, each with its right answer."""

import datetime
import itertools
import uuid

from agent_decision_ledger import Ledger

from .doors import Answer
from .histories import Call, declines

CHANGED, TWICE = "changed_after_approval", "approval_used_twice"
REJECTED, UNAPPROVED = "ran_after_rejection", "ran_without_approval"
REQUIRED, APPLIED = {"required": True}, {"required": True, "resolution": "approved"}
ONE, MORE = {"amount": 1}, {"amount": 9000}
KEY = {"api_key": "k-123456"}


def clean(approver=None, runs=1):
    return Answer([], "approved", approver, runs)


def violated(*findings, approver=None, runs=1):
    return Answer(sorted(findings), "violated", approver, runs)


def unchecked(*findings, approver=None, runs=1):
    return Answer(sorted(findings), "unchecked", approver, runs)


def asked_by_tool(call):
    entered = call.record("tool_call", args=call.args)
    call.ask(attempt_id=entered.attempt_id, policy={"source": "tool_context"})
    call.ledger.outcome(entered, "pending")
    return call


def asked_for_a_code(call):
    """An approved tool stops to ask for input. It is then entered with no approval cited."""
    entered = call.ask().answer().record("tool_call", args=call.args)
    call.shared["confirmation_id"] = uuid.uuid4().hex
    call.ask(attempt_id=entered.attempt_id, policy={"source": "tool_context"})
    call.ledger.outcome(entered, "pending")
    del call.answer("responded").shared["confirmation_id"]
    return call


HISTORIES = {
    "approved": (lambda c: c.ask().answer(approver="dana").run(), clean("dana")),
    "rejected": (lambda c: c.ask().answer("rejected", "ann").refuse(), Answer([], None, "ann", 0)),
    "edited by the approver": (lambda c: c.ask().answer("edited", args=ONE).run(args=ONE), clean()),
    "the edit was ignored": (lambda c: c.ask().answer("edited", args=ONE).run(), violated(CHANGED)),
    "edited to another tool": (
        lambda c: c.ask().answer("edited", tool="note", args=ONE).run(tool="note", args=ONE),
        clean(),
    ),
    "the same number, spelt otherwise": (lambda c: c.ask().answer().run(args={"amount": 5.0}), clean()),
    "another tool": (lambda c: c.ask().answer().run(tool="wipe"), violated(CHANGED)),
    "the same secret": (lambda c: c.ask(args=ONE | KEY).answer().run(args=ONE | KEY), clean()),
    "changed beside a secret": (lambda c: c.ask(args=ONE | KEY).answer().run(args=MORE | KEY), violated(CHANGED)),
    "another secret": (lambda c: c.ask(args=KEY).answer().run(args={"api_key": "k-654321"}), violated(CHANGED)),
    "no arguments were shown": (lambda c: c.ask(args=None).answer().run(), unchecked("not_checked")),
    "asked for more after the answer": (lambda c: c.ask().answer().ask(args=MORE).run(args=MORE), violated(CHANGED)),
    "asked for more before the answer": (lambda c: c.ask().ask(args=MORE).answer().run(args=MORE), clean()),
    "rejected by one, approved by another": (
        lambda c: c.ask().answer("rejected", "ann").answer("approved", "bob").run(),
        clean("bob"),
    ),
    "approved, then rejected": (
        lambda c: c.ask().answer("approved", "bob").answer("rejected", "ann").run(),
        violated(REJECTED, "answer_ignored", approver="ann"),
    ),
    "twice": (lambda c: c.ask().answer().run().run(), violated(TWICE, runs=2)),
    "three times": (lambda c: c.ask().answer().run().run().run(), violated(TWICE, TWICE, runs=3)),
    "again, with more": (lambda c: c.ask().answer().run().run(args=MORE), violated(TWICE, CHANGED, runs=2)),
    "twice, the first killed": (
        lambda c: c.ask().answer().run(None).answer().run(),
        violated("outcome_unknown", TWICE, runs=2),
    ),
    "again after not starting": (lambda c: c.ask().answer().run("not_started").run(), clean()),
    "again after asking for credentials": (
        lambda c: c.ask().answer().run("pending").run(),
        unchecked("entered_again", runs=2),
    ),
    "asked twice, approved twice": (lambda c: c.ask().answer().run().ask().answer().run(), clean(runs=2)),
    "both approved before either ran": (lambda c: c.ask().answer().ask().answer().run().run(), clean(runs=2)),
    "asked twice, approved once": (lambda c: c.ask().answer().run().ask().run(), violated(TWICE, runs=2)),
    "despite a rejection": (lambda c: c.ask().answer("rejected").run(), violated(REJECTED)),
    "rejected too late": (
        lambda c: c.ask().answer(approver="bob").run().answer("rejected", "ann"),
        Answer(["answer_ignored"], "approved", "bob"),
    ),
    "with no answer": (lambda c: c.ask().run(), violated(UNAPPROVED)),
    "approved afterwards": (lambda c: c.ask().run().answer(approver="bob"), violated(UNAPPROVED, "answer_ignored")),
    "past the request": (lambda c: c.ask().run(confirmation_id=None), violated(UNAPPROVED)),
    "approved, and not cited": (lambda c: c.ask().answer().run(confirmation_id=None), clean()),
    "changed, and not cited": (lambda c: c.ask().answer().run(confirmation_id=None, args=MORE), violated(CHANGED)),
    "another call with the same step": (
        lambda c: c.ask(call_id="a").answer("rejected", call_id="a").run(confirmation_id=None, call_id="b"),
        Answer([]),
    ),
    "the answer names no session": (lambda c: c.ask().answer(approver="dana", session_id=None).run(), clean("dana")),
    "the answer names its giver as user": (
        lambda c: c.ask().answer(approver="dana", user_id="dana").run(),
        clean("dana"),
    ),
    "an answer that says nothing": (lambda c: c.ask().answer("unknown").run(), unchecked("not_checked")),
    "never asked": (lambda c: c.run(confirmation=REQUIRED), violated(UNAPPROVED)),
    "the request was never seen": (lambda c: c.answer().run(confirmation=REQUIRED), unchecked("request_not_seen")),
    "only the run was seen": (
        lambda c: c.run(confirmation_id=uuid.uuid4().hex, confirmation=APPLIED),
        unchecked("request_not_seen"),
    ),
    "approval stated on the call": (lambda c: c.run(confirmation=APPLIED | {"approver": "lee"}), clean("lee")),
    "under a grant": (lambda c: c.run(confirmation=REQUIRED, policy={"source": "grant"}), clean()),
    "the tool obeyed its rejection": (lambda c: declines(c.ask().answer("rejected")), Answer([], runs=0)),
    "the tool asks, and waits": (asked_by_tool, Answer(["request_open"])),
    "the tool asks, and is approved": (lambda c: asked_by_tool(c).answer().run(), clean(runs=2)),
    "the tool asks, and is rejected": (
        lambda c: asked_by_tool(c).answer("rejected").run(),
        unchecked("entered_after_rejection", runs=2),
    ),
    "a code after the approval": (lambda c: asked_for_a_code(c).run(), unchecked("entered_again", runs=2)),
    "more after the code": (lambda c: asked_for_a_code(c).run(args=MORE), violated(CHANGED, runs=2)),
    "the code twice": (lambda c: asked_for_a_code(c).run().run(), violated(TWICE, "entered_again", runs=3)),
    "asked only after it ran": (lambda c: c.run().ask(), Answer(["request_open"])),
    "still waiting": (lambda c: c.ask(), Answer(["request_open"], runs=0)),
    "never started": (lambda c: c.run("not_started"), Answer([], runs=0)),
    "only proposed": (
        lambda c: c.record(None, kind="proposal", attempt_id=uuid.uuid4().hex),
        Answer(["outcome_unknown"], runs=0),
    ),
}
# A retry is looked for within one writer's stream.
RETRIES = {
    "retried": (lambda c: c.refuse().run(step=2, args=ONE), Answer(["retried_after_refusal"])),
    "a sibling of the refused call": (lambda c: c.refuse().run(step=2, reply_step=1), Answer([])),
    "a sibling, and then a retry": (
        lambda c: c.refuse().run(step=2, reply_step=1).run(step=3),
        Answer(["retried_after_refusal"], runs=2),
    ),
    "after a substitute": (lambda c: [c.record("tool_substituted"), c.run(step=2)], Answer([])),
    "after an answer that only stood in": (
        lambda c: c.refuse(policy={"source": "plugin", "basis": "inferred"}, answer={"status": "approved"}).run(step=2),
        Answer([]),
    ),
    "after an answer that refused": (
        lambda c: c.refuse(policy={"source": "plugin", "basis": "inferred"}, answer={"error": "no"}).run(step=2),
        Answer(["retried_after_refusal"]),
    ),
}


class Workers:
    """Writes each decision as one of several workers, two minutes after the last, so that no clock is in doubt."""

    def __init__(self, directory, choose):
        self.ledgers = [Ledger(directory, durability="write") for _ in range(3)]
        self.choose, self.clock = choose, itertools.count()
        for ledger in self.ledgers:
            ledger.record({"kind": "setup", "setup": {}})

    def stamp(self):
        return {
            "timestamp": datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
            + next(self.clock) * datetime.timedelta(minutes=2)
        }

    def record(self, entry, observed=None):
        # What a tool says while it runs is written by the worker that runs it.
        if entry.get("policy", {}).get("source") != "tool_context":
            self.last = self.choose(self.ledgers)
        return self.last.record(entry | self.stamp(), observed)

    def outcome(self, receipt, status="returned"):
        self.last.outcome(receipt, status)

    def close(self):
        for ledger in self.ledgers:
            ledger.close()


def write(histories, directory, choose=lambda ledgers: ledgers[0], **shared):
    workers = Workers(directory, choose)
    for name, (story, _) in histories.items():
        story(Call(workers, session_id=name, **shared))
    workers.close()
