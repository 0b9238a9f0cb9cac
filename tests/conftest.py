import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from codex_worker.testing import ScriptedModel
from tests.project import Project
from tests.support import HOST_ENV, Checkout

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a process."""
    return os.cpu_count() + 1


def pytest_runtest_setup(item):
    """A Codex worker or gate that runs this suite is in Codex's sandbox, where no second one can start."""
    starts_codex = {"project", "codex", "gated"} & set(item.fixturenames) or item.path.name == "test_demo.py"
    if starts_codex and HOST_ENV.get("CODEX_NETWORK_PROXY_ACTIVE"):
        pytest.skip("needs a sandbox of its own")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a scratch HOME and a scrubbed environment, so none can reach an account."""
    home = tmp_path / "home"
    home.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n[gc]\nauto = 0\n")
    for name in [name for name in os.environ if not name.startswith("PYTEST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{HOST_ENV['PATH']}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("LANG", "C.UTF-8")
    return home


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def checkout(tmp_path, home):
    """An empty repository on `main`, at a path with a space and Japanese in it."""
    return Checkout(tmp_path / "my リポ")


@pytest.fixture
def project(tmp_path, home):
    """An empty repository whose Codex talks to `project.model`."""
    with ScriptedModel() as model:
        model.install(home)
        project = Project(tmp_path / "my リポ", model)
        yield project
        project.close()
