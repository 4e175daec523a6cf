"""Who gets into the viewer, on one machine and behind a proxy."""

import contextlib
import http.client
import socket
from urllib.parse import urlencode, urlsplit

import pytest
from support.browsing import nginx, press, texts
from support.doors import serving
from support.ledgers import command
from support.sinks.gate import free_port

TOKEN = "the team's token; with + and = in it"


def ask(netloc, path, method="GET", body=None, **headers):
    with contextlib.closing(http.client.HTTPConnection(netloc)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def test_only_the_token_on_a_known_name_reads(incident):
    with serving() as url:
        address = urlsplit(url)
        assert address.hostname == "127.0.0.1"

        def get(path, method="GET", **headers):
            return ask(address.netloc, path, method, **headers)

        status, headers, _ = get(f"/findings?{address.query}&since=2h")
        assert (status, headers["Location"]) == (303, "/findings?since=2h") and "HttpOnly" in headers["Set-Cookie"]
        cookie = headers["Set-Cookie"].split(";")[0]
        status, headers, body = get("/", Cookie=cookie)
        assert status == 200 and "ticket-4471" in body and "default-src 'none'" in headers["Content-Security-Policy"]
        for path in ["/", "/findings", "/verification", "/report?download=csv", "/timeline?id=ticket", "/entry?at=a:1"]:
            status, _, body = get(path)
            assert status == 403 and "decision-ledger serve" in body and "4471" not in body
        assert get("/?token=wrong")[0] == get("/", Cookie=cookie[:-1])[0] == get("/", Authorization="Bearer ")[0] == 403
        assert get("/", Cookie=cookie, Host=f"rebound.test:{address.port}")[0] == 403
        assert get("/", "POST", Cookie=cookie)[0] == 405
        assert get("/../checkpoint", Cookie=cookie)[0] == 404
        assert get(f"//elsewhere.test/?{address.query}")[1]["Location"] == "/elsewhere.test"
        status, _, body = get("/?decision=refused", Cookie=cookie)
        assert status == 400 and "tool_refused" in body


def test_a_client_that_sends_nothing_holds_up_nobody(incident):
    with serving() as url, contextlib.ExitStack() as stack:
        address = urlsplit(url)
        for _ in range(20):
            stack.enter_context(socket.create_connection(("127.0.0.1", address.port))).send(b"GET / HT")
        assert ask(address.netloc, f"/?{address.query}")[0] == 303


def test_a_second_viewer_takes_another_port_unless_one_was_asked_for(incident):
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Another test's viewer may have it.
            stack.enter_context(socket.create_server(("127.0.0.1", 7400)))
        port = urlsplit(stack.enter_context(serving())).port
        assert "cannot listen on 127.0.0.1" in command("serve", "--port", port, status=2).stderr


@pytest.mark.parametrize(
    ("token", "words", "said"),
    [
        ("short", [], "at least 16 characters"),
        ("", [], "at least 16 characters"),
        (TOKEN, ["--public-url", "ledger.example.com"], "expected a URL such as"),
        (TOKEN, ["--listen", "nowhere"], "expected HOST:PORT"),
    ],
)
def test_bad_settings_are_named(incident, monkeypatch, token, words, said):
    monkeypatch.setenv("DECISION_LEDGER_TOKEN", token)
    assert said in command("serve", *words, status=2).stderr


def test_behind_tls_the_cookie_is_secure_and_the_form_leads_nowhere_else(incident, monkeypatch):
    monkeypatch.setenv("DECISION_LEDGER_TOKEN", TOKEN + "\n")
    netloc = f"127.0.0.1:{free_port()}"
    with serving("--listen", netloc, "--public-url", "https://ops.example.com/ledger/") as url:
        assert url == "https://ops.example.com/ledger/"
        form = urlencode({"token": TOKEN, "next": "https://elsewhere.test/\r\nX: y"})
        status, headers, _ = ask(netloc, "/ledger/sign-in", "POST", form, Host="ops.example.com")
        assert (status, headers["Location"]) == (303, "/ledger/httpselsewhere.testXy")
        assert "; Secure" in headers["Set-Cookie"] and "Path=/ledger;" in headers["Set-Cookie"]
        assert "token" not in headers["Set-Cookie"]
        assert ask(netloc, "/ledger", Authorization=f"Bearer {TOKEN}")[0] == 200


@pytest.mark.parametrize("rules", ["proxy_pass http://{}/;", "proxy_pass http://{}; proxy_set_header Host $host;"])
def test_a_link_leads_through_the_proxy_and_the_token_to_its_step_also_after_a_restart(
    incident, browser, monkeypatch, rules
):
    monkeypatch.setenv("DECISION_LEDGER_TOKEN", TOKEN)
    port, inner = free_port(), f"127.0.0.1:{free_port()}"
    words = ["--listen", inner, "--public-url", f"http://ledger.test:{port}/ledger"]
    with nginx(port, rules.format(inner)):
        with serving(*words) as url:
            browser.get(link := f"{url}timeline?id=ticket-4471&tool=send_email")
            assert "DECISION_LEDGER_TOKEN" in texts(browser, "main")[0]
            browser.find_element("name", "token").click()
            press(browser, "a guess\n", leads_to="sign-in")
            assert "not this viewer" in texts(browser, "main")[0]
            browser.find_element("name", "token").click()
            press(browser, f"{TOKEN}\n", leads_to=link)
            assert "send_email" in texts(browser, ".account h2")[0]
        with serving(*words):
            browser.get_log("browser")
            browser.refresh()
            assert "send_email" in texts(browser, ".account h2")[0]
            for key, path in [("f", "findings"), ("v", "verification"), ("r", "report"), ("s", "")]:
                press(browser, key, leads_to=url + path)
                assert texts(browser, "nav [aria-current]") == texts(browser, "h1")
            assert not [line for line in browser.get_log("browser") if line["level"] == "SEVERE"]
