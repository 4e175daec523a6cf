import pytest
from agent_decision_ledger import Ledger
from support import browsing


@pytest.fixture(scope="session")
def chromium():
    with browsing.chromium() as driver:
        yield driver


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    chromium.get_log("browser")


@pytest.fixture
def ledger(directory, monkeypatch):
    """A ledger that the command finds by default."""
    monkeypatch.setenv("DECISION_LEDGER", str(directory))
    with Ledger(directory, durability="write") as ledger:
        yield ledger


@pytest.fixture(scope="session")
def staged(tmp_path_factory):
    from support import incident

    home = tmp_path_factory.mktemp("incident")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        patch.delenv("DECISION_LEDGER_KEY", raising=False)
        incident.stage(home / "ledger")
    return home


@pytest.fixture
def incident(staged, monkeypatch):
    """The staged incident, which no test may change."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(staged / "config"))
    monkeypatch.setenv("DECISION_LEDGER", str(staged / "ledger"))
    return staged / "ledger"
