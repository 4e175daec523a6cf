"""`watch` on real PostgreSQL, killed at random while eight workers write. `WATCH_SECONDS` makes it last longer."""

import os
import random
import re
import subprocess
import sys
import time
from pathlib import Path

from support.sinks.gate import eventually
from support.watching import Watcher

SECONDS = float(os.environ.get("WATCH_SECONDS", 8))


def megabytes(process):
    return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def test_every_misuse_is_told_and_no_honest_call(table, hook, tmp_path):
    here = Path(__file__).parent
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(here.parent), *sys.path])}
    workers = [
        subprocess.Popen(
            [sys.executable, here / "worker.py", table.url, str(seed), str(2 * SECONDS)],
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )
        for seed in range(8)
    ]
    watcher = Watcher(tmp_path, "--ledger", table.url_for("steward"), "--notify", hook.url)
    try:
        chance, end, kills = random.Random(15), time.monotonic() + SECONDS, 0
        while time.monotonic() < end:
            watcher.start()
            time.sleep(chance.uniform(0.2, 3))
            watcher.kill()
            kills += 1
        watcher.start().catch_up()
        before = megabytes(watcher.process) if sys.platform == "linux" else None
        staged = sorted(tuple(line.split()) for worker in workers for line in worker.communicate()[0].splitlines())
        assert [worker.returncode for worker in workers] == [0] * 8 and len(staged) > 10
        watcher.catch_up()
        eventually(lambda: watcher.metric("waiting_notifications") == 0)
        told = {alert["alert"]: (alert["session_id"], alert["finding"]) for alert in watcher.alerts()}
        assert sorted(told.values()) == staged and set(hook.ids()) == set(told)
        # Only a kill between telling and remembering can repeat anything, and then under the same id.
        assert len(watcher.alerts()) - len(told) <= kills and len(hook.texts) - len(set(hook.texts)) <= kills
        if before:
            after = megabytes(watcher.process)
            print(f"{len(staged)} misuses, {kills} kills, {len(hook.ids())} posted; {before:.0f} MB, then {after:.0f}")
            assert after < before + 15
    finally:
        watcher.kill()
        for worker in workers:
            worker.kill()
