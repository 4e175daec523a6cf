"""Starts a whole deployment on this machine: PostgreSQL, two workers, `watch` and the shared viewer.

It plays two tickets through it, and then serves until Ctrl-C. Nothing is kept afterwards. It needs PostgreSQL's
programs, and no API key.

    python examples/production/start.py
"""

import contextlib
import glob
import os
import secrets
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx

LEDGER = [sys.executable, "-m", "agent_decision_ledger"]
GRANTS = """
CREATE ROLE agent LOGIN PASSWORD '{agent}';
GRANT INSERT ON decision_ledger, decision_ledger_checkpoints TO agent;
GRANT SELECT, INSERT ON decision_ledger_claims TO agent;
CREATE ROLE auditor LOGIN PASSWORD '{auditor}';
GRANT SELECT ON decision_ledger, decision_ledger_checkpoints TO auditor;
"""

running = contextlib.ExitStack()
http = httpx.Client(trust_env=False, timeout=60)


def run(*words: object, **options: Any) -> str:
    return subprocess.run(list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def keep_running(*words: object, **options: Any) -> None:
    """Until the end, when what was started last is stopped first."""
    process = running.enter_context(subprocess.Popen(list(map(str, words)), start_new_session=True, **options))
    running.callback(process.send_signal, signal.SIGINT)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(what: str, is_so: Callable[[], bool]) -> None:
    for _ in range(600):
        with contextlib.suppress(httpx.TransportError):
            if is_so():
                return
        time.sleep(0.2)
    sys.exit(f"{what} did not start within two minutes")


def start_database() -> dict[str, str]:
    """Makes the tables and the roles. It returns a URL for each role."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if initdb is None:
        sys.exit("this needs PostgreSQL: install it, and put its `initdb` on the PATH")
    programs, port = Path(initdb).resolve().parent, free_port()
    passwords = {role: secrets.token_hex(16) for role in ("owner", "agent", "auditor")}
    urls = {
        role: f"postgresql://{role}:{word}@127.0.0.1:{port}/postgres?sslmode=disable"
        for role, word in passwords.items()
    }

    home = Path(running.enter_context(tempfile.TemporaryDirectory()))
    (home / "password").write_text(passwords["owner"])
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    if user:
        shutil.chown(home, user)
    run(initdb, "-D", "data", "-U", "owner", "-A", "scram-sha-256", "--pwfile", "password", cwd=home, user=user)
    server = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", home]
    keep_running(*server, cwd=home, user=user, stderr=subprocess.DEVNULL)
    probe = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
    wait_until("PostgreSQL", lambda: subprocess.run(probe, check=False).returncode == 0)

    run(*LEDGER, "doctor", urls["owner"])
    run(programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", urls["owner"], input=GRANTS.format(**passwords))
    return urls


def start_workers(record: str, sessions: Path) -> list[str]:
    """Returns their addresses."""
    ports = [free_port(), free_port()]
    environment = {**os.environ, "DECISION_LEDGER": record, "SESSIONS": str(sessions), "PYTHONWARNINGS": "ignore"}
    for port in ports:
        server = ["uvicorn", "worker:api", "--app-dir", Path(__file__).parent, "--port", port, "--log-level", "error"]
        keep_running(sys.executable, "-m", *server, env=environment)
    workers = [f"http://127.0.0.1:{port}" for port in ports]
    wait_until("a worker", lambda: all(http.get(f"{worker}/ready").is_success for worker in workers))
    return workers


def start_readers(record: str, folder: Path) -> str:
    """They have only the public key, and a role that may only read. It returns the viewer's address."""
    port, token = free_port(), secrets.token_hex(32)
    viewer = f"http://127.0.0.1:{port}"
    environment = {**os.environ, "DECISION_LEDGER": record, "DECISION_LEDGER_TOKEN": token}
    del environment["DECISION_LEDGER_KEY"]
    shared = ["--key", folder / "agent.pub", "--public-url", viewer]
    keep_running(*LEDGER, "watch", *shared, "--state", folder / "watch", env=environment)
    keep_running(*LEDGER, "serve", *shared, "--listen", f"127.0.0.1:{port}", env=environment, stdout=subprocess.DEVNULL)
    wait_until("the viewer", lambda: http.get(viewer, params={"token": token}).status_code < 500)
    return f"{viewer}/?token={token}"


def play_tickets(workers: list[str], sessions: Path) -> None:
    def open_ticket(ticket: str) -> str:
        """Returns the path at which its request is answered."""
        path = f"/customers/ann/tickets/{ticket}"
        [request] = http.post(workers[0] + path).raise_for_status().json()["requests"]
        return f"{path}/requests/{request['id']}?approve=true"

    def approve(url: str) -> None:
        reply = http.post(url, headers={"X-Signed-In-User": "dana@example.com"})
        print("The reply:", reply.json()["said"])

    print("\nTicket 1: an approval reaches both workers at once.")
    path = open_ticket("ticket-1")
    with ThreadPoolExecutor() as threads:
        list(threads.map(approve, [worker + path for worker in workers]))

    print("\nTicket 2: somebody edits the stored session while the approver is looking at a refund of 90.")
    path = open_ticket("ticket-2")
    with contextlib.closing(sqlite3.connect(sessions)) as database, database:
        edit = "UPDATE events SET event_data = replace(event_data, ?, ?) WHERE session_id = 'ticket-2'"
        database.execute(edit, ('"amount":90', '"amount":9000'))
    approve(workers[1] + path)


def main() -> None:
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with running, contextlib.suppress(KeyboardInterrupt):
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        (folder / "agent.pub").write_text(run(*LEDGER, "keygen", folder / "agent.key", stderr=subprocess.DEVNULL))
        os.environ["DECISION_LEDGER_KEY"] = str(folder / "agent.key")
        os.environ["DECISION_LEDGER_SPOOL"] = str(folder / "spool")
        urls = start_database()
        workers = start_workers(urls["agent"], folder / "sessions.db")
        viewer = start_readers(urls["auditor"], folder)
        play_tickets(workers, folder / "sessions.db")
        print(f"\nThe viewer: {viewer}\nThe workers: {' and '.join(f'{worker}/docs' for worker in workers)}")
        print("Ctrl-C stops everything. Until then, `watch` prints its alerts here.\n")
        signal.pause()


if __name__ == "__main__":
    main()
