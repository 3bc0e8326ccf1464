import pytest


@pytest.fixture
def quick_store(monkeypatch):
    monkeypatch.setattr("aedstream.sinks.store._CHECK_S", 0.05)
    monkeypatch.setattr("aedstream.sinks.replay._IDLE_MS", 20)
