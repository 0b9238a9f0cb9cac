"""The pytest fixtures of the backend contract."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from codex_worker.codex import Backend
from codex_worker.testing.bench import Bench
from codex_worker.testing.model import ScriptedModel


class OnBench:
    """A base for test classes. A subclass adds a `backend` fixture, and its tests take `bench`."""

    pytestmark = [pytest.mark.anyio]

    @pytest.fixture
    def anyio_backend(self) -> str:
        return "asyncio"

    @pytest.fixture
    def bench(self, backend: Backend, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Bench]:
        for name in [name for name in os.environ if not name.startswith(("PATH", "LANG", "PYTEST_"))]:
            monkeypatch.delenv(name)
        with ScriptedModel() as model:
            variables = model.install(tmp_path / "home")
            for name, value in variables.items():
                monkeypatch.setenv(name, value)
            yield Bench(tmp_path.resolve(), backend, model, Path(variables["CODEX_HOME"], "config.toml"))
