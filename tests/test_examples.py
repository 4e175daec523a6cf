import shutil
import subprocess
import sys
from pathlib import Path

from support.ledgers import command
from support.stories import Story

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
