"""All that a ledger answers, in a form that is equal for equal answers from any source."""

import json
import warnings

from agent_decision_ledger import LedgerError, Reader

from .ledgers import command


def objects(source, *words):
    done = command(*words, "--ledger", source, "--json", status=None)
    assert done.returncode < 2, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def findings(source, **period):
    found = Reader(source).findings(**period)
    return sorted(
        (one.finding, one.message, [(entry["stream"], entry["seq"]) for entry in one.entries]) for one in found
    )


def steps(source, id):
    """The timeline without what says where it came from."""
    return Reader(source).timeline(id)._replace(integrity=None, setups=None)


def labelled(source, id):
    """The timeline's state and its steps. An error, or a warning of damage, is the state `refused`."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "partial")
        try:
            timeline = Reader(source).timeline(id)
        except (ValueError, LedgerError, RuntimeWarning):
            return "refused", None
    return timeline.integrity.state, timeline.steps
