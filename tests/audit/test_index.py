"""Every answer from a directory rests on all of it being verified. The index only makes that quick."""

import concurrent.futures
import itertools
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from agent_decision_ledger import Ledger, Reader
from support.answers import findings, labelled, objects, steps
from support.corpus import HISTORIES, RETRIES, write
from support.doors import pages
from support.histories import Call
from support.ledgers import command, holds


def cache():
    return Path(os.environ["XDG_CACHE_HOME"])


def indexes():
    return [path for path in cache().rglob("*") if path.is_file() and path.name != "seed"]


def settle():
    """A file that has only just changed is not indexed."""
    time.sleep(0.06)


def split_segments(directory, lines_in_each):
    for stream in directory.glob("2*"):
        lines = b"".join(path.read_bytes() for path in sorted(stream.glob("*.jsonl"))).splitlines(keepends=True)
        for number, start in enumerate(range(0, len(lines), lines_in_each), 1):
            (stream / f"{number:06}.jsonl").write_bytes(b"".join(lines[start : start + lines_in_each]))
    settle()


@pytest.fixture
def incident(directory):
    for worker in range(2):
        with Ledger(directory, durability="write") as ledger:
            for number in range(4):
                call = Call(ledger, session_id=f"s{number}", user_id="ann")
                call.refuse() if worker else call.ask().answer().run()
    split_segments(directory, 6)
    return directory


def without_cache(monkeypatch, tmp_path):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a file"))


@pytest.mark.parametrize("lines_in_each", [3, 7, 10_000])
@pytest.mark.parametrize("workers", [[0], [2, 1, 0, 1, 0]])
def test_the_index_changes_no_answer(directory, monkeypatch, tmp_path, workers, lines_in_each):
    turns = itertools.cycle(workers)
    write(HISTORIES | RETRIES, directory, lambda ledgers: ledgers[next(turns)], user_id="ann")
    with Ledger(directory) as ledger:
        Call(ledger, session_id="to erase", user_id="bob").ask().answer().run()
    command("erase", "--user", "bob", "--yes", "--ledger", directory)
    split_segments(directory, lines_in_each)
    period = {"since": "2026-01-01 02:00", "until": "2026-01-01 04:00"}

    def report(*words):
        return re.sub("<dt>Made</dt><dd>[^,]*", "", command("report", *words, "--ledger", directory).stdout)

    def lists():
        with pages(directory) as page:
            filters = [{"tool": "pay"}, {"decision": "tool_refused", "since": period["since"]}, period]
            return [page("/", **one) for one in [*filters, {"tool": "pay", "decision": "tool_call", "findings": 1}]]

    def answers():
        return (
            lists(),
            report("--since", "2026-01-01 02:01", "--until", "2026-01-01 04:01"),
            report("--session", "twice"),
            Reader(directory).entries(user="ann", tool="pay", decision="tool_refused"),
            findings(directory),
            findings(directory, **period),
            command("check", "--since", period["since"], "--ledger", directory, status=1).stdout,
            command("show", "-n", 1000, "--ledger", directory).stdout,
            command("show", "-n", 1000, "--since", period["since"], "--ledger", directory).stdout,
            command("show", "-n", 1000, "--user", "ann", "--until", period["until"], "--ledger", directory).stdout,
            Reader(directory).entries(session="twice", since="2026-01-01"),
            Reader(directory).entries(**period),
            [steps(directory, name) for name in list(HISTORIES)[::4]],
        )

    cold, warm = answers(), answers()
    assert indexes()
    without_cache(monkeypatch, tmp_path)
    assert cold == warm == answers()


def test_a_warm_read_opens_only_the_segments_that_it_needs(incident, tmp_path):
    command("show", "s0", "--ledger", incident)
    trace = tmp_path / "trace"
    words = ["strace", "-f", "-e", "trace=openat", "-o", trace, "decision-ledger", "show", "s0", "--ledger", incident]
    assert "verified" in subprocess.run(words, capture_output=True, text=True, check=True).stdout
    opened = {line.split('"')[1] for line in trace.read_text().splitlines() if '.jsonl"' in line}
    assert len(opened) == 2 < len(list(incident.glob("*/*.jsonl")))


def tamper(directory, chance):
    """Returns what puts it back."""
    path = chance.choice(sorted(path for path in directory.glob("*/*") if path.is_file()))
    before, times = path.read_bytes(), path.stat()
    lines, at = before.splitlines(keepends=True), chance.randrange(len(before))
    del lines[chance.randrange(len(lines))]
    changed = chance.choice(
        [before[:at] + bytes([before[at] ^ 1 << chance.randrange(8)]) + before[at + 1 :]] * 4
        + [before.replace(b'"s0"', b'"s9"'), before[:at], b"".join(lines), None]
    )
    if changed is None:
        path.unlink()
    else:
        path.write_bytes(changed)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    return lambda: path.write_bytes(before)


@pytest.mark.parametrize("is_warm", [True, False])
def test_after_any_change_an_answer_is_unchanged_or_not_called_verified(incident, is_warm):
    chance, honest = random.Random(14), labelled(incident, "s0")
    assert honest[0] == "verified"
    for _ in range(60):
        if is_warm:
            settle()
            assert labelled(incident, "s0") == honest
        else:
            shutil.rmtree(cache())
        undo = tamper(incident, chance)
        if chance.random() < 0.5:
            settle()
        answer = labelled(incident, "s0")
        assert answer == honest or answer[0] != "verified"
        undo()


@pytest.mark.parametrize(
    "words", [["show"], ["show", "s3"], ["show", "s0"], ["find"], ["check"], ["report"], ["export"]]
)
def test_every_command_fails_on_an_altered_ledger(incident, words):
    command(*words, "--ledger", incident)
    for segment in incident.glob("*/*.jsonl"):
        segment.write_bytes(segment.read_bytes().replace(b'"s0"', b'"s9"'))
    assert "VERIFICATION FAILED" in command(*words, "--ledger", incident, status=1).stderr


def test_the_altered_entry_is_marked(incident):
    segment = min(incident.glob("*/*.jsonl"))
    segment.write_bytes(segment.read_bytes().replace(b'"amount":5', b'"amount":6', 1))
    with pytest.warns(RuntimeWarning, match="verification failed"):
        timeline = Reader(incident).timeline("s0")
    assert [event.entry["args"] for step in timeline.steps for event in step.events if event.altered] == [{"amount": 6}]
    for words in (["show", "s0"], ["find"]):
        assert command(*words, "--ledger", incident, status=1).stdout.count("[ALTERED]") == 1
    assert "verification_failed" in [finding["finding"] for finding in objects(incident, "check")]


def test_a_damaged_index_costs_only_time(incident):
    chance, honest = random.Random(1), (labelled(incident, "s1"), findings(incident), objects(incident, "show"))
    for round in range(12):
        for path in indexes():
            damaged = bytearray(path.read_bytes())
            for at in chance.sample(
                [at for at, byte in enumerate(damaged) if byte] or [0], 1 + round * 2 * bool(damaged)
            ):
                damaged[at : at + 1] = bytes([chance.randrange(256)])
            path.write_bytes(damaged[: len(damaged) // 2] if round == 5 else damaged)
        assert (labelled(incident, "s1"), findings(incident), objects(incident, "show")) == honest


def test_several_readers_share_an_index(incident):
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        shown = list(pool.map(lambda _: command("show", "s2", "--ledger", incident).stdout, range(6)))
    assert len(set(shown)) == 1 and "verified" in shown[0]


def test_the_cache_never_has_a_name_and_loses_the_hashes_of_whoever_is_erased(directory):
    with Ledger(directory) as ledger:
        Call(ledger, session_id="carol@example.com", user_id="carol-the-user").ask().answer().run(None)
    settle()
    command("check", "--ledger", directory, status=1)
    assert indexes() and not holds(cache(), "carol")
    assert all(path.stat().st_mode & 0o077 == 0 for path in cache().rglob("*"))
    command("erase", "--user", "carol-the-user", "--yes", "--ledger", directory)
    assert not indexes()


def test_a_writer_that_runs_is_read_up_to_now(directory):
    with Ledger(directory) as ledger:
        for count in range(1, 4):
            Call(ledger, session_id="s").run()
            settle()
            assert len(Reader(directory).timeline("s").steps) == count
            ledger.flush()
            assert Reader(directory).timeline("s").integrity.state == "verified"


def write_megabytes(ledger, count):
    for number in range(count * 40):
        call = Call(ledger, session_id=f"s{number % 50}")
        call.ask().answer().run() if number % 3 else call.run()
        ledger.record({"decision": "tool_refused", "tool": "pay", "args": {f"k{n}": "words " * 100 for n in range(40)}})
    ledger.flush()


def edit_in_place(directory, old, new):
    (segment,) = directory.glob("2*/*.jsonl")
    with segment.open("r+b") as file:
        file.seek(file.read().index(old))
        file.write(new)


def test_a_long_file_that_grows_gives_the_same_answers_and_hides_no_edit(directory, monkeypatch, tmp_path):
    def answers():
        return findings(directory), objects(directory, "show", "-n", 99), labelled(directory, "s7")

    with Ledger(directory, durability="write") as ledger:
        open_call = Call(ledger, session_id="s7").ask().answer()
        for megabytes in (5, 0, 2):
            write_megabytes(ledger, megabytes)
            Call(ledger, session_id="s7").run()
            ledger.flush()
            indexed = answers()
            with monkeypatch.context() as patch:
                without_cache(patch, tmp_path)
                assert answers() == indexed and indexed[2][0] == "verified"
            open_call.run()
        assert next(directory.glob("2*/*.jsonl")).stat().st_size > 6 << 20
        edit_in_place(directory, b"words", b"sword")
        Call(ledger, session_id="s7").run()
        assert labelled(directory, "s7")[0] != "verified"


@pytest.mark.parametrize("has_cache", [True, False])
@pytest.mark.parametrize("is_edited", [True, False])
def test_an_edit_during_a_read_is_told_from_an_append(directory, monkeypatch, tmp_path, is_edited, has_cache):
    if not has_cache:
        without_cache(monkeypatch, tmp_path)
    with Ledger(directory, durability="write") as ledger:
        write_megabytes(ledger, 1)
        words = ["decision-ledger", "find", "--json", "--ledger", directory]
        # It has verified the ledger once it prints, and cannot end until its output is read.
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as reading:
            reading.stdout.readline()
            if is_edited:
                edit_in_place(directory, b"words", b"sword")
            Call(ledger).run()
            warnings = reading.communicate()[1]
    assert ("not verified: a file was changed while it was read" in warnings) == is_edited


def test_following_verifies_what_arrives(directory):
    with Ledger(directory) as ledger:
        Call(ledger, session_id="s").refuse()
        words = ["decision-ledger", "find", "--follow", "--limit", "2", "--ledger", directory]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as following:
            following.stdout.readline()
            edit_in_place(directory, b'"amount":5', b'"amount":6')
            Call(ledger, session_id="s").refuse()
            warnings = following.communicate(timeout=60)[1]
    assert (following.returncode, warnings.count("VERIFICATION FAILED")) == (1, 1)
