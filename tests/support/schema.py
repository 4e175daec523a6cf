"""Holds the lines that tests wrote against the published schema."""

import json
from pathlib import Path

import jsonschema_rs

from .ledgers import command

SPEC = Path(__file__).parents[2] / "spec"
validator = jsonschema_rs.validator_for(json.loads((SPEC / "entry.schema.json").read_text()))
# Of each segment. A large one repeats itself.
MAX_BYTES = 4 << 20


def misfits(folder):
    """The number of lines that were checked, and the first that does not fit in each stream under `folder`."""
    checked, found = 0, {}
    for segment in filter(Path.is_file, folder.rglob("[0-9][0-9][0-9][0-9][0-9][0-9].jsonl")):
        with segment.open("rb") as file:
            lines = file.read(MAX_BYTES).split(b"\n")[:-1]
        for line in lines:
            try:
                entry = json.loads(line)
                fits = validator.is_valid(entry)
            except (ValueError, RecursionError):
                continue
            checked += 1
            if not fits and segment.parent not in found:
                found[segment.parent] = f"{segment}: {next(validator.iter_errors(entry)).message[:300]}"
    return checked, [why for stream, why in found.items() if _is_as_written(stream)]


def _is_as_written(stream):
    """Whether a test left the stream whole, and did not damage it or add to it on purpose."""
    told = command("verify", "--json", "--ledger", stream.parent, status=None)
    problems = [
        problem for problem in map(json.loads, told.stdout.splitlines()) if problem.get("stream") == stream.name
    ]
    return told.returncode != 2 and all(problem["cause"] == "signer_not_trusted" for problem in problems)
