"""Runs `watch`, with a hook that takes what Slack takes."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import time
from collections import Counter

from .sinks.gate import eventually, free_port
from .sinks.web import serve, stop

SECRET_PATH = "/services/T000/B000/very-secret-part/?channel=1"


class Hook:
    """While `status` is not 200 it takes nothing, and it never takes a text that holds `rejects`."""

    def __init__(self):
        self.texts, self.status, self.refused, self.rejects = [], 200, 0, "\0"
        self.server = serve(self._answer)
        self.url = f"http://127.0.0.1:{self.server.server_port}{SECRET_PATH}"

    def _answer(self, request, body):
        payload = json.loads(body)
        is_right = request.path == SECRET_PATH and request.headers["Content-Type"] == "application/json"
        status = self.status if is_right and list(payload) == ["text"] and self.rejects not in payload["text"] else 400
        if status == 200:
            self.texts.append(payload["text"])
        else:
            self.refused += 1
        return status, {"message": f"nothing at {request.path}"}

    def lines(self):
        return [line for text in list(self.texts) for line in text.split("\n")]

    def ids(self):
        return [re.search(r"\(alert (\w+)\)$", line)[1] for line in self.lines()]

    def close(self):
        stop(self.server)


class Watcher:
    """What all its runs print is gathered in `folder`."""

    def __init__(self, folder, *words):
        self.output, self.errors, self.port = folder / "watch.out", folder / "watch.err", free_port()
        self.words = ["watch", "--json", "--metrics", f"127.0.0.1:{self.port}", *words]
        self.process = None

    def start(self, *more):
        words = [sys.executable, "-m", "agent_decision_ledger", *map(str, [*self.words, *more])]
        with self.output.open("a") as output, self.errors.open("a") as errors:
            self.process = subprocess.Popen(words, stdout=output, stderr=errors)
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.errors.read_text()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def get(self, path):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name):
        """`None` until it listens."""
        assert self.process.poll() is None, self.errors.read_text()
        with contextlib.suppress(OSError):
            return float(re.search(rf"^decision_ledger_watch_{re.escape(name)} (.*)", self.get("/metrics")[1], re.M)[1])

    def catch_up(self):
        """Waits until it has read what is there now, and has had the time to tell it."""
        for delay in (0, 0, 1):
            since = time.time() + delay
            eventually(lambda since=since: (self.metric("last_read_timestamp_seconds") or 0) > since)
        eventually(lambda: self.metric("unread_entries") == 0)
        return self.kinds()

    def alerts(self):
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]

    def kinds(self):
        return Counter(alert["finding"] for alert in self.alerts())

    def wait_for(self, count):
        eventually(lambda: len(self.alerts()) >= count or self.process.poll() is not None)
        assert self.process.poll() is None, self.errors.read_text()
        return self.alerts()
