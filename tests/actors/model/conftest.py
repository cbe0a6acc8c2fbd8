import pytest

from wakeful.actors.transactions import signals


@pytest.fixture(autouse=True)
def every_signal_is_offered(monkeypatch):
    """The oracle knows a signal by its payload, so none is withheld here. `test_signals.py` covers that."""
    monkeypatch.setattr(signals, "_is_offered", lambda *_: True)
