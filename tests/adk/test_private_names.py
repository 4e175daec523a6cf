"""Without any one of ADK's private names, the agent runs as before and the ledger says less, never something false."""

import subprocess
import sys
import weakref
from pathlib import Path

import pytest
from agent_decision_ledger.adk import _credentials, _internals, _probes
from google.adk.tools import FunctionTool
from support.adk import agent, call
from support.scenarios import SCENARIOS
from support.stories import Story


def rename(monkeypatch, name):
    """From the plugin's side, the same as ADK renaming it."""
    monkeypatch.setattr(_internals, name, "_renamed_by_adk")
    monkeypatch.setattr(_probes, "_gates", weakref.WeakKeyDictionary())


def unwrap(monkeypatch, cls, name):
    monkeypatch.setattr(cls, name, getattr(getattr(cls, name), "__wrapped__", getattr(cls, name)))


@pytest.mark.parametrize(
    ("name", "scenario", "words", "evidence", "mode"),
    [
        ("INVOKE_FUNCTION", "plain", "call", "dispatched", "unknown"),
        ("RUN_AUTHENTICATED", "auth_api_key", "call", "entered", "agent-auth"),
        ("INVOCATION_CONTEXT", "confirm_approved", "ask yes call", "entered", "unknown"),
        ("INVOCATION_CONTEXT", "rationale_parallel", "call call", "entered", "unknown"),
        ("CREDENTIALS_MANAGER", "auth_api_key", "call", "entered", "unknown"),
        ("CREDENTIALS_MANAGER", "auth_google_fixed_user_token", "call", "entered", "unknown"),
        ("AUTH_CONFIG", "auth_user_consent", "call", "entered", "unknown"),
        ("HEADER_PROVIDER", "auth_openapi_header_provider_overrides", "call", "dispatched", "unknown"),
        ("DEFERS_RESPONSE", "long_running", "call", "entered", "unknown"),
    ],
)
async def test_a_missing_name_weakens_the_entry(
    world_with, story, monkeypatch, caplog, name, scenario, words, evidence, mode
):
    without = await SCENARIOS[scenario]()
    rename(monkeypatch, name)
    truth = await SCENARIOS[scenario](world_with().extra)
    found = story()
    assert (truth.ran, truth.errors) == (without.ran, [])
    assert (found.words, found.call["evidence"], found.call["authority"]["mode"]) == (words, evidence, mode)
    assert len(found["outcome"]) == len(found["call"])
    warnings = [record for record in caplog.records if record.name == "agent_decision_ledger"]
    assert len(warnings) == len(_internals.limits) == (name not in ("RUN_AUTHENTICATED", "DEFERS_RESPONSE"))


async def test_a_limit_is_listed_in_the_next_setup(world_with, story, monkeypatch):
    rename(monkeypatch, "INVOKE_FUNCTION")
    await SCENARIOS["plain"](world_with().extra)
    assert story().setup["setup"]["limits"] == _internals.limits != []


@pytest.mark.parametrize(
    "name", ["MCP_SESSIONS", "MCP_CONNECTION", "REST_TOOL", "CONNECTOR_SCHEME", "CONNECTOR_CREDENTIAL"]
)
def test_a_credential_that_cannot_be_read_is_unknown(monkeypatch, name):
    from google.adk.tools.application_integration_tool.integration_connector_tool import IntegrationConnectorTool
    from google.adk.tools.mcp_tool import McpTool, StreamableHTTPConnectionParams
    from google.adk.tools.mcp_tool.mcp_session_manager import MCPSessionManager
    from mcp.types import Tool
    from support.scenarios.authority import API_KEY, API_KEY_SCHEME, openapi_tools

    if name.startswith("MCP"):
        connection = StreamableHTTPConnectionParams(url="http://127.0.0.1:9", headers={"x-api-key": "key-1"})
        tool = McpTool(mcp_tool=Tool(name="t", inputSchema={}), mcp_session_manager=MCPSessionManager(connection))
    else:
        rest = openapi_tools("http://127.0.0.1:9", API_KEY_SCHEME, API_KEY).tools[0].get_tool("fetch")
        tool = IntegrationConnectorTool(*["x"] * 8, rest_api_tool=rest)
    assert _credentials.observe(tool)["credential"]["kind"] == "configured"
    rename(monkeypatch, name)
    assert _credentials.observe(tool) is None
    assert len(_internals.limits) == 1


async def test_a_probe_that_stays_silent_never_makes_a_refusal(world_with, story, monkeypatch):
    w = world_with()
    _probes.install(FunctionTool(w.pay))
    unwrap(monkeypatch, FunctionTool, _internals.INVOKE_FUNCTION)  # as if ADK had found another way to the body
    await w.run(agent(call("pay", amount=1), call("pay", amount=2), tools=[w.pay]))
    assert [(entry["args"], entry["evidence"]) for entry in story()["call"]] == [
        ({"amount": 1}, "reported"),
        ({"amount": 2}, "dispatched"),
    ]


@pytest.mark.usefixtures("adk_2")
async def test_a_generator_that_is_not_seen_to_start_is_reported(world_with, story, monkeypatch):
    def count():
        yield 1

    rename(monkeypatch, "RUN_GENERATOR")
    unwrap(monkeypatch, FunctionTool, "_run_generator_as_node")
    await world_with().run(agent(call("count"), tools=[count]))
    assert (story().words, story().call["evidence"]) == ("call", "reported")


UNTAPPED = """
import asyncio, functools, sys
from google.adk.agents import LlmAgent
from google.adk.plugins.plugin_manager import PluginManager

# ADK still works, and neither tap finds what it expects.
moved = {name: method for name, method in vars(PluginManager).items() if name.startswith("run_")}
for name in moved:
    delattr(PluginManager, name)
PluginManager.__getattr__ = lambda manager, name: functools.partial(moved[name], manager)
for name, getter in list(vars(LlmAgent).items()):
    if name.endswith("_callbacks"):
        setattr(LlmAgent, name, type("Getter", (), {"__get__": lambda _, agent, cls, get=getter.fget: get(agent)})())

from support.scenarios import SCENARIOS
from agent_decision_ledger.adk import DecisionLedgerPlugin

for name in sys.argv[2:]:
    assert not asyncio.run(SCENARIOS[name]([DecisionLedgerPlugin(f"{sys.argv[1]}/{name}")])).errors
"""


def test_without_the_taps_calls_are_true_and_refusers_unknown(tmp_path):
    stories = {
        "plain": "call",
        "plugin_denies": "refused",
        "callback_denies": "refused",
        "confirm_approved": "ask yes call",
    }
    subprocess.run([sys.executable, "-c", UNTAPPED, tmp_path, *stories], cwd=Path(__file__).parents[1], check=True)
    assert {name: Story(tmp_path / name).words for name in stories} == stories
    found = Story(tmp_path / "callback_denies")
    assert (found.refused["policy"]["source"], found.refused.get("checks")) == ("unknown", None)
    assert _internals.CALLBACKS_UNSEEN in found.setup["setup"]["limits"]
