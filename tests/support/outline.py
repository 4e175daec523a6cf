"""A ledger as a short list, to compare with what should have happened."""

from .ledgers import entries


def in_order(directory):
    """Streams are put in the order in which they began."""
    found, began = entries(directory), {}
    for entry in found:
        began.setdefault(entry["stream"], entry.get("recorded_at", entry["timestamp"]))
    return sorted((entry for entry in found if entry["kind"] != "setup"), key=lambda entry: began[entry["stream"]])


def outline(directory):
    """Such as `["confirmation_required pay", "approved pay", "tool_call pay", "returned pay"]`."""

    def word(entry):
        if entry.get("decision") == "confirmation_resolved":
            return entry["confirmation"]["resolution"]
        return entry.get("decision") or entry.get("status") or entry["kind"]

    return [f"{word(entry)} {entry.get('tool') or ''}".strip() for entry in in_order(directory)]


def all_of(directory, what):
    return [entry for entry in in_order(directory) if what in (entry["kind"], entry.get("decision"))]


def the(directory, what):
    [entry] = all_of(directory, what)
    return entry
