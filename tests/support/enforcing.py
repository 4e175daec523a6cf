"""Writes histories under enforcement, and says which runs were stopped."""

from agent_decision_ledger import CallPrevented, Reader

from .histories import Call


def tries(call, **fields):
    """Whether the call was let run."""
    try:
        call.run(**fields)
    except CallPrevented:
        return False
    return True


def prevented(location):
    """The rule of each call that was prevented. Nothing else may have gone wrong."""
    findings = Reader(location).findings()
    assert [finding.message for finding in findings if finding.fails] == []
    return [finding.cause for finding in findings if finding.finding == "prevented"]


def approved(ledger, **shared):
    return Call(ledger, **shared).ask().answer()


class Stopping:
    """Workers that take turns. It goes on after a call is prevented, as an agent does, and notes each run's fate."""

    def __init__(self, ledgers, choose):
        self.ledgers, self.choose, self.fates = ledgers, choose, []
        self.last = ledgers[0]

    def record(self, entry, observed=None):
        # What a tool says while it runs is written by the worker that runs it.
        if entry.get("policy", {}).get("source") != "tool_context":
            self.last.flush()  # as at the end of a run
            self.last = self.choose(self.ledgers)
        if entry["decision"] != "tool_call":
            return self.last.record(entry, observed)
        try:
            receipt = self.last.record(entry, {"is_resumed": True})
        except CallPrevented as error:
            self.fates.append(str(error))
            return Unstarted
        self.fates.append(None)
        return receipt

    def outcome(self, receipt, status="returned"):
        if receipt is not Unstarted:
            self.last.outcome(receipt, status)


class Unstarted:
    attempt_id = None
