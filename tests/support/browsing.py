"""A real browser, and a real reverse proxy."""

import contextlib
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from .needs import need
from .sinks.gate import eventually

NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
  access_log off; gzip on;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen 127.0.0.1:{port}; location /ledger/ {{ {rules} }} }}
}}"""


def chromium():
    """It finds no host but this machine, which it also knows as `ledger.test`."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = need(shutil.which("chromium"), "Chromium")
    for flag in ["headless", "no-sandbox", "window-size=1400,900", "disable-background-networking", "no-proxy-server"]:
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP ledger.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    return webdriver.Chrome(options, webdriver.ChromeService(need(shutil.which("chromedriver"), "chromedriver")))


def texts(browser, selector):
    """Of the elements that are shown. They are read at one instant, because a page may update itself."""
    shown = "return [...document.querySelectorAll(arguments[0])].filter((it) => it.checkVisibility())"
    return [
        " ".join(text.split())
        for text in browser.execute_script(f"{shown}.map((it) => it.innerText ?? it.textContent)", selector)
    ]


@contextlib.contextmanager
def loading(browser):
    """Waits until what is done within has led to another page."""
    browser.execute_script("window.isLeft = true")
    yield
    eventually(lambda: browser.execute_script("return !window.isLeft && document.readyState == 'complete'"))


def follow(browser, selector, by="css selector"):
    with loading(browser):
        browser.find_element(by, selector).click()


def press(browser, keys, leads_to=None):
    from selenium.webdriver import ActionChains

    with loading(browser) if leads_to else contextlib.nullcontext():
        ActionChains(browser).send_keys(keys).perform()
    assert (leads_to or "") in browser.current_url


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def nginx(port, rules):
    """Serves the path `/ledger/` by these rules."""
    program = need(shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin"), "nginx")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(NGINX.format(port=port, rules=rules))
        with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as server:
            try:
                eventually(lambda: is_listening(port))
                yield
            finally:
                server.kill()
