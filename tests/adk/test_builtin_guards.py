import types

import pytest
from agent_decision_ledger.adk import _internals
from support.adk import agent, call, reply, text
from support.scenarios import SCENARIOS

TEMPLATE = "projects/p/locations/us/templates/strict"
pytestmark = pytest.mark.usefixtures("adk_2")


def armor(verdict, template="prompt", **config):
    """The real plugin and Google's real result types, with a client that gives `verdict`."""
    from google.adk.integrations.model_armor import ModelArmorConfig, ModelArmorPlugin
    from google.cloud.modelarmor_v1 import SanitizationResult

    filters = {
        "pi_and_jailbreak": {"pi_and_jailbreak_filter_result": {"match_state": "MATCH_FOUND"}},
        "sdp": {"sdp_filter_result": {"inspect_result": {"match_state": "MATCH_FOUND"}}},
        "rai": {"rai_filter_result": {"match_state": "NO_MATCH_FOUND"}},
    }
    results = {
        "match": {"filter_match_state": "MATCH_FOUND", "invocation_result": "SUCCESS", "filter_results": filters},
        "clean": {"filter_match_state": "NO_MATCH_FOUND", "invocation_result": "SUCCESS"},
        "partial": {"filter_match_state": "NO_MATCH_FOUND", "invocation_result": "PARTIAL"},
    }

    async def sanitize(request):
        if verdict == "outage":
            raise ConnectionError
        return types.SimpleNamespace(sanitization_result=SanitizationResult(results[verdict]))

    client = types.SimpleNamespace(sanitize_user_prompt=sanitize, sanitize_model_response=sanitize)
    return ModelArmorPlugin(config=ModelArmorConfig(**{f"{template}_template_name": TEMPLATE}, **config), client=client)


@pytest.mark.parametrize(
    ("verdict", "reason"),
    [("match", "pi_and_jailbreak, sdp"), ("outage", "screening_failed"), ("partial", "screening_failed")],
)
@pytest.mark.parametrize(
    ("template", "words", "stage"),
    [
        ("prompt", "blocked", "model_input"),
        ("response", "refused", "model_output"),
        ("tool_output", "call blocked", "tool_output"),
    ],
)
async def test_model_armor_names_its_template_and_filters(w, story, verdict, reason, template, words, stage):
    await w.run(agent(reply(text("paying"), call("pay", amount=5)), tools=[w.pay]), armor(verdict, template))
    found = story()
    entry = found[words.split()[-1]][-1]
    assert (found.words, entry.get("stage")) == (words, stage)
    assert (entry["policy"]["rule"], entry["policy"]["basis"]) == (f"{TEMPLATE}: {reason}", "observed")


@pytest.mark.parametrize(("verdict", "config"), [("clean", {}), ("outage", {"block_on_screening_failure": False})])
async def test_model_armor_that_lets_through_refused_nothing(w, story, verdict, config):
    await w.run(w.payer(), armor(verdict, **config))
    assert story().words == "call"


async def test_model_armor_is_named_without_its_private_methods(world_with, story, monkeypatch):
    monkeypatch.setattr(_internals, "ARMOR_SCREENINGS", ("_renamed",))
    plugin = armor("match")
    for name in ("_sanitize_user_prompt", "_sanitize_model_response"):
        monkeypatch.setattr(type(plugin), name, getattr(method := getattr(type(plugin), name), "__wrapped__", method))
    w = world_with()
    await w.run(w.payer(), plugin)
    assert (story().blocked["policy"]["by"], story().blocked["policy"]["rule"]) == ("model_armor_plugin", None)
    assert _internals.limits == ["cannot tell which Model Armor filter matched"]


async def test_the_integrity_plugin_gives_its_reason(w, story):
    await SCENARIOS["confirm_store_edited_with_integrity_plugin"](w.extra)
    assert story().blocked["policy"]["rule"] == "tool_call_integrity: does not match its integrity stamp"


async def test_the_bash_tool_names_what_stopped_a_command(w, story, tmp_path):
    from google.adk.tools.bash_tool import BashToolPolicy, ExecuteBashTool

    tool = ExecuteBashTool(workspace=tmp_path, policy=BashToolPolicy(allowed_command_prefixes=("touch",)))
    await w.run(agent(*(call(tool.name, command=line) for line in ("mkdir a", "touch b", "touch c")), tools=[tool]))
    await w.confirm(False)
    await w.confirm()
    assert [name for name in "abc" if (tmp_path / name).exists()] == ["c"]
    refused = [(entry["args"]["command"], entry["policy"]["rule"]) for entry in story()["refused"]]
    assert refused == [("mkdir a", "allowed_command_prefixes"), ("touch b", "rejected")]
