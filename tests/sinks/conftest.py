import sys

import pytest
from support.sinks import bigquery, local, postgres, web


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    emulator = bigquery.Emulator(tmp_path_factory.mktemp("emulator"))
    yield emulator
    emulator.close()


@pytest.fixture
def start(request, tmp_path):
    """Starts the far end of a sink by its name."""
    makers = {
        "postgres": lambda: postgres.Postgres(request.getfixturevalue("postgres_server")),
        "bigquery": lambda: bigquery.BigQuery(request.getfixturevalue("emulator")),
        "logging": web.Logging,
        "otlp": web.Otlp,
        "function": web.Function,
        "file": lambda: local.File(tmp_path),
        "stdout": local.Stdout,
    }

    def start(name):
        service = makers[name]()
        request.addfinalizer(service.close)
        return service

    return start


@pytest.fixture
def service(request, start):
    return start(request.param)


@pytest.fixture
def without_ca_roots(tmp_path_factory, monkeypatch):
    """As in a slim container."""
    if sys.platform != "linux":
        pytest.skip("only on Linux do variables say where the roots are")
    empty = tmp_path_factory.mktemp("roots")
    monkeypatch.setenv("SSL_CERT_DIR", str(empty))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
