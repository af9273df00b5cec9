import pytest
import tenacity

from dalt_eval.sources import download
from simulators.hosts import serving


@pytest.fixture(autouse=True)
def hosts(monkeypatch):
    """Every test here talks to a loopback server, and retries without a delay."""
    monkeypatch.setattr(download, "BACKOFF", tenacity.wait_none())
    monkeypatch.delenv("DALT_GITHUB_TOKEN", raising=False)
    with serving() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
