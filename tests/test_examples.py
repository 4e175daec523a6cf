import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from support.ledgers import command
from support.sinks.gate import eventually
from support.sinks.postgres import programs
from support.stories import Story
from support.tutorial import follow_tutorial

ROOT = Path(__file__).parents[1]


def test_the_support_agent_tells_its_story_and_verifies(tmp_path):
    example = [sys.executable, ROOT / "examples/support_agent.py"]
    printed = subprocess.run(example, cwd=tmp_path, check=True, capture_output=True, text=True)
    story = Story(tmp_path / ".decision-ledger")
    assert story.words in ("call refused ask yes yes call refused", "call refused ask yes yes refused call")
    assert printed.stdout.count("The bank pays 900") == 1
    assert "PREVENTED" in printed.stdout
    assert [entry["authority"]["mode"] for entry in story["call"]] == ["agent-auth", "user-auth"]
    for words in ("by egress_guard (rule email.internal_only", "by supervisor@example.com", "verified: 10 entries"):
        assert words in printed.stdout
    assert printed.stderr == ""
    command("check", cwd=tmp_path)


def test_the_rust_example_verifies(directory):
    example = [Path(shutil.which("decision-ledger")).resolve().parent / "examples/record", directory]
    assert subprocess.run(example, check=True, capture_output=True, text=True).stdout == "3 entries, verified: true\n"
    assert Story(directory).words == "refused call"


def test_the_tutorial_prints_what_it_shows(tmp_path):
    follow_tutorial(
        lambda *words: subprocess.run(words, cwd=tmp_path, check=True, capture_output=True, text=True).stdout, tmp_path
    )


def test_the_production_example_pays_once_and_tells_what_it_prevented(tmp_path):
    programs()
    output = tmp_path / "output"
    with output.open("w") as file:
        example = subprocess.Popen([sys.executable, ROOT / "examples/production/start.py"], stdout=file, stderr=file)
    try:
        eventually(
            lambda: example.poll() is not None or all(words in output.read_text() for words in ["Ctrl-C", "90 → 9000"]),
            180,
        )
        assert example.poll() is None, output.read_text()
        viewer, token = re.search(r"The viewer: (\S+)/\?token=(\w+)", output.read_text()).groups()
        page = httpx.get(f"{viewer}/findings", headers={"Authorization": f"Bearer {token}"}, trust_env=False).text
        assert "issue_refund was prevented from running" in page
    finally:
        example.terminate()
        status = example.wait(60)
    assert (status, re.findall("The bank pays (.*)", output.read_text())) == (0, ["90."])
    assert "Traceback" not in output.read_text()
    with pytest.raises(httpx.ConnectError):
        httpx.get(viewer, trust_env=False)
