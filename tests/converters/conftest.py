import pytest

from ct2serve.converters.folder import trial


@pytest.fixture
def no_trial(monkeypatch):
    """Saves a process for each conversion, in tests that run the model themselves or not at all."""
    monkeypatch.setattr(trial, "find_fault", lambda *_: None)
