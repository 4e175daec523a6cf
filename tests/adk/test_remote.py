"""A real remote agent, on a loopback server."""

import asyncio
import socket

import pytest
from support.adk import blocked_content, call
from support.ledgers import command

pytest.importorskip("a2a")


@pytest.fixture
async def remote(w):
    import httpx
    import uvicorn
    from google.adk.a2a.utils.agent_to_a2a import to_a2a
    from google.adk.agents.remote_a2a_agent import RemoteA2aAgent

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        app = to_a2a(w.gated(call("pay", amount=5), name="far"), host="127.0.0.1", port=port)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        serving = asyncio.create_task(server.serve([listener]))
        async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
            card = f"http://127.0.0.1:{port}/.well-known/agent-card.json"
            yield lambda **fields: RemoteA2aAgent(name="remote", agent_card=card, httpx_client=client, **fields)
        server.should_exit = True
        await serving


@pytest.mark.parametrize(("confirmed", "words"), [(True, "ask yes call"), (False, "ask no")])
async def test_a_remote_call_that_waits_for_approval_has_not_run(w, story, directory, remote, confirmed, words):
    await w.run(remote(before_agent_callback=lambda **_: None))
    assert (story().words, story().out_of_view["boundary"]) == ("ask", "remote_agent")
    await w.confirm(confirmed)
    found = story()
    assert (found.words, len(w.truth.ran)) == (words, confirmed)
    links = {(entry["step"], entry["confirmation_id"]) for entry in found.entries if entry.get("decision")}
    assert links == {(1, found.ask["confirmation_id"])}
    command("check", "--ledger", directory)


async def test_a_remote_agent_that_a_callback_blocked_never_left_the_view(w, story, remote):
    await w.run(remote(before_agent_callback=[lambda **_: None, blocked_content]))
    assert (story().words, story()["out_of_view"]) == ("blocked", [])
