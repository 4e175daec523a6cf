import os
import sys

import pytest

# Google's and AWS's clients would otherwise probe the cloud metadata address.
os.environ.update(
    NO_GCE_CHECK="true",
    GCE_METADATA_HOST="127.0.0.1:9",
    GOOGLE_API_USE_CLIENT_CERTIFICATE="false",
    AWS_EC2_METADATA_DISABLED="true",
    LANGSMITH_TRACING="false",
)


def allow_loopback_only(event, arguments):
    host = None
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        raise RuntimeError(f"tests may reach only this machine, not {host}")


sys.addaudithook(allow_loopback_only)


@pytest.fixture(autouse=True)
def own_key(tmp_path_factory, monkeypatch):
    """No test reads or makes the developer's key, or writes to their ledger."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("DECISION_LEDGER_SPOOL", str(tmp_path_factory.mktemp("spool")))
    for ending in ("", "_KEY", "_NOTIFY", "_PUBLIC_URL", "_TOKEN"):
        monkeypatch.delenv(f"DECISION_LEDGER{ending}", raising=False)


@pytest.fixture
def directory(tmp_path):
    """Where the test's ledger goes. It does not exist yet."""
    return tmp_path / "ledger"


@pytest.fixture(scope="session")
def postgres_server():
    from support.sinks import postgres

    server = postgres.Server("fsync=off")
    yield server
    server.close()


@pytest.fixture(scope="session", autouse=True)
def every_entry_fits_the_schema(tmp_path_factory):
    """Once, at the end, so that it also sees what shared fixtures and other processes wrote."""
    yield
    from support.schema import misfits

    _, found = misfits(tmp_path_factory.getbasetemp())
    assert not found, "\n".join(found)
