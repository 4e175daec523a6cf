"""A ledger's decisions in a word each."""

from support.ledgers import entries
from support.outline import in_order

WORDS = {
    "tool_call": "call",
    "tool_refused": "refused",
    "tool_substituted": "substituted",
    "content_refused": "blocked",
    "confirmation_required": "ask",
}


def word(entry):
    if entry.get("decision") == "confirmation_resolved":
        return {"approved": "yes", "rejected": "no"}.get(entry["confirmation"]["resolution"], "answer")
    return WORDS.get(entry.get("decision"), entry["kind"])


def field(entry, path):
    for key in path.split("."):
        entry = entry.get(key) if isinstance(entry, dict) else None
    return entry


class Story:
    """`story.words` is like "ask yes call"; `story["call"]` lists those entries, and `story.call` is the last."""

    def __init__(self, directory, across_workers=False):
        self.entries = in_order(directory) if across_workers else entries(directory)
        self.words = " ".join(word(entry) for entry in self.entries if entry.get("decision"))

    def __getitem__(self, name):
        return [entry for entry in self.entries if word(entry) == name]

    def __getattr__(self, name):
        assert self[name], f"no {name} in: {self.words}"
        return self[name][-1]
