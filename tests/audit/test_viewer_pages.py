"""The viewer as a responder and an auditor use it, on a directory, and on PostgreSQL behind a proxy."""

import contextlib
import csv
import functools
import io
import re
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from agent_decision_ledger import Ledger, Reader
from support.browsing import follow, nginx, press, texts
from support.doors import pages, serving
from support.enforcing import approved, tries
from support.histories import Call, damage
from support.ledgers import command, entries
from support.sinks.gate import eventually, free_port
from support.sinks.postgres import Postgres


@pytest.fixture(params=["directory", "postgres"])
def site(request, directory, browser):
    """`ledger()` opens a writer, and `open(path)` a page of the viewer."""
    with contextlib.ExitStack() as stack:
        table, words, locations = None, ["--ledger", directory], [directory]
        if request.param == "postgres":
            table = stack.enter_context(contextlib.closing(Postgres(request.getfixturevalue("postgres_server"))))
            port, inner = free_port(), f"127.0.0.1:{free_port()}"
            stack.enter_context(nginx(port, f"proxy_pass http://{inner}/;"))
            words = ["--ledger", table.url, "--listen", inner, "--public-url", f"http://127.0.0.1:{port}/ledger"]
            locations.append(table.url)
        starts = []

        def open_page(path="", **parameters):
            if not starts:
                browser.get(url := stack.enter_context(serving(*words)))
                starts.append(url.partition("?")[0])
            browser.get(f"{starts[0]}{path}?{urlencode(parameters, doseq=True)}")

        ledger = functools.partial(Ledger, locations, durability="write")
        yield SimpleNamespace(ledger=ledger, open=open_page, table=table)


def on(day, clock="08:00"):
    return {"timestamp": f"2026-03-{day:02}T{clock}:00Z"}


def figures(browser):
    """By the first letters of their names, which are the same for one and for many."""
    pairs = [text.split(" ", 1) for text in texts(browser, ".figures li")]
    return {what[:4]: int(count.replace(",", "")) for count, what in pairs}


def chosen(browser):
    return texts(browser, ".account h2 .id")[0]


def lasting_link(browser):
    browser.execute_script("navigator.clipboard.writeText = async (text) => (window.copied = text)")
    browser.execute_script("document.querySelector('.copy').click()")
    return eventually(lambda: browser.execute_script("return window.copied"))


def test_a_filter_counts_and_marks_what_it_matches(site, browser):
    with site.ledger() as ledger:
        Call(ledger, "mail", **on(1)).refuse()
        Call(ledger, "look", **on(1)).run()
        Call(ledger, "pay", **on(2)).run(args={"to": "ACC-77"})
        Call(ledger, "look", **on(3)).run()
        Call(ledger, "pay", **on(3)).run()
    for parameters, calls, refused, marked in [
        ({"value": "acc-77"}, "1 of 4", "0 of 1", ["3"]),
        ({"tool": "look"}, "2 of 4", "0 of 1", ["2", "4"]),
        ({"decision": "tool_refused"}, "0 of 4", "1", ["1"]),
        ({"since": "2026-03-02", "until": "2026-03-02"}, "1 of 4", "0 of 1", ["3"]),
    ]:
        site.open(**parameters)
        assert texts(browser, "[data-title=Calls], [data-title=Refused]") == [calls, refused]
        follow(browser, "tbody a")
        assert texts(browser, ".marked .marker") == marked and len(texts(browser, ".marker")) == 5
        assert texts(browser, "[aria-current] .marker") == marked[:1]
    assert texts(browser, ".step .title time")[1:3] == ["2026-03-01 08:00:00", "2026-03-02 08:00:00"]


def test_a_link_names_its_call_through_earlier_entries_a_prune_and_an_erasure(site, browser, directory):
    with site.ledger() as ledger:
        old = Call(ledger, "old", user_id="ann", **on(1)).record("tool_substituted").stream
    with site.ledger() as ledger:
        Call(ledger, "wanted", user_id="ann").ask().answer().run()
        Call(ledger, "other", user_id="ann").refuse()
    site.open("timeline", id="s1")
    link, address = lasting_link(browser), browser.current_url
    assert chosen(browser) == "wanted" and re.fullmatch(r"[^?]+/entry\?at=[\w%-]+&approval=[0-9a-f]+", link)
    site.open("entry", at=f"{old}:0")
    link_to_old = lasting_link(browser)

    def check():
        for one in (link, address):
            browser.get(one)
            assert chosen(browser) == "wanted"

    with site.ledger() as ledger:
        Call(ledger, "sub_agent", user_id="ann", **on(2)).run()
        Call(ledger, "namesake", user_id="bob", **on(2)).refuse()
    check()
    sink = ["--sink", site.table.url] if site.table else []
    command("prune", "--before", "2026-04-01", "--yes", "--ledger", directory, *sink)
    if site.table:
        command("prune", "--before", "2026-04-01", "--yes", "--ledger", site.table.url)
    check()
    browser.get(link_to_old)
    assert texts(browser, "h2") == ["That entry is not here"]
    for parameters in [{"step": 99}, {"call": "none"}]:
        site.open("timeline", id="s1", **parameters)
        assert texts(browser, "h2") == ["The timeline has no such step"]
    command("erase", "--user", "ann", "--yes", "--ledger", directory, *sink)
    check()


def test_a_finding_opens_its_own_step_in_a_session_too_long_to_show(site, browser):
    with site.ledger() as ledger:
        late = Call(ledger, "asked_long_before").ask()
        Call(ledger, "early").ask().answer("rejected").run()
        for _ in range(10_100):
            Call(ledger, "look").refuse()
        late.answer().run(args={"amount": 6})
    site.open("findings", finding="ran_after_rejection")
    follow(browser, ".row a")
    assert chosen(browser) == "early" and texts(browser, ".account .finding code") == ["ran_after_rejection"]
    assert "later entries not shown" in texts(browser, "main > .banner")[0]
    site.open("timeline", id="s1", decision="tool_call")
    follow(browser, "match 1", by="link text")
    assert chosen(browser) == "asked_long_before" and texts(browser, ".stage")[1:] == ["approved 5", "executed 6"]


def test_sessions_findings_and_report_agree_with_the_entries(site, browser, directory):
    with site.ledger() as ledger:
        for day in (1, 2, 3):
            for user in ("ann", "bob"):
                shared = {"session_id": user, "user_id": user, **on(day)}
                for _ in range(day):
                    Call(ledger, "look", **shared).run()
                    Call(ledger, "mail", **shared).refuse()
                Call(ledger, None, **shared).record("content_refused", stage="input")
                Call(ledger, "pay", **shared).ask().answer("rejected" if user == "ann" else "approved").run()
        nameless = {"session_id": None, "invocation_id": None, "step": None, **on(2)}
        Call(ledger, "pay", **nameless).run(confirmation={"required": True})
    stored = entries(directory)
    failing = [finding.entries[-1] for finding in Reader(directory).findings() if finding.fails]
    assert len(failing) == 4
    day = {"since": "2026-03-02", "until": "2026-03-02"}
    for parameters, matches in [
        ({}, lambda entry: True),
        (day, lambda entry: entry["timestamp"].startswith("2026-03-02")),
        ({"user": "ann"}, lambda entry: entry.get("user_id") == "ann"),
        (
            {"tool": "pay", "since": "2026-03-03"},
            lambda entry: entry.get("tool") == "pay" and "03T" in entry["timestamp"],
        ),
        ({"decision": "tool_refused"}, lambda entry: entry.get("decision") == "tool_refused"),
    ]:
        decided = [entry.get("decision") for entry in stored if matches(entry)]
        expected = {
            "call": decided.count("tool_call"),
            "refu": decided.count("tool_refused") + decided.count("content_refused"),
            "appr": decided.count("confirmation_required"),
            "find": sum(map(matches, failing)),
        }
        site.open(**parameters)
        assert expected.items() <= figures(browser).items(), parameters
        press(browser, "f", leads_to="findings")
        assert texts(browser, ".totals b")[0].split()[0] == str(expected["find"])
        press(browser, "r", leads_to="report")
        assert expected.items() <= figures(browser).items() and texts(browser, "nav [aria-current]") == ["Report"]
        assert len(texts(browser, ".calls tbody tr")) == decided.count("tool_call") + decided.count("tool_refused")
        of_content = f"{decided.count('content_refused')} of the {expected['refu']} refusals stopped a message"
        assert (of_content in texts(browser, ".report")[0]) == ("content_refused" in decided)

    site.open(findings=1)
    assert figures(browser) == {"sess": 1, "call": 9, "refu": 9, "appr": 3, "find": 4}
    assert "1 finding is in no row" in texts(browser, ".notes")[0]
    site.open(findings=1, **day)
    assert figures(browser) == {"sess": 1, "call": 3, "refu": 3, "appr": 1, "find": 2}


def test_every_page_says_what_was_pruned_or_could_not_be_searched(site, browser, directory):
    with site.ledger() as ledger:
        waiting = Call(ledger, "spans").ask(**on(1))
        Call(ledger, user_id="ann", **on(1)).refuse()
    site.open("timeline", id="s1", tool="spans")
    link = lasting_link(browser)
    with site.ledger() as later:
        waiting.ledger = later
        waiting.answer().run()
        Call(later, session_id="s2", user_id="bob").refuse()
    del ledger
    location = site.table.url if site.table else directory
    command("prune", "--before", "2026-04-01", "--yes", "--ledger", location)
    command("erase", "--user", "bob", "--yes", "--ledger", location)
    for path in ("", "findings", "report"):
        site.open(path, user="bob", until="2100-01-01")
        shown = texts(browser, "main")[0]
        assert "2 entries from before 2026-04-01 00:00:00 that a prune removed" in shown
        assert "could not be searched" in shown
        site.open(path, since="2026-05-01")
        assert "a prune removed" not in texts(browser, "main")[0]
    browser.get(link)
    assert chosen(browser) == "spans"


def test_unusual_filters_hide_nothing(site, browser):
    with site.ledger() as ledger:
        asked = Call(ledger, "wire", session_id="asks", user_id="ann").ask().answer(approver="dana").run()
        asked.run(session_id="reuses", user_id="mal")
        Call(ledger, "mail", session_id="long").run(args={"body": "word " * 900 + "drop@outside.test"})
        ledger.outcome(Call(ledger, session_id=None).record("tool_call"), "raised", error="cannot reach evil.test")
    for parameters in [{"session": "asks"}, {"tool": ["mail", "wire"]}]:
        site.open(**parameters)
        assert figures(browser)["find"] == 1
        press(browser, "r", leads_to="report")
        assert figures(browser)["find"] == 1
    site.open("report", approver="dana", aprover="eve")
    assert len(texts(browser, ".calls tbody tr")) == 2 and "no filter named aprover" in texts(browser, ".banner")[0]
    site.open(value="evil.test")
    assert figures(browser)["sess"] == 1
    site.open("timeline", id="long", value="drop@outside.test")
    assert texts(browser, ".values code")[0].endswith('drop@outside.test"')


def test_the_report_lists_every_call_page_by_page_and_in_its_download(ledger, directory):
    for number in range(1100):
        Call(ledger, f"tool-{number}").run()
    ledger.close()
    with pages(directory) as page:
        listed = [re.findall(r"<b>tool-(\d+)</b>", page("/report", page=number)) for number in (1, 2, 3)]
        assert [int(number) for rows in listed for number in rows] == list(range(1100)) and len(listed[0]) == 500
        assert "several pages" in page("/report") and 'rel="next"' not in page("/report", page=3)
        assert len(list(csv.DictReader(io.StringIO(page("/report", download="csv"))))) == 1100
        assert len(re.findall(r"<b>tool-\d+</b>", page("/report", download="html", tool="tool-7"))) == 1


def test_the_report_of_a_large_ledger_opens_on_the_last_day_and_says_so(ledger, directory):
    Call(ledger, "long_ago", **on(1)).refuse()
    Call(ledger, "today").refuse()
    ledger.close()
    (directory / "padding").mkdir()
    with (directory / "padding/000001.jsonl").open("wb") as file:
        file.truncate(101 << 20)
    with pages(directory) as page:
        assert "covers only the last day" in (first := page("/report")) and "today" in first and "long_ago" not in first
        assert "long_ago" in page("/report", all=1)


def test_the_pane_shows_every_attempt_and_what_differs(site, browser):
    long, many = "word " * 900, {f"field{number}": number for number in range(150)}
    with site.ledger() as ledger:
        Call(ledger, session_id="again").ask().answer().run(args={"amount": 5000}).run()
        edited = Call(ledger, session_id="edited").ask().answer("rejected").refuse(policy={"source": "confirmation"})
        edited.answer("edited", args={"amount": 3}).run(args={"amount": 3})
        Call(ledger, session_id="long").ask(args={"text": f"{long}to Ann {long}"}).answer().run(
            args={"text": f"{long}to Eve {long}"}
        )
        Call(ledger, session_id="many").ask(args=many).answer().run(args=many | {"field140": -1})
        flip = {"checks": [{"by": "flipper", "verdict": "changed"}], "native": {"answer_changed_by": "flipper"}}
        Call(ledger, session_id="flipped").ask().answer("rejected").run(**flip)

    def stages(session):
        site.open("timeline", id=session)
        return texts(browser, ".stage")

    assert stages("again") == ["proposed 5", "approved 5", "run 1 5000", "run 2 5"]
    assert texts(browser, ".changed") == ["5000"] and "ATTEMPTS" in texts(browser, ".account h3")
    assert stages("edited") == ["proposed 5", "asked 5", "refused 5", "approved 3", "executed 3"]
    assert "to Ann" in stages("long")[1] and texts(browser, ".changed") == ["Eve"]
    assert stages("many") == ["proposed 140", "approved 140", "executed -1"]
    assert texts(browser, ".folded summary") == ["149 more arguments, unchanged"]
    assert stages("flipped") == [] and "flipper changed the approver's answer" in texts(browser, ".account")[0]
    assert "changed by" not in texts(browser, ".account")[0]


@pytest.mark.parametrize("old", ['"amount":77', '"size":14'])
def test_an_altered_step_is_marked_and_verification_leads_to_it(site, browser, directory, old):
    with site.ledger() as ledger:
        for _ in range(30):
            Call(ledger, "look").refuse()
        forged = Call(ledger, "forged").record("tool_call", args={"amount": 77})
        ledger.outcome(forged, result="twelve chars")
    new = old[:-1] + "9"
    damage(directory, old, lambda line: line.replace(old.encode(), new.encode()))
    if site.table:
        site.table.execute(f"UPDATE decision_ledger SET line = replace(line, '{old}', '{new}')")
    site.open("verification")
    follow(browser, "tbody a")
    assert chosen(browser) == "forged" and texts(browser, "li.altered .title b") == ["forged"]
    assert texts(browser, ".account .finding")[0].startswith("Altered.")
    top = "return [scrollY > 0, document.querySelector('.warning').getBoundingClientRect().top]"
    assert browser.execute_script(top) == [True, 0]


def test_verification_leads_to_a_damaged_line_and_to_an_altered_column(site, browser, directory):
    with site.ledger() as ledger:
        Call(ledger, "first").refuse().refuse(args={"amount": 77}).refuse()
    if site.table:
        site.table.execute("UPDATE decision_ledger SET user_id = 'eve' WHERE seq = 1")
    else:
        damage(directory, '"amount":77')
    site.open("verification")
    follow(browser, "tbody a")
    assert texts(browser, "li.altered .title b, .empty h2") == [
        "first" if site.table else "That entry is damaged or deleted"
    ]


def test_no_list_and_no_form_is_a_dead_end(site, browser):
    with site.ledger() as ledger:
        for number in range(60):
            Call(ledger, session_id=f"order-{number:02}").ask().answer("rejected").run()
        for guards in ([{"name": "egress", "source": "plugin"}], []):
            ledger.record({"kind": "setup", "setup_id": f"s{len(guards)}", "agent": "a", "setup": {"guards": guards}})
    site.open("findings")
    seen = texts(browser, ".kind-of-finding .name")[:25]
    for _ in range(2):
        follow(browser, "[rel=next]")
        seen += texts(browser, ".kind-of-finding .name")
    assert seen == [f"order-{number:02}" for number in reversed(range(60))] and not texts(browser, "[rel=next]")
    site.open("findings", finding="guard_removed")
    follow(browser, ".row a")
    assert texts(browser, ".headline")[0].startswith("SETUP")

    site.open("timeline", id="order-1")
    follow(browser, "order-11", by="link text")
    assert texts(browser, "h1 .id") == ["order-11"]

    for path in ("", "findings", "report"):
        site.open(path, since="32 Jan", tool="pay")
        assert "expected a time" in texts(browser, ".empty")[0]
        assert browser.find_element("name", "since").get_property("value") == "32 Jan"
    site.open()
    browser.find_element("name", "tool").click()
    press(browser, "nothing\n", leads_to="tool=nothing")
    browser.back()
    eventually(lambda: browser.find_element("name", "tool").get_property("value") == "", 5)
    site.open(page=99)
    assert texts(browser, ".empty h2") == ["There is no page 99"]
    follow(browser, ".empty a")
    assert len(texts(browser, "tbody tr")) == 10


def test_a_running_session_updates_itself_and_keeps_the_chosen_step(site, browser):
    with site.ledger() as ledger:
        Call(ledger, "first").run()
        waiting = Call(ledger, "second").ask()
        ledger.flush()
        site.open("timeline", id="s1")
        press(browser, "k")
        browser.execute_script("window.isSamePage = true")
        waiting.answer().run()
        with site.ledger() as other:
            Call(other, "earlier", **on(1)).refuse()
        eventually(lambda: texts(browser, ".title b") == ["earlier", "first", "second"])
        assert chosen(browser) == "first" and browser.execute_script("return window.isSamePage")
    if site.table:
        with site.table.outage():
            eventually(lambda: texts(browser, ".when-stale"))
        eventually(lambda: not texts(browser, ".when-stale"))


@pytest.mark.parametrize("width", [360, 920])
def test_nothing_scrolls_sideways(site, browser, width):
    long = "x" * 150
    with site.ledger() as ledger:
        shared = {"session_id": long, "user_id": long, "app": long, "agent": long}
        Call(ledger, long, **shared).ask().answer(approver=long).run(args={long: long})
        Call(ledger, long, **shared).refuse(long)
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    overflowing = """return [...document.querySelectorAll("html, .card, .card *")]
        .filter((it) => (it.matches("html") ? it.scrollWidth : it.getBoundingClientRect().right) > innerWidth)
        .filter((it) => !it.closest("td.name")).map((it) => it.outerHTML.slice(0, 80))"""
    for path in ("", "verification", "report", "timeline", "findings"):
        site.open(path, id=long)
        assert browser.execute_script(overflowing) == [], path
    assert browser.find_element("css selector", ".message").size["width"] > 250


def test_a_prevented_call_leads_from_the_findings_to_its_step(site, browser):
    with site.ledger(enforce_approvals=True) as ledger:
        assert not tries(approved(ledger), args={"amount": 900})
    site.open("findings")
    assert "No approval was seen to be misused" not in browser.page_source
    [message] = texts(browser, "a.message")
    assert message.startswith("pay was prevented from running")
    assert "amount 5 → 900" in message
    follow(browser, "a.message")
    assert "PREVENTED" in " ".join(texts(browser, ".steps .events")).upper()
