"""A ledger is read where it lives, and gives the same answers there."""

import datetime
import itertools
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
import uuid

import pytest
from agent_decision_ledger import Ledger, Reader
from support.answers import findings, labelled, objects, steps
from support.corpus import HISTORIES, RETRIES, write
from support.doors import answers, pages
from support.histories import Call, damage
from support.ledgers import command, entries, holds
from support.sinks.gate import eventually
from support.sinks.postgres import PASSWORD

TABLES = ["postgres", "bigquery"]


def routine(ledger, count, **shared):
    for number in range(count):
        Call(ledger, session_id=f"plain-{number // 5}", **shared).run()


def shipped(directory, url):
    command("ship", "--to", url, "--ledger", directory)
    return url


@pytest.mark.parametrize("kind", ["postgres", "bigquery", "file", "bundle"])
def test_the_corpus_gives_the_same_answers_from_every_source(start, directory, tmp_path, kind):
    turns = itertools.cycle([2, 1, 0, 1, 0])
    write(HISTORIES, directory, lambda ledgers: ledgers[next(turns)], user_id="ann")
    write(RETRIES, directory, user_id="bob", app="shop")
    write({"chosen ids": HISTORIES["twice"]}, directory, user_id="cy", invocation_id="turn-1")
    write({"to erase": HISTORIES["again, with more"]}, directory, user_id="dee")
    command("erase", "--user", "dee", "--yes", "--ledger", directory)
    if kind == "bundle":
        command("export", "-o", source := tmp_path / "all.bundle", "--ledger", directory)
    else:
        source = shipped(directory, start(kind).url)

    questions = [
        ["check"],
        ["check", "--since", "2026-01-01 02:01", "--until", "2026-01-01 04:01"],
        ["show", "-n", 1000],
        ["show", "-n", 3, "--user", "ann"],
        ["find", "--value", "9000", "--decision", "tool_call"],
        ["find", "--user", "bob", "--count-by", "decision,day"],
        ["find", "--count-by", "kind,hour,status"],
        ["report", "--session", "twice"],
        ["report", "--until", "2026-01-01 01:01"],
        ["report", "--user", "bob", "--table", "tools"],
    ]
    for words in questions:
        assert objects(source, *words) == objects(directory, *words), words
    notes = [command("show", "-n", 1, "--ledger", one).stdout.splitlines()[1:-1] for one in (source, directory)]
    assert notes[0] == notes[1] and "to no session that is left; `check` has" in notes[0][-1]
    invocation = next(entry["invocation_id"] for entry in entries(directory) if entry.get("session_id") == "twice")
    names = [*HISTORIES, *RETRIES, "chosen ids", "chosen i", invocation]
    for name in names[:: -8 if kind == "bigquery" else 1]:
        assert steps(source, name) == steps(directory, name)
    assert labelled(source, "twice")[0] == ("verified" if kind == "file" else "authentic")
    assert command("verify", "--ledger", source).stdout.startswith("verified")


def test_every_door_of_a_table_agrees(start, directory):
    histories = dict(itertools.islice(HISTORIES.items(), 0, None, 4))
    write(histories, directory)
    url = shipped(directory, start("postgres").url)
    assert answers(url, shown=2) == {(name, None): answer for name, (_, answer) in histories.items()}


def test_the_viewer_counts_all_findings_of_a_table_only_while_it_is_small(start, directory):
    service = start("postgres")
    with Ledger([service.url, directory]) as ledger:
        Call(ledger).ask().answer("rejected").run()
        Call(ledger, session_id="other").refuse()

    def figures(source):
        with pages(source) as page:
            return dict(map(reversed, re.findall(r"<b>([\d,]+)</b><span>(\w+)", page("/"))))

    small = {"sessions": "2", "call": "1", "refusal": "1", "approval": "1", "finding": "1"}
    assert figures(service.url) == figures(directory) == small
    columns = "stream, seq, timestamp, decision"
    rows = "SELECT 'old', n, '2020-01-01', 'tool_refused' FROM generate_series(0, 50000) n"
    service.execute(f"INSERT INTO decision_ledger ({columns}) {rows}")
    assert figures(service.url) == {"sessions": "2", "call": "1", "refusals": "50,002", "approval": "1"}


@pytest.fixture
def long_stream(directory):
    """Its one session of interest lies in several blocks of 256 entries."""
    with Ledger(directory, durability="write") as ledger:
        for count in (150, 300, 200):
            routine(ledger, count)
            Call(ledger, session_id="wanted").ask().answer().run()
        routine(ledger, 270)
    return directory


@pytest.mark.parametrize("service", [*TABLES, "logging"], indirect=True)
def test_a_session_is_proved_from_the_middle_of_a_long_stream(service, long_stream, tmp_path):
    url = shipped(long_stream, service.url)
    timeline = Reader(url).timeline("wanted")
    assert (timeline.integrity.state, timeline.steps) == ("authentic", Reader(long_stream).timeline("wanted").steps)
    assert objects(url, "find", "--session", "wanted", "--since", "1h") == objects(
        long_stream, "find", "--session", "wanted"
    )
    for source, name in [(url, "asked"), (long_stream, "direct")]:
        command("export", "--session", "wanted", "--ledger", source, "-o", tmp_path / f"{name}.bundle")
    assert (tmp_path / "asked.bundle").read_bytes() == (tmp_path / "direct.bundle").read_bytes()


def test_a_pruned_table_still_proves_what_is_left(start, directory):
    old = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    url = start("postgres").url
    with Ledger([url, directory], durability="write") as ledger:
        for _ in range(300):
            ledger.record({"decision": "tool_refused", "tool": "pay", "timestamp": old})
        routine(ledger, 200)
    command("prune", "--before", "2026-06-01", "--yes", "--ledger", url)
    assert [labelled(url, name)[0] for name in ("plain-0", "plain-39")] == ["authentic"] * 2
    assert Reader(url).verify().passed


def test_a_table_sends_only_what_the_answer_needs(start, long_stream):
    service = start("postgres")
    shipped(long_stream, service.url)
    size = sum(path.stat().st_size for path in long_stream.glob("*/*.jsonl"))
    for words in (["show", "wanted"], ["show", "-n", 2], ["check", "--since", "1h"], ["find", "--count-by", "tool"]):
        before = service.gate.replied_bytes
        command(*words, "--ledger", service.url)
        assert service.gate.replied_bytes - before < size / 8, words


def test_after_any_change_of_a_row_no_answer_is_both_changed_and_sure(start, long_stream):
    service = start("postgres")
    url, chance = shipped(long_stream, service.url), random.Random(14)
    honest = {json.dumps(event.entry) for step in labelled(url, "wanted")[1] for event in step.events}
    own = [row["seq"] for row in service.rows("SELECT seq FROM decision_ledger WHERE session_id = 'wanted'")]
    changes = [
        "DELETE FROM decision_ledger",
        "UPDATE decision_ledger SET session_id = 'other'",
        "UPDATE decision_ledger SET line = replace(line, 'pay', 'pax')",
        "UPDATE decision_ledger SET line = overlay(line placing '~' from {at} for 1)",
    ]
    service.execute("CREATE TABLE saved AS SELECT * FROM decision_ledger")
    for round in range(24):
        seq = chance.choice([*own, 256, 512, 1024] if round % 3 else range(1800))
        service.execute(f"{changes[round % 4].format(at=chance.randrange(1, 450))} WHERE seq = {seq}")
        state, shown = labelled(url, "wanted")
        assert state != "verified"
        if state == "authentic":
            assert {json.dumps(event.entry) for step in shown for event in step.events} <= honest
        assert not Reader(url).verify().passed
        service.execute(f"DELETE FROM decision_ledger WHERE seq = {seq}")
        service.execute(f"INSERT INTO decision_ledger SELECT * FROM saved WHERE seq = {seq}")


def test_an_auditor_needs_only_select_and_the_public_key(start, directory, tmp_path, monkeypatch):
    service = start("postgres")
    with Ledger([service.url, directory]) as ledger:
        Call(ledger, session_id="s").ask().answer().run()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "auditor"))
    key = command("verify", "--ledger", directory, status=1).stdout.split("--key ")[-1].strip()
    role = f"auditor_{service.database}"
    service.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON decision_ledger TO {role}")
    url = service.url_for(role)
    refused = command("show", "s", "--ledger", url, status=2).stderr
    assert "needs SELECT on the table and on that of its checkpoints" in refused and PASSWORD not in refused
    service.execute(f"GRANT SELECT ON decision_ledger_checkpoints TO {role}")
    assert "signer not trusted" in command("show", "s", "--ledger", url).stdout
    for words in (["show"], ["show", "s"], ["find"], ["check"], ["report"], ["export"], ["verify"]):
        assert "warning" not in command(*words, "--key", key, "--ledger", url).stderr
    assert Reader(url, keys=key).timeline("s").integrity.state == "authentic"


def test_bigquery_reads_lines_only_of_the_days_that_it_needs_and_its_bill_is_told(start, directory):
    service, queries = start("bigquery"), []
    with Ledger(directory) as ledger:
        for day in (1, 11, 21):
            when = datetime.datetime(2026, 3, day, 12, tzinfo=datetime.UTC)
            for number in range(512):
                session = f"s{day}" if number == 300 else f"other{day}"
                refusal = {"decision": "tool_refused", "tool": "pay", "user_id": f"u{day}-{number}"}
                ledger.record(refusal | {"session_id": session, "timestamp": when})
    command("erase", "--user", "u1-0", "--yes", "--ledger", directory)
    shipped(directory, service.url)

    def bill(method, path, body, send):
        values = [parameter["parameterValue"]["value"] for parameter in body.get("queryParameters", [])]
        queries.append((body["query"], [value[:10] for value in values if re.match(r"\d{4}-.*Z", value)]))
        status, reply = send(body)
        return status, reply | {"totalBytesBilled": "1000"}

    march_11 = ["--since", "2026-03-11", "--until", "2026-03-11"]
    for words in (["show", "s11"], ["find", "--session", "s11"], ["check", *march_11], ["show", "-n", 1]):
        queries.clear()
        with service.through(bill) as url:
            done = command(*words, "--ledger", url)
        assert f"BigQuery billed {len(queries) * 1000:,} bytes" in done.stderr
        days_of_lines = [days for query, days in queries if re.search(r"\bline\b", query)]
        assert days_of_lines and all(days_of_lines), words
        if words[1] == "s11":
            assert ["2026-03-11", "2026-03-12"] in days_of_lines
            assert not any("2026-03-01" in days for days in days_of_lines)


@pytest.mark.parametrize(("hours", "finding"), [(3, "in_progress"), (25, "outcome_unknown")])
def test_a_call_in_a_copy_may_be_running_for_a_day(start, tmp_path, hours, finding):
    url, began = start("postgres").url, datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=hours)
    with Ledger(url) as ledger:
        ledger.record({"decision": "tool_call", "tool": "train", "timestamp": began})
        ledger.flush()
        command("pull", url, "--into", tmp_path / "copy")
    for source in (url, tmp_path / "copy"):
        assert [found[0] for found in findings(source)] == [finding]
        assert [found.finding for found in Reader(source).findings(grace=datetime.timedelta())] == ["outcome_unknown"]


def test_a_copy_is_judged_as_of_when_it_was_made_which_cannot_be_set_back(start, tmp_path):
    url, copy = start("postgres").url, tmp_path / "copy"
    with Ledger(url) as ledger:
        now = datetime.datetime.now(datetime.UTC)
        ledger.record({"decision": "tool_call", "tool": "old", "timestamp": now - datetime.timedelta(days=6)})
        ledger.record({"decision": "tool_call", "tool": "young", "timestamp": now})
    command("pull", url, "--into", copy)
    age_when_copied = datetime.datetime.now(datetime.UTC) - now
    time.sleep(0.2)
    assert {found.finding for found in Reader(copy).findings(grace=age_when_copied)} >= {"in_progress"}
    for mark in copy.glob("*/pulled"):
        os.utime(mark, (0, 0))
    assert [found[0] for found in findings(copy)] == ["in_progress", "outcome_unknown"]
    assert "a copy as of" in command("check", "--ledger", copy, status=1).stdout


def test_a_directory_that_was_copied_while_a_call_ran_raises_no_alarm(directory, tmp_path):
    with Ledger(directory) as ledger:
        ledger.record({"decision": "tool_call", "tool": "train"})
        ledger.flush()
        # A copy is told by being younger than its stream.
        time.sleep(3.1)
        shutil.copytree(directory, tmp_path / "copy")
    assert [found[0] for found in findings(tmp_path / "copy")] == ["in_progress"]
    assert [found[0] for found in findings(directory)] == ["outcome_unknown"]
    time.sleep(1)
    later = Reader(tmp_path / "copy").findings(grace=datetime.timedelta(seconds=4))
    assert [found.finding for found in later] == ["outcome_unknown"]


def test_an_entry_that_a_log_gets_late_comes_with_the_next_pull(start, tmp_path):
    service = start("logging")
    with Ledger(service.url) as ledger:
        routine(ledger, 3)
    late = next(record for record in service.records if record["jsonPayload"].get("seq") == 2)
    service.records.remove(late)
    command("pull", service.url, "--into", tmp_path / "copy")
    service.records.append(late)
    command("pull", service.url, "--into", tmp_path / "copy")
    assert Reader(tmp_path / "copy").verify().passed


def test_a_partial_pull_says_so_until_the_rest_is_pulled(start, tmp_path):
    url, copy = start("postgres").url, tmp_path / "copy"
    for session in ("carol@example.com", "other"):
        with Ledger(url) as ledger:
            Call(ledger, session_id=session).run()
    command("pull", url, "--session", "carol@example.com", "--into", copy)
    for words in (
        ["show"],
        ["show", "carol"],
        ["find", "--session", "other"],
        ["check"],
        ["report"],
        ["export"],
        ["verify"],
    ):
        warned = command(*words, "--ledger", copy).stderr
        assert "partial" in warned and "entries of session carol@example.com" in warned
    with pytest.warns(RuntimeWarning, match="partial"):
        Reader(copy).findings()
    with pytest.warns(RuntimeWarning, match="partial"):
        assert Reader(copy).timeline("carol").integrity.state == "authentic"
    assert "carol" in objects(copy, "verify")[-1]["partial"]
    assert "partial" in command("ship", "--to", tmp_path / "on.jsonl", "--ledger", copy).stderr
    command("ship", "--forget", tmp_path / "on.jsonl", "--ledger", copy)
    command("erase", "--session", "carol@example.com", "--yes", "--ledger", copy)
    assert not holds(copy, "carol")
    command("pull", url, "--into", copy)
    assert Reader(copy).timeline("other").integrity.state == "verified"
    command("pull", url, "--session", "other", "--into", copy)
    assert "and the others as an earlier pull left them" in command("check", "--ledger", copy).stderr


def test_a_pull_that_did_not_end_leaves_a_partial_copy(start, directory, tmp_path):
    url, copy = start("postgres").url, tmp_path / "copy"
    for session in ("one", "other"):
        with Ledger([url, directory]) as ledger:
            Call(ledger, session_id=session).run()
    copy.mkdir()
    (obstacle := copy / max(directory.glob("2*")).name).symlink_to("nowhere")
    command("pull", url, "--into", copy, status=2)
    assert "the streams that an unfinished pull has reached" in command("check", "--ledger", copy).stderr
    obstacle.unlink()
    command("pull", url, "--into", copy)
    assert command("check", "--ledger", copy).stderr == ""


def old_and_new(url):
    """One stream that a prune deletes, and one of which it blanks a part."""
    for ages in ([40], [40, 0]):
        with Ledger(url) as ledger:
            for days in ages:
                when = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days)
                Call(ledger, user_id=f"aged-{days}", timestamp=when).refuse()


def users(source):
    return [entry["user_id"] for entry in objects(source, "find", "--decision", "tool_refused") if "user_id" in entry]


def test_a_copy_keeps_what_its_table_prunes_and_loses_what_that_erases(start, tmp_path):
    url, archive = start("postgres").url, tmp_path / "archive"
    old_and_new(url)
    command("pull", url, "--into", archive)
    command("prune", "--before", "30d", "--yes", "--ledger", url)
    for copy, kept in [(archive, ["aged-40", "aged-40"]), (tmp_path / "later", [])] * 2:
        command("pull", url, "--into", copy)
        assert sorted(users(copy)) == ["aged-0", *kept]
        command("verify", "--strict", "--ledger", copy)
    command("erase", "--user", "aged-0", "--yes", "--ledger", url)
    command("pull", url, "--into", archive)
    assert not holds(archive, "aged-0")
    command("prune", "--before", "30d", "--yes", "--ledger", archive)
    assert not holds(archive, "aged-40")


def test_what_was_pruned_in_a_copy_does_not_come_back(start, tmp_path):
    url, copy = start("postgres").url, tmp_path / "copy"
    old_and_new(url)
    command("pull", url, "--into", copy)
    command("prune", "--before", "30d", "--yes", "--ledger", copy)
    command("pull", url, "--into", copy)
    assert users(copy) == ["aged-0"] and not holds(copy, "aged-40")
    command("verify", "--strict", "--ledger", copy)


def test_a_pull_tells_a_sink_that_lost_a_stream_from_one_that_lags(start, directory, tmp_path):
    ahead, behind, copy = start("postgres"), start("postgres"), tmp_path / "copy"
    with Ledger(directory) as ledger:
        Call(ledger).refuse()
        ledger.flush()
        shipped(directory, behind.url)
        Call(ledger).refuse()
    old_and_new(directory)
    for url in (shipped(directory, ahead.url), behind.url, ahead.url, behind.url):
        command("pull", url, "--into", copy)
    assert Reader(copy).verify().entries == 5
    stream = min(directory.glob("2*")).name
    ahead.execute(";".join(f"DELETE FROM {ahead.table(end)} WHERE stream = '{stream}'" for end in ("", "_checkpoints")))
    assert f"{stream}: the sink no longer has any of it" in command("pull", ahead.url, "--into", copy, status=1).stdout


def test_a_first_pull_that_fails_leaves_no_directory_that_passes_for_whole(start, tmp_path):
    service = start("logging")
    service.flags.add("denied")
    command("pull", service.url, "--into", tmp_path / "copy", status=2)
    assert "unfinished pull" in command("check", "--ledger", tmp_path / "copy").stderr


def test_a_log_whose_first_entries_have_expired_is_not_called_altered(start):
    service = start("logging")
    with Ledger(service.url) as ledger:
        routine(ledger, 10)
    service.records[:] = [record for record in service.records if record["jsonPayload"].get("seq") != 0]
    assert "not verified, partial: the log lacks" in command("show", "plain-1", "--ledger", service.url).stdout


def test_pulling_over_an_edited_copy_tells_of_it(start, tmp_path):
    url, copy = start("postgres").url, tmp_path / "copy"
    with Ledger(url) as ledger:
        Call(ledger).run()
    command("pull", url, "--into", copy)
    damage(copy, '"amount":5', lambda line: line.replace(b'"amount":5', b'"amount":6'))
    assert "entry 0: it has several versions" in command("pull", url, "--into", copy, status=1).stdout


@pytest.mark.parametrize("service", TABLES, indirect=True)
def test_an_answer_that_sums_up_notices_deleted_rows(service):
    for session in ("kept", "hidden"):
        with Ledger(service.url) as ledger:
            Call(ledger, session_id=session).ask().answer("rejected" if session == "hidden" else "approved").run()
    for rows in ("decision = 'tool_call'", "TRUE"):
        service.execute(f"DELETE FROM {service.table()} WHERE session_id = 'hidden' AND {rows}")
        for words in (["check"], ["check", "--since", "1h"], ["show"], ["report", "--since", "1h"]):
            assert "VERIFICATION FAILED" in command(*words, "--ledger", service.url, status=1).stderr


def test_whatever_calls_a_table_verified_holds_its_columns_against_its_lines(start):
    service = start("postgres")
    with Ledger(service.url) as ledger:
        Call(ledger).ask().answer("rejected")
    service.execute("UPDATE decision_ledger SET resolution = 'approved' WHERE resolution = 'rejected'")
    for words in (["show", "s1", "--verify"], ["report"], ["find"]):
        assert "`resolution` does not match" in command(*words, "--ledger", service.url, status=1).stderr


def write_tangle(directory, chance, sessions):
    """Entries of three days, whose few ids are shared in any way: made by a machine, chosen, or left out."""
    with Ledger(directory, durability="write") as one, Ledger(directory, durability="write") as other:
        for number in range(sessions):
            kinds = chance.choices([lambda name: str(uuid.UUID(int=chance.getrandbits(128))), str], k=2)
            invocations = [kinds[0](f"turn {turn}") for turn in range(2)]
            confirmations = [kinds[1]("approval"), None]
            users = chance.choice([["ann"], ["bob"], ["ann", "bob"]])
            apps = chance.choice([["shop"], ["bank"], ["shop", None]])
            for hour in sorted(chance.sample(range(72), chance.randint(2, 6))):
                call = Call(
                    chance.choice([one, other]),
                    session_id=f"s{number}",
                    user_id=chance.choice(users),
                    app=chance.choice(apps),
                    invocation_id=chance.choice(invocations),
                    confirmation_id=chance.choice(confirmations),
                    step=chance.choice([1, 1, 1, 2]),
                    timestamp=f"2026-01-0{1 + hour // 24}T{hour % 24:02}:{number // 60:02}:{number % 60:02}Z",
                )
                act = chance.choice(["ask", "answer", "answer", "reject", "refuse", "run", "run", "run", "run"])
                if act == "run":
                    entered = call.record("tool_call", args=call.args)
                    ended = {"kind": "outcome", "status": "returned", "attempt_id": entered.attempt_id}
                    call.ledger.record(call.shared | ended | {"app": None, "confirmation_id": None})
                else:
                    call.answer("rejected") if act == "reject" else getattr(call, act)()


@pytest.mark.parametrize("is_partly_erased", [False, True])
def test_a_table_agrees_with_its_directory_on_any_tangle_of_ids(start, directory, is_partly_erased):
    write_tangle(directory, random.Random(int(os.environ.get("SEED", "14"))), 300)
    if is_partly_erased:
        command("erase", "--user", "bob", "--yes", "--ledger", directory)
    url = shipped(directory, start("postgres").url)
    periods = [["--since", f"2026-01-0{day}", "--until", f"2026-01-0{day}"] for day in (1, 2, 3)]
    for words in [[question, *period] for question in ("check", "report") for period in periods]:
        assert objects(url, *words) == objects(directory, *words), words
    for filters in ([], ["--user", "ann"], ["--app", "bank"], *periods):
        lists = [command("show", "-n", 9, *filters, "--ledger", one).stdout for one in (url, directory)]
        assert lists[0].splitlines()[:-1] == lists[1].splitlines()[:-1], filters


@pytest.mark.parametrize("service", [*TABLES, "logging"], indirect=True)
def test_pulling_again_fetches_only_what_is_new(service, tmp_path):
    def pull():
        return json.loads(command("pull", service.url, "--into", tmp_path / "copy", "--json").stdout)

    with Ledger(service.url) as ledger:
        routine(ledger, 5)
        ledger.flush()
        assert [pull()["fetched"], pull()["fetched"]] == [10, 0]
        routine(ledger, 1)
    with Ledger(service.url) as ledger:
        routine(ledger, 2)
    last = pull()
    assert (last["fetched"], last["entries"]) == (6, 16)
    assert Reader(tmp_path / "copy").verify().entries == 16


@pytest.mark.parametrize("words", [["erase", "--user", "ann"], ["report"]])
def test_ctrl_c_leaves_no_copy(start, tmp_path, words):
    service, scratch = start("postgres"), tmp_path / "scratch"
    with Ledger(service.url) as ledger:
        routine(ledger, 3, user_id="ann")
    scratch.mkdir()
    # The command gets as far as the checkpoints, and waits there.
    lock = "BEGIN; LOCK decision_ledger_checkpoints; SELECT pg_sleep(60)"
    psql = [service.server.bin / "psql", "-h", service.server.folder, "-p", str(service.server.port), "-Uadmin"]
    with subprocess.Popen([*psql, service.database, "-c", lock]) as locker:
        eventually(lambda: service.rows("SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock'"))
        program = [sys.executable, "-m", "agent_decision_ledger", *words, "--ledger", service.url]
        with subprocess.Popen(program, env={**os.environ, "TMPDIR": str(scratch)}) as running:
            eventually(lambda: service.rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
            assert bool(list(scratch.iterdir())) == (words[0] == "erase")
            running.send_signal(signal.SIGINT)
        locker.send_signal(signal.SIGINT)
    assert (running.returncode, list(scratch.iterdir())) == (-signal.SIGINT, [])
