"""Kills and failing system calls lose nothing that was acknowledged, and raise no alarm."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from agent_decision_ledger import Ledger
from support.ledgers import command, entries, holds
from support.needs import need

from evidence.helpers import WRITER, call, python, run, strace, verify

KILLER = """
import os, random, signal, sys, time
from agent_decision_ledger import Ledger
from writer import write

directory, kills, writers = sys.argv[1], int(sys.argv[2]), []
random.seed(1)
with Ledger(directory) as ledger:  # so that the children begin to write at once
    write(ledger, "first", 2, 1)
for number in range(kills):
    while len(writers) < min(4, kills - number):
        ledger = Ledger(directory, durability=random.choice(["sync", "write"]), segment_bytes=30_000)
        name = f"w{number}.{len(writers)}"
        if (pid := os.fork()) == 0:
            try:
                write(ledger, name, None, 1)
            finally:
                os._exit(1)
        writers.append(pid)
    time.sleep(random.uniform(0, 0.02))
    os.kill(pid := writers.pop(random.randrange(len(writers))), signal.SIGKILL)
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL
"""


def said(done, word):
    return {line.split()[1] for line in done.stdout.splitlines() if line.startswith(word)}


def call_ids(directory):
    return [entry["call_id"] for entry in entries(directory) if entry.get("decision")]


def test_kills_at_random_moments_lose_no_acknowledged_entry(directory):
    done = python(KILLER, directory, os.environ.get("KILLS", 60), cwd=Path(__file__).parent)
    stored = call_ids(directory)
    assert said(done, "acted") and said(done, "acted") <= set(stored)
    assert len(stored) == len(set(stored))
    problems, summary = verify(directory)
    assert {problem["cause"] for problem in problems} <= {"unsigned"}
    print(len(said(done, "acted")), "acknowledged;", summary)

    command("erase", "--user", "user-1", "--yes", "--ledger", directory)
    assert not holds(directory, '"user-1"') and verify(directory)[1]["erased"] > 0
    command("prune", "--before", "now", "--yes", "--ledger", directory)
    assert {entry["kind"] for entry in entries(directory)} == {"erasure", "prune"}
    verify(directory, "--strict")


def each_fault(tmp_path, syscall, fault, words, prepare=lambda directory: None):
    """Runs `words(directory)` once for each call of `syscall` that it makes, with that call failing."""
    for turn in range(1, 200):
        directory, log = tmp_path / f"ledger{turn}", tmp_path / "trace"
        prepare(directory)
        traced = strace(log, "-y", f"--trace={syscall}", f"--inject={syscall}:{fault}:when={turn}")
        traced.remove("--seccomp-bpf")  # With it, strace delivers no injected signal.
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        line = list(map(str, traced + words(directory)))
        done = subprocess.run(line, capture_output=True, text=True, timeout=120, check=False, env=environment)
        hit = re.search(r".*(INJECTED|killed by SIGKILL).*", log.read_text())
        if not hit:
            assert turn > 1, "nothing was made to fail"
            print(turn - 1, "faults")
            return
        if not re.search(r"write\([12]<", hit[0]):  # A failure to print says nothing of the ledger.
            yield directory, done


# Some architectures have only the newer forms, and `?` allows for that.
RENAME, MKDIR, UNLINK = "?rename,?renameat,?renameat2", "?mkdir,?mkdirat", "?unlink,?unlinkat"


@pytest.mark.parametrize("on_failure", ["stop", "continue"])
@pytest.mark.parametrize("syscall", ["write", "fdatasync", "fsync", RENAME, MKDIR])
def test_each_write_sync_and_rename_fails_in_turn(tmp_path, syscall, on_failure):
    command("keygen")
    options = json.dumps({"on_failure": on_failure, "segment_bytes": 3000})
    for directory, done in each_fault(tmp_path, syscall, "error=EIO", lambda to: [*WRITER, to, "w", 3, options]):
        assert done.returncode == 0 and said(done, "flushed"), done.stderr
        stored, acted, stopped = entries(directory), said(done, "acted"), said(done, "stopped")
        calls = {entry["call_id"]: entry["attempt_id"] for entry in stored if entry.get("decision")}
        ends = {entry["attempt_id"]: entry["status"] for entry in stored if entry["kind"] == "outcome"}
        gaps = [entry["gap"] for entry in stored if entry["kind"] == "gap"]

        assert len(acted) + len(stopped) == 3 and len(stopped) <= (on_failure == "stop")
        assert on_failure == "continue" or acted <= calls.keys()
        assert all(ends[calls[call_id]] == "not_started" for call_id in stopped & calls.keys())
        assert sum(gap["stopped"] for gap in gaps) == len(stopped)
        there = len(acted & calls.keys()) + list(ends.values()).count("returned")
        assert sum(gap["lost"] for gap in gaps) == 2 * len(acted) - there
        verify(directory)


def test_a_decision_is_synced_before_it_is_acknowledged_and_before_it_is_signed(directory, tmp_path):
    command("keygen")
    log = tmp_path / "trace"
    traced = strace(log, "-y", "-s", "200", "--trace=write,fdatasync,fsync")
    run([*traced, *WRITER, directory, "w", 6, '{"segment_bytes": 3000}'])
    unsynced, seen, written, synced, acknowledged = set(), set(), 0, 0, 0
    for name, path, rest in re.findall(r"(write|fdatasync|fsync)\(\d+<(.*?)>(.*)", log.read_text()):
        if name != "write":
            unsynced.discard(path)
            synced = synced if unsynced else written
        elif path.endswith(".jsonl"):
            unsynced |= {path} if path in seen or not seen else {path, os.path.dirname(path)}
            seen.add(path)
            written += 1
        elif "acted" in rest:
            acknowledged += 1
            assert synced == written
        elif path.endswith("checkpoint.new"):
            assert int(rest.split("\\n")[1]) <= synced
    assert acknowledged == 6 and len(seen) > 2


@pytest.mark.parametrize("fault", ["error=EIO", "signal=KILL"])
@pytest.mark.parametrize(
    ("upkeep", "syscall"),
    [("erase", name) for name in ["write", "pwrite64", "fdatasync", RENAME]] + [("prune", UNLINK), ("prune", "fsync")],
)
def test_an_interrupted_erasure_or_prune_verifies_and_a_rerun_finishes_it(tmp_path, upkeep, syscall, fault):
    with Ledger(tmp_path / "original", segment_bytes=1000) as ledger:
        for user in ["ada", "bob", "ada"]:
            ledger.record(call(user_id=user))
    what = [upkeep, *(["--user", "ada"] if upkeep == "erase" else ["--before", "now"]), "--yes", "--ledger"]
    for directory, _ in each_fault(
        tmp_path,
        syscall,
        fault,
        lambda directory: [sys.executable, "-m", "agent_decision_ledger", *what, directory],
        lambda directory: shutil.copytree(tmp_path / "original", directory),
    ):
        verify(directory)
        command(*what, directory)
        assert not holds(directory, '"ada"') and holds(directory, '"bob"') == (upkeep == "erase")
        assert {problem["cause"] for problem in verify(directory)[0]} <= {"unsigned"}


FILLER = """
import os, shutil, sys
from agent_decision_ledger import Ledger, LedgerError

disk, copy = sys.argv[1:]
ledger = Ledger(f"{disk}/ledger", on_failure={"read": "continue"})
call = lambda tool: {"decision": "tool_call", "tool": tool, "args": {"text": "x" * 9000}}
ledger.record(call("pay"))
with open(f"{disk}/ballast", "wb", buffering=0) as ballast:
    ballast.write(bytes(1 << 20))
try:
    ledger.record(call("pay"))
except LedgerError as error:
    print(error)
assert ledger.record(call("read")).stream is None
assert not ledger.health()["ok"] and "No space" in ledger.health()["last_error"]
os.remove(f"{disk}/ballast")
ledger.record(call("pay"))
assert ledger.health()["ok"]
ledger.close()
shutil.copytree(f"{disk}/ledger", copy)
"""


def with_own_disk(path, options):
    """The start of a command line whose program finds a small file system at `path`."""
    path.mkdir(exist_ok=True)
    words = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {options} tmpfs "$0" && exec "$@"', str(path)]
    works = shutil.which("unshare") and subprocess.run([*words, "true"], capture_output=True).returncode == 0
    need(works, "a mount namespace")
    return words


def test_a_full_disk_stops_calls_and_a_gap_counts_them(directory, tmp_path):
    done = python(FILLER, tmp_path / "disk", directory, before=with_own_disk(tmp_path / "disk", "size=64k"))
    assert "No space left" in done.stdout and ".jsonl" in done.stdout
    gaps = [entry["gap"] for entry in entries(directory) if entry["kind"] == "gap"]
    assert [sum(gap[count] for gap in gaps) for count in ("stopped", "lost")] == [1, 1]
    assert len([entry for entry in entries(directory) if entry.get("decision")]) == 2
    verify(directory, "--strict")


def test_with_a_read_only_home_the_key_lives_in_memory_and_a_warning_names_it(directory, tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CONFIG_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    done = run([*with_own_disk(tmp_path / "home", "ro"), *WRITER, directory, "w", 2, "{}"])
    (key,) = re.findall(r"--key (\S+)", done.stderr)
    assert not holds(directory, "PRIVATE")
    assert verify(directory, status=1)[0][0]["cause"] == "signer_not_trusted"
    verify(directory, "--strict", "--key", key)


SLOW = """
import asyncio, os, sys
from agent_decision_ledger import Ledger

async def main():
    ledger, order = Ledger(sys.argv[1]), []
    async def record(number):
        await ledger.arecord({"decision": "tool_call", "tool": "pay"})
        order.append(number)
    print(os.getpid())
    await asyncio.gather(*map(record, range(50)))
    assert order == list(range(50)) and ledger.health()["synced"] == 50
    sys.stdout.flush()
    os._exit(0)

asyncio.run(main())
"""


def test_on_a_slow_disk_the_event_loop_never_syncs_and_tasks_share_one_sync(directory, tmp_path):
    log = tmp_path / "trace"
    slow = strace(log, "-y", "--trace=fdatasync,fsync", "--inject=fdatasync,fsync:delay_enter=50ms")
    loop_thread = python(SLOW, directory, before=slow).stdout.strip()
    syncs = re.findall(r"^(\d+) +f\w*sync\(\d+<(.*?)>", log.read_text(), re.MULTILINE)
    assert loop_thread not in {thread for thread, _ in syncs}
    assert 1 <= len([path for _, path in syncs if path.endswith(".jsonl")]) <= 5


CROWD = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
from agent_decision_ledger import Ledger, LedgerError

def record(number):
    try:
        receipt = ledger.record({"decision": "tool_call", "tool": "pay", "call_id": number})
        os.write(1, f"acted {receipt.attempt_id}\\n".encode())
    except LedgerError:
        os.write(1, f"stopped {number}\\n".encode())

ledger = Ledger(sys.argv[1])
with ThreadPoolExecutor(32) as pool:
    list(pool.map(record, range(3200)))
"""


def test_threads_that_share_a_sync_all_learn_that_it_failed(directory, tmp_path):
    """Each thread's third sync fails. There are at least a hundred syncs, so some thread gets that far."""
    command("keygen")
    failing = strace(tmp_path / "trace", "--trace=fdatasync", "--inject=fdatasync:error=EIO:delay_enter=50ms:when=3")
    done = run([*failing, sys.executable, "-c", CROWD, directory])
    acted, stopped = said(done, "acted"), said(done, "stopped")
    assert len(stopped) > 1 and len(acted) + len(stopped) == 3200
    assert acted <= {entry.get("attempt_id") for entry in entries(directory) if entry.get("decision")}
    verify(directory)


STUCK = """
import asyncio, os, sys
from agent_decision_ledger import Ledger, LedgerError

async def main():
    ledger = Ledger(sys.argv[1], timeout=0.05)
    ledger.outcome(ledger.record({"decision": "tool_call", "tool": "pay"}))
    try:
        await ledger.arecord({"decision": "tool_call", "tool": "pay"})
    except LedgerError as error:
        print(error)

asyncio.run(main())
"""


def test_a_disk_that_does_not_answer_stops_the_call_while_the_loop_runs_on(directory, tmp_path):
    command("keygen")
    slow = strace(tmp_path / "trace", "--trace=fdatasync", "--inject=fdatasync:delay_enter=1s")
    assert "timed out" in python(STUCK, directory, before=slow).stdout
    assert [entry["status"] for entry in entries(directory) if "status" in entry] == ["returned", "not_started"]
    verify(directory)
