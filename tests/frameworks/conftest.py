import json
import os
from pathlib import Path

import pytest
from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport
from support.bedrock import serving


@pytest.fixture(autouse=True)
def no_program_and_no_logged_fault(monkeypatch, caplog, request):
    """Claude's program is never started, and no adapter hides a fault of its own in the log."""
    monkeypatch.setattr(SubprocessCLITransport, "__init__", None)
    yield
    faults = [record.getMessage() for record in caplog.get_records("call") if record.exc_info]
    assert not [fault for fault in faults if "decision ledger could not" in fault]


@pytest.fixture
def recording():
    """The path and the records of a recording that other people published."""
    if not (folder := os.environ.get("FRAMEWORK_RECORDINGS")):
        pytest.skip("FRAMEWORK_RECORDINGS names no folder of recordings")

    def read(name):
        path = Path(folder, f"{name}.jsonl")
        return path, [json.loads(line) for line in path.read_text().splitlines()]

    return read


@pytest.fixture(scope="session")
def running_service():
    with serving() as service:
        yield service


@pytest.fixture
def service(running_service):
    running_service.requests, running_service.status = [], 200
    return running_service


@pytest.fixture
def unwritable(tmp_path):
    (tmp_path / "file").touch()
    return tmp_path / "file" / "ledger"
