import pytest


@pytest.fixture(autouse=True)
def _seeded_control_groups(monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 2**bits // 3)
