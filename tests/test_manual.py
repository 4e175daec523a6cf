"""Runs the Python examples of the README and the docs. A fragment is given the objects that it takes for granted."""

import ast
import inspect
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import claude_agent_sdk
import pytest
from agent_decision_ledger import Ledger
from agent_decision_ledger.adk import DecisionLedgerPlugin
from langchain.agents import create_agent
from support import claude, graphs

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "spec/README.md"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


# The tests of the commands run `investigating.md` on the incident that it describes.
# The tutorial has a test of its own.
@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if blocks(p, "python") and p.stem not in ("investigating", "tutorial")],
    ids=lambda p: p.stem,
)
async def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"ACCESS_KEY_ID": "none", "SECRET_ACCESS_KEY": "none", "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    query, program = claude_agent_sdk.query, claude.Program(claude.call("look"))
    monkeypatch.setattr(claude_agent_sdk, "query", lambda **arguments: query(**arguments, transport=program))
    names = {
        **{"DecisionLedgerPlugin": DecisionLedgerPlugin, "Ledger": Ledger, "prompt": "go"},
        **{"options": claude_agent_sdk.ClaudeAgentOptions(), "graph": create_agent(graphs.model())},
        "notary": SimpleNamespace(submit=print, witness=print),
    }
    for code in blocks(page, "python"):
        running = eval(compile(code, page.name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.isawaitable(running):
            await running
    if page.stem == "README":
        (commands,) = blocks(page, "sh")
        printed = subprocess.run(["sh", "-ec", commands], check=True, capture_output=True, text=True).stdout
        assert "REFUSED" in printed
        assert "verified: 1 entry" in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
