"""Eight processes race on each of 200 approvals, and some are killed."""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from agent_decision_ledger import Reader
from support.histories import Call
from support.sinks.gate import eventually

APPROVALS, RACERS, KILLS = 200, 8, 20


def test_no_approval_runs_twice_and_each_runs_unless_its_winner_is_killed(place, tmp_path):
    asker, chance = place.worker(), random.Random(8)
    calls = [Call(asker, session_id=f"s{number}").ask(args={"amount": number}).shared for number in range(APPROVALS)]
    (tmp_path / "calls.json").write_text(json.dumps(calls))
    (log := tmp_path / "log").touch()
    asker.close()

    def start(first):
        return subprocess.Popen(
            [sys.executable, Path(__file__).with_name("racer.py"), place.sink, tmp_path, str(first)]
        )

    def have_said(word, number):
        assert [racer.poll() for racer in racers if racer.poll()] == []
        said = log.read_text()
        return all(f"{word} {number} {racer.pid}\n" in said for racer in racers)

    racers, with_a_kill = [start(0) for _ in range(RACERS)], set(chance.sample(range(APPROVALS), KILLS))
    try:
        for number in range(APPROVALS):
            eventually(lambda: have_said("ready", 0))
            (tmp_path / f"go-{number}").touch()
            if number in with_a_kill:
                time.sleep(chance.uniform(0, 0.012))
                for victim in chance.sample(racers, 2):
                    victim.kill()
                    victim.wait()
                    racers.remove(victim)
            eventually(lambda number=number: have_said("done", number))
            racers += [start(number + 1) for _ in range(RACERS - len(racers))]
        assert [racer.wait(60) for racer in racers] == [0] * RACERS
    finally:
        for racer in racers:
            racer.kill()

    paid = Counter(int(line.split()[1]) for line in log.read_text().splitlines() if line.startswith("paid"))
    assert set(paid.values()) == {1}
    unpaid = set(range(APPROVALS)) - paid.keys()
    assert unpaid <= with_a_kill
    found = Counter(finding.finding for finding in Reader(place.owner).findings())
    print(f"{len(paid)} paid once, {len(unpaid)} spent by a killed worker; {dict(found)}")
    assert found["prevented"] >= (APPROVALS - KILLS) * (RACERS - 1)
    assert found["approval_used_twice"] == 0
