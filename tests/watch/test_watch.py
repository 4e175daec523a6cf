"""`watch` tells each thing once, and nothing else."""

import itertools
import re
import shutil
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest
from agent_decision_ledger import Ledger, Reader
from support.corpus import HISTORIES, write
from support.doors import pages
from support.enforcing import approved, tries
from support.histories import Call, damage, write_hostile
from support.ledgers import command, entries, holds
from support.needs import need
from support.sinks.gate import eventually
from support.watching import Watcher

only_on_postgres = pytest.mark.parametrize("place", ["postgres"], indirect=True)
only_on_a_directory = pytest.mark.parametrize("place", ["directory"], indirect=True)


def misuse(ledger, **shared):
    return Call(ledger, **shared).ask().answer("rejected").run()


def routine(ledger, count):
    for number in range(count):
        Call(ledger).run(args={"number": number})
    ledger.flush()
    return Call(ledger).record("tool_refused").stream


def test_a_call_that_was_prevented_is_told_once_with_its_rule(place, hook):
    watcher = place.watcher.start()
    with place.ledger(enforce_approvals=True) as ledger:
        call = approved(ledger, user_id="ann")
        assert [tries(call), tries(call)] == [True, False]
    [alert] = watcher.wait_for(1)
    assert (alert["finding"], alert["fails"], alert["cause"]) == ("prevented", False, "approval_used_twice")
    assert watcher.catch_up() == {"prevented": 1}
    [line] = eventually(hook.lines)
    assert line.startswith("`prevented` at")
    assert "Rule: approval_used_twice. Tool: pay." in line


def test_it_tells_what_check_finds_in_the_corpus(place, directory, hook):
    watcher = place.watcher.start("--grace", "0s")
    turns = itertools.cycle([2, 1, 0, 1, 0])
    staged = directory.with_name("staged")
    write(HISTORIES, staged, lambda ledgers: ledgers[next(turns)], user_id="ann")
    if place.table:
        command("ship", "--ledger", staged, "--to", place.table.url)
    else:
        for stream in staged.glob("2*"):
            stream.rename(directory / stream.name)
    checked = Reader(place.table.url if place.table else directory).findings(grace=timedelta(0))
    found = [finding for finding in checked if finding.fails]
    watcher.wait_for(len(found))
    watcher.catch_up()
    assert sorted(alert["message"] for alert in watcher.alerts()) == sorted(finding.message for finding in found)
    eventually(lambda: sorted(hook.ids()) == sorted(alert["alert"] for alert in watcher.alerts()))


def test_a_notification_links_to_the_step_and_holds_no_name_and_no_argument(place, directory, hook, tmp_path):
    watcher = place.watcher.start("--public-url", "https://ops.test/ledger/", "--state", tmp_path / "state")
    with place.ledger() as ledger:
        call = Call(ledger, "refund", session_id="carol@home.test", user_id="carol", app="carols-app")
        call.ask(args={"to": "carol"}).answer(approver="carol-boss").run(args={"to": "carols-friend"})
        Call(ledger, "<!channel>").ask().answer("rejected").run()
        write_hostile(ledger)
    alerts = watcher.wait_for(3)
    eventually(lambda: len(hook.lines()) == 3)
    assert alerts[0]["session_id"] == "carol@home.test" and "carols-friend" in alerts[0]["message"]
    assert "carol" not in str(hook.texts) and not holds(tmp_path / "state", "carol")
    assert all(re.findall("[<>]", text) == ["<", ">"] and text.isprintable() for text in hook.texts)
    assert hook.texts[0].startswith("`changed_after_approval` at ") and "Tool: refund" in hook.texts[0]
    (at,) = re.findall(r"<https://ops.test/ledger/entry\?at=(\S+)\|", hook.texts[0])
    with pages(place.table.url if place.table else directory) as page:
        assert re.search(r'aria-current="step">.{0,99}<b>refund</b>', page("/entry", at=at))


def test_an_approval_that_arrives_just_after_its_run_raises_no_alarm(place):
    watcher = place.watcher.start()
    with place.ledger() as one, place.ledger() as other:
        watcher.catch_up()
        call = Call(one).ask().run(on=other, confirmation={"required": True, "resolution": "approved"})
        other.flush()
        time.sleep(0.4)
        call.answer()
        Call(one).run(status=None)
        assert watcher.catch_up() == {}


def test_an_abandoned_call_is_told_once_its_writer_is_taken_to_be_gone(place):
    watcher = place.watcher.start("--grace", "2s")
    with place.ledger() as ledger:
        Call(ledger).run(status=None)
    assert [alert["finding"] for alert in watcher.wait_for(1)] == ["outcome_unknown"]


@only_on_a_directory
def test_a_gap_is_told_and_its_link_leads_to_the_sessions_that_it_names(tmp_path, place):
    blocker = tmp_path / "blocked"
    with Ledger(blocker / "ledger", on_failure="continue") as ledger:
        blocker.write_text("")
        Call(ledger).refuse()
        blocker.unlink()
        Call(ledger).refuse()
    place.watcher.words = ["watch", "--json", "--ledger", blocker / "ledger"]
    (alert,) = place.watcher.start().wait_for(1)
    assert alert["finding"] == "gap" and alert["link"] == f"http://127.0.0.1:7400/entry?at={alert['entry']}"
    with pages(blocker / "ledger") as page:
        assert "1 entry was lost" in (shown := page("/entry", at=alert["entry"])) and "timeline?id=s1" in shown
        assert "1 finding is in no row" in page("/")


def test_each_thing_is_told_once_across_restarts_and_outages(place, hook):
    watcher, hook.status = place.watcher.start(), 503
    with place.ledger() as ledger:
        misuse(ledger, session_id="while the hook is down")
        eventually(lambda: hook.refused > 1)
        assert watcher.get("/healthz") == (503, "the hook does not take notifications\n")
        watcher.kill()
        misuse(ledger, session_id="while the watch is down")
        ledger.flush()
        hook.status = 200
        watcher.start().wait_for(2)
        if place.table:
            with place.table.outage():
                misuse(ledger, session_id="while the database is down")
                eventually(lambda: watcher.get("/healthz") == (503, "the ledger cannot be read\n"))
                eventually(lambda: len(hook.texts) == 2)
                watcher.stop()
                watcher.start()
                eventually(lambda: watcher.metric("read_failures_total"))
        else:
            misuse(ledger, session_id="later")
    watcher.wait_for(3)
    watcher.stop()
    assert watcher.start().catch_up() == {"ran_after_rejection": 3}
    assert hook.ids() == [alert["alert"] for alert in watcher.alerts()] and watcher.get("/healthz")[0] == 200
    assert "very-secret" not in watcher.errors.read_text() and "503" in watcher.errors.read_text()


@pytest.mark.parametrize("is_down", [False, True])
def test_a_rollback_a_deletion_and_an_edit_are_each_told_once(place, directory, tmp_path, is_down):
    with place.ledger() as rolled_back, place.ledger() as deleted, place.ledger() as edited:
        names = [routine(ledger, 300) for ledger in (rolled_back, deleted, edited)]
        rolled_back.flush()
        shutil.copytree(directory / names[0], tmp_path / "older")
        size = int((tmp_path / "older/checkpoint").read_text().split("\n")[1])
        routine(rolled_back, 10)
        Call(edited).run(args={"amount": 77})
        routine(edited, 300)
    watcher = place.watcher.start()
    assert watcher.catch_up() == {}
    if is_down:
        watcher.kill()
    if place.table:
        place.table.execute(f"""BEGIN;
            DELETE FROM decision_ledger WHERE stream = '{names[0]}' AND seq >= {size} OR stream = '{names[1]}';
            DELETE FROM decision_ledger_checkpoints WHERE stream = '{names[0]}' AND size > {size};
            DELETE FROM decision_ledger_checkpoints WHERE stream = '{names[1]}';
            UPDATE decision_ledger SET line = replace(line, '"amount":77', '"amount":78'); COMMIT""")
    else:
        shutil.rmtree(directory / names[1])
        shutil.copytree(tmp_path / "older", directory / names[0], dirs_exist_ok=True)
        damage(directory, '"amount":77', lambda line: line.replace(b":77", b":78"))
    if is_down:
        watcher.start()
    expected = {f"{names[0]}:{size}", f"{names[1]}:0", f"{names[2]}:601"}
    assert {alert["entry"] for alert in watcher.wait_for(3)} == expected
    watcher.stop()
    assert watcher.start("--verify-every", "1s").catch_up() == {"verification_failed": 3}
    assert watcher.metric("failing_streams") == 3
    if place.table:
        for table in ("decision_ledger", "decision_ledger_checkpoints"):
            place.table.execute(f"DELETE FROM {table} WHERE stream IN ('{names[0]}', '{names[2]}')")
    else:
        for name in names[::2]:
            shutil.rmtree(directory / name)
    assert {alert["entry"] for alert in watcher.wait_for(5)[3:]} == {f"{name}:0" for name in names[::2]}


@only_on_postgres
def test_a_hole_that_was_refilled_is_news_again(place, directory):
    with place.ledger() as ledger:
        routine(ledger, 3)
    watcher = place.watcher.start()
    watcher.catch_up()
    for count in (1, 2):
        place.table.execute("DELETE FROM decision_ledger WHERE seq = 2")
        watcher.wait_for(count)
        command("ship", "--ledger", directory, "--to", place.table.url)
        eventually(lambda: watcher.metric("failing_streams") == 0)
    assert watcher.kinds() == {"verification_failed": 2}


@only_on_a_directory
def test_neither_an_unread_output_nor_a_rejected_post_holds_up_the_others(place, directory, hook):
    with place.ledger() as ledger:
        misuse(ledger, tool="rejected")
        for _ in range(300):
            misuse(ledger)
    shutil.copytree(next(directory.glob("2*")), copy := directory.with_name("carol-smith"))
    hook.rejects = "Tool: rejected"
    words = [sys.executable, "-m", "agent_decision_ledger", "watch", "--json", "--ledger", directory]
    with subprocess.Popen([*words, "--notify", hook.url], stdout=subprocess.PIPE) as watcher:
        try:
            eventually(lambda: len(hook.lines()) == 300)
            for segment in copy.glob("*.jsonl"):
                segment.write_text("")
            copy.rename(directory / copy.name)
            eventually(lambda: "verification_failed" in hook.lines()[-1])
            assert "carol" not in hook.lines()[-1]
            watcher.terminate()
            assert watcher.wait(30) == 0
        finally:
            watcher.kill()


@only_on_postgres
def test_a_stream_that_is_signed_anew_with_the_real_key_is_told(place):
    """It is longer than before and verifies by itself, so only the remembered checkpoint shows it."""
    from support import emitter

    key = emitter.Key()

    def put(count):
        stream = emitter.Stream("20270102T083000Z-rewritten")
        for _ in range(count):
            stream.append("outcome", {"attempt_id": "a1", "status": "returned"}, {})
        folder = place.watcher.output.with_name(f"copy-{count}")
        emitter.save(stream.files(key), folder)
        command("ship", "--ledger", folder, "--to", place.table.url)

    put(300)
    watcher = place.watcher.start("--key", key.public)
    assert watcher.catch_up() == {}
    watcher.stop()
    place.table.execute("TRUNCATE decision_ledger, decision_ledger_checkpoints")
    put(1100)
    assert watcher.start("--key", key.public).catch_up() == {"verification_failed": 1}


@only_on_a_directory
def test_a_ledger_that_was_deleted_whole_is_told_and_so_is_the_next_tampering_after_a_restore(place, directory):
    with place.ledger() as ledger:
        routine(ledger, 3)
    watcher, aside = place.watcher.start(), directory.with_name("aside")
    watcher.catch_up()
    for count in (1, 2):
        directory.rename(aside)
        watcher.wait_for(count)
        aside.rename(directory)
        eventually(lambda: watcher.metric("failing_streams") == 0)
    assert watcher.kinds() == {"verification_failed": 2}


def test_erasing_holding_and_pruning_raise_no_alarm(place, directory):
    watcher = place.watcher.start()
    sink = ["--sink", place.table.url] if place.table else []
    with place.ledger() as ledger:
        Call(ledger, timestamp="2026-01-01T00:00:00Z").ask().answer().run()
    with place.ledger() as ledger:
        Call(ledger, user_id="ann", session_id="s2").ask().answer().run()
        ledger.flush()
        watcher.catch_up()
        command("hold", "--session", "s2", "--reason", "a case", "--ledger", directory, *sink)
        for location in [directory, *sink[1:]]:
            command(
                "prune",
                "--before",
                "2100-01-01",
                "--yes",
                "--ledger",
                location,
                *(sink if location == directory else []),
                status=None,
            )
        Call(ledger, user_id="bob", session_id="s3").ask().answer().run()
        ledger.flush()
        command("erase", "--user", "bob", "--yes", "--ledger", directory, *sink)
    assert {"hold", "prune", "erasure"} <= {entry["kind"] for entry in entries(directory)}
    watcher.catch_up()
    watcher.stop()
    assert watcher.start("--verify-every", "1s").catch_up() == {}


def test_each_silence_is_told_once(place):
    watcher = place.watcher.start("--expect-every", "1s")
    watcher.wait_for(1)
    watcher.stop()
    assert watcher.start("--expect-every", "1s").catch_up() == {"ledger_silent": 1}
    with place.ledger() as ledger:
        Call(ledger).refuse()
    assert [alert["finding"] for alert in watcher.wait_for(2)] == ["ledger_silent"] * 2


@only_on_a_directory
def test_since_leaves_out_history_and_never_what_came_while_it_was_down(place):
    with place.ledger() as ledger:
        misuse(ledger, session_id="history")
        place.watcher.start("--since", "now").catch_up()
        place.watcher.stop()
        Call(ledger, session_id="meanwhile", timestamp="2026-01-01T00:00:00Z").ask().answer("rejected").run()
    assert [alert["session_id"] for alert in place.watcher.start("--since", "now").wait_for(1)] == ["meanwhile"]


@only_on_a_directory
def test_a_stranger_is_told_once_and_a_backlog_shares_posts(place, directory, hook, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path / "stranger"))
        for _ in range(2):
            with Ledger(directory, durability="write") as ledger:
                for _ in range(60):
                    misuse(ledger)
    hook.status = 429
    assert place.watcher.start().catch_up() == {"signer_not_trusted": 1, "ran_after_rejection": 120}
    hook.status = 200
    eventually(lambda: len(hook.lines()) == 121)
    assert len(set(hook.ids())) == 121 and len(hook.texts) == 23


@only_on_postgres
def test_a_table_that_can_no_longer_be_read_is_told(place, hook):
    watcher = place.watcher.start()
    watcher.catch_up()
    place.table.execute("DROP TABLE decision_ledger CASCADE")
    assert [alert["finding"] for alert in watcher.wait_for(1)] == ["ledger_unreadable"]
    assert "steward" not in eventually(lambda: hook.texts)[0]


@only_on_a_directory
def test_promtool_accepts_the_metrics_and_the_manuals_rules(place, tmp_path):
    promtool = need(shutil.which("promtool"), "promtool")
    with place.ledger() as ledger:
        misuse(ledger)
    place.watcher.start().wait_for(1)
    assert place.watcher.metric('alerts_total{finding="ran_after_rejection"}') == 1
    metrics = place.watcher.get("/metrics")[1]
    subprocess.run([promtool, "check", "metrics"], input=metrics, text=True, check=True)
    manual = (Path(__file__).parents[2] / "docs/watching.md").read_text()
    (tmp_path / "rules.yml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    subprocess.run([promtool, "check", "rules", tmp_path / "rules.yml"], check=True)
    assert all(f"`{name}`" in manual for name in re.findall(r"# TYPE decision_ledger_watch_(\w+)", metrics))


@only_on_a_directory
def test_what_cannot_be_watched_is_refused_with_its_cause(place, directory, tmp_path):
    def refusal(*words):
        return command("watch", *words, status=2).stderr

    assert "there is no ledger at" in refusal("--ledger", tmp_path / "misspelt")
    assert "refused" in refusal("--ledger", "postgresql://nobody@127.0.0.1:9/audit")
    assert "follows a directory" in refusal("--ledger", "cloudlogging://acme/log?endpoint=http://127.0.0.1:9")
    assert (
        "secret" not in (said := refusal("--ledger", directory, "--notify", "hooks.test/secret")) and "https://" in said
    )
    assert "in the future" in refusal("--ledger", directory, "--since", "2100-01-01")
    place.watcher.start().catch_up()
    assert "another watch" in refusal("--ledger", f"{directory}/")
    second = Watcher(tmp_path, "--ledger", directory, "--state", tmp_path / "second").start()
    second.catch_up()
    second.stop()
    next((tmp_path / "second").glob("*.sqlite")).write_text("not a database" * 99)
    next((tmp_path / "second").glob("*-wal")).unlink()
    assert "is damaged" in refusal("--ledger", directory, "--state", tmp_path / "second")
