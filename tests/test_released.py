"""Ledgers that each release wrote. They never change: every later release must open them whole, and verify them."""

import json
from pathlib import Path

import pytest
from support.ledgers import command

RELEASES = sorted(path for path in (Path(__file__).parent / "released").iterdir() if path.is_dir())
COUNTS = {"0.1.0": {"entries": 13, "erased": 2, "pruned": 1}}


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_ledger_opens_whole_and_verifies(release):
    ledger, key = ("--ledger", release / "ledger"), ("--key", release / "key.pub")
    verified = command("verify", *ledger, *key, "--strict", "--against", release / "checkpoints.txt", "--json")
    summary, counts = json.loads(verified.stdout), COUNTS[release.name]
    assert {name: summary[name] for name in counts} == counts
    assert len(command("find", *ledger, "--json").stdout.splitlines()) == counts["entries"]
    assert "by supervisor@example.com" in command("show", "ticket-4471", *ledger, *key).stdout
    command("check", *ledger)
    command("verify", "--bundle", release / "refund.bundle", *key)
