"""Drains a backlog into PostgreSQL with `ship`, and loads the same rows into the same table with plain `COPY`.

python benchmarks/drain_postgres.py target/release/decision-ledger [ENTRIES]
"""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

from agent_decision_ledger import Ledger

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support.sinks.postgres import PASSWORD, Server

ROUNDS = 2


def write_backlog(directory: Path, entries: int) -> None:
    with Ledger(directory, durability="write") as ledger:
        for number in range(entries // 2):
            call = {
                "decision": "tool_call",
                "tool": f"tool_{number % 20}",
                "args": {"order": number, "note": "refund for a damaged parcel"},
                "session_id": f"session-{number // 10}",
                "user_id": f"user-{number // 50}",
                "invocation_id": f"e-{uuid.uuid4()}",
                "model_rationale": {"text": "The customer asked for a refund, and the order qualifies. " * 3},
            }
            ledger.outcome(ledger.record(call), result="done")


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    """Sampled from Linux's high-water mark, because `getrusage` would count this script's memory too."""
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in status if line.startswith("VmHWM"))])
        time.sleep(0.02)
    assert process.returncode == 0
    return peak / 1024


def main(command: str, entries: int, scratch: Path, server: Server) -> None:
    write_backlog(ledger := scratch / "ledger", entries)
    url = f"postgresql://admin:{PASSWORD}@127.0.0.1:{server.port}/postgres?sslmode=disable"
    subprocess.run([command, "doctor", url], check=True, capture_output=True)
    rows, empty = server.folder / "rows", "TRUNCATE decision_ledger; CHECKPOINT"
    for _ in range(ROUNDS):
        server.sql("postgres", empty)
        for cursor in ledger.glob("*/*.cursor"):
            cursor.unlink()
        began = time.perf_counter()
        peak = peak_megabytes(subprocess.Popen([command, "ship", "--ledger", ledger, "--to", url]))
        shipped = entries / (time.perf_counter() - began)
        assert int(server.sql("postgres", "SELECT COUNT(*) FROM decision_ledger")) == entries
        server.sql("postgres", f"COPY decision_ledger TO '{rows}'; {empty}")
        began = time.perf_counter()
        server.sql("postgres", f"COPY decision_ledger FROM '{rows}'")
        copied = entries / (time.perf_counter() - began)
        print(f"ship {shipped:,.0f}/s in {peak:.0f} MB; COPY {copied:,.0f}/s; ratio {shipped / copied:.2f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = folder
        postgres = Server()
        try:
            main(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 200_000, Path(folder), postgres)
        finally:
            postgres.close()
