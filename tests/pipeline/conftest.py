import pytest

from codex_worker.pipeline import pauses
from tests.pipeline.support import Latch


@pytest.fixture
def project(project, monkeypatch):
    """Without a reviewer, unless a test asks for one, and with pauses that are soon over."""
    project.settings = {"review": "none", "max_wait": 60}
    monkeypatch.setattr(pauses, "FIRST_INTERVAL", 0.1)
    return project


@pytest.fixture
def latch(tmp_path):
    latch = Latch(tmp_path / "latch")
    yield latch
    latch.open()
