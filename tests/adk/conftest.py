import pytest
from agent_decision_ledger.adk import DecisionLedgerPlugin, _internals
from support.adk import World
from support.stories import Story


@pytest.fixture(autouse=True)
def no_limits_from_other_tests(monkeypatch):
    monkeypatch.setattr(_internals, "limits", [])
    monkeypatch.setattr(_internals, "distrusted", set())


@pytest.fixture
def world_with(directory):
    """Makes a world whose runner has a ledger with these options."""
    return lambda **options: World([DecisionLedgerPlugin(directory, **options)])


@pytest.fixture
def w(world_with):
    yield world_with()
    assert _internals.limits == []


@pytest.fixture
def story(directory):
    return lambda: Story(directory)


@pytest.fixture
def adk_2():
    if _internals.IS_ADK_1:
        pytest.skip("needs ADK 2")
