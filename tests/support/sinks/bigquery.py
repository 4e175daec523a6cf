"""The BigQuery emulator."""

import contextlib
import http.client
import itertools
import json
import os
import socket
import subprocess
from pathlib import Path

from support.needs import need

from .base import Service
from .gate import Gate, eventually, free_port


class Emulator:
    def __init__(self, home):
        python = need(os.environ.get("BIGQUERY_EMULATOR_PYTHON"), "$BIGQUERY_EMULATOR_PYTHON: see docs/sinks.md")
        self.home, self.rest, self.grpc, self.numbers = home, free_port(), free_port(), itertools.count()
        launcher = Path(__file__).with_name("run_bigquery_emulator.py")
        words = [os.path.abspath(python), "-P", launcher, "start", "--ephemeral", f"--rest-port={self.rest}"]
        environment = {"HOME": str(home), "BQEMU_ENABLE_FORMAT_EXTENSIONS": "false", "BQEMU_LOG_LEVEL": "error"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([*words, f"--grpc-port={self.grpc}"], cwd=home, env=environment, **quiet)
        eventually(self._is_up, 180)

    def _is_up(self):
        assert self.process.poll() is None, "the emulator ended"
        with contextlib.suppress(OSError):
            for port in (self.rest, self.grpc):
                socket.create_connection(("127.0.0.1", port)).close()
            return True

    def request(self, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.rest, timeout=60)) as connection:
            method, headers = "POST" if body else "GET", {"Content-Type": "application/json"}
            connection.request(method, f"/bigquery/v2/projects/acme/{path}", body and json.dumps(body), headers)
            return json.load(connection.getresponse())

    def close(self):
        self.process.kill()
        self.process.wait()


class BigQuery(Service):
    """Rows travel through the gate. Tables and queries do not."""

    permission = "bigquery.tables.updateData"

    def __init__(self, emulator):
        self.emulator, self.dataset, self.gate = emulator, f"agents{next(emulator.numbers)}", Gate(emulator.grpc)
        self.endpoints = f"endpoint=http://127.0.0.1:{emulator.rest}&grpc_endpoint=http://127.0.0.1:{self.gate.port}"
        self.url = f"bigquery://acme/{self.dataset}/ledger?location=EU&{self.endpoints}"

    def table(self, suffix=""):
        return f"`acme.{self.dataset}.ledger{suffix}`"

    def rows(self, query):
        reply = self.emulator.request("queries", {"query": query, "useLegacySql": False})
        assert not reply.get("error") and not reply.get("errors"), reply
        fields = reply.get("schema", {}).get("fields", [])
        typed = {"INTEGER": int, "INT64": int, "BOOLEAN": lambda text: text == "true"}
        return [
            {
                f["name"]: cell["v"] and typed.get(f["type"], str)(cell["v"])
                for f, cell in zip(fields, row["f"], strict=True)
            }
            for row in reply.get("rows", [])
        ]

    execute = rows

    def lines(self):
        if "error" in self.emulator.request(f"datasets/{self.dataset}/tables/ledger"):
            return []
        return [row["line"] for row in self.rows(f"SELECT line FROM {self.table()}")]

    def notes(self):
        return [row["note"] for row in self.rows(f"SELECT note FROM {self.table('_checkpoints')}")]

    @contextlib.contextmanager
    def _flag(self, name):
        (flag := self.emulator.home / f"{self.dataset}.{name}").touch()
        yield
        flag.unlink()
