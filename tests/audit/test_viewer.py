from urllib.parse import urlencode

from support.browsing import press, texts
from support.doors import serving
from support.histories import HOSTILE, Call, damage, write_hostile
from support.ledgers import command, entries


def test_an_investigation_by_keyboard(incident, browser):
    with serving() as url:
        browser.get(url)
        assert "token" not in browser.current_url
        assert texts(browser, "tbody a") == ["order-88", "ticket-4471"] and texts(browser, ".chart svg")
        browser.find_element("name", "value").click()
        press(browser, "drop@outside\n", leads_to="value=drop")
        assert texts(browser, "tbody a") == ["ticket-4471"]
        press(browser, "j\n", leads_to="timeline")
        assert "send_email" in texts(browser, ".account h2")[0]
        press(browser, "jjj")
        assert "issue_refund" in texts(browser, ".account h2")[0]
        assert texts(browser, ".changed") == ["9000"]
        assert texts(browser, ".after") == ["first action after refusal", "first action after approval"]
        assert "Untrusted" in texts(browser, ".untrusted")[0] and "Standard refund" not in texts(browser, ".steps")[0]

        press(browser, "kkk")
        browser.get(browser.current_url)
        assert "send_email" in texts(browser, ".account h2")[0]
        backgrounds = set()
        for _ in range(2):
            press(browser, "t")
            backgrounds.add(browser.find_element("tag name", "body").value_of_css_property("background-color"))
        assert len(backgrounds) == 2

        press(browser, "f", leads_to="findings")
        assert texts(browser, "h2 code") == ["changed_after_approval", "outcome_unknown", "guard_removed"]
        press(browser, "/order\n", leads_to="id=order")
        assert "OUTCOME UNKNOWN" in texts(browser, ".steps")[0]
        assert not [line for line in browser.get_log("browser") if line["level"] == "SEVERE"]


def test_verification_is_of_the_files_as_they_are_now(ledger, directory, browser):
    Call(ledger).run()
    ledger.close()
    with serving() as url:
        browser.get(url.replace("/?", "/verification?"))
        assert texts(browser, ".verdict")[0].startswith("Verified.")
        damage(directory, "amount", lambda line: line.replace(b'"amount":5', b'"amount":6'))
        browser.refresh()
        assert texts(browser, ".verdict")[0].startswith("Failed.")


def test_hostile_text_runs_in_no_page(ledger, directory, browser, tmp_path):
    write_hostile(ledger)
    command("report", "-o", tmp_path / "report.html")
    query = urlencode({"id": HOSTILE, "value": HOSTILE[:6], "session": HOSTILE})
    with serving() as url:
        pages = [url.replace("/?", f"/{page}?{query}&") for page in ["", "timeline", "findings", "report"]]
        pages.append(url.replace("/?", f"/entry?at={entries(directory)[2]['stream']}:2&stored=1&"))
        missing = url.replace("/?", f"/timeline?{urlencode({'id': '!' + HOSTILE[40:]})}&")
        for page in [*pages, missing, (tmp_path / "report.html").as_uri()]:
            browser.get(page)
            assert "<script>" in browser.find_element("tag name", "body").text, page
            assert not browser.find_elements("css selector", "body script, [onerror], img[src=x]"), page
