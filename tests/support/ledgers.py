"""Reads a ledger as an outside tool would, and runs the command."""

import json
import subprocess
import sys
from pathlib import Path


def entries(directory):
    """Every complete line, stream by stream."""
    segments = sorted(Path(directory).glob("*/*.jsonl"))
    return [json.loads(line) for segment in segments for line in segment.read_bytes().split(b"\n")[:-1]]


def decisions(directory):
    return [entry for entry in entries(directory) if entry.get("decision")]


def holds(directory, text):
    return any(text.encode() in path.read_bytes() for path in Path(directory).rglob("*") if path.is_file())


def command(*arguments, status=0, **options):
    """Runs `decision-ledger`, and checks its exit status unless `status` is None."""
    words = [sys.executable, "-m", "agent_decision_ledger", *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120, check=False, **options)
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done
