from pathlib import Path

import pytest

from codex_worker.codex import Codex, open_backend
from tests.support import HOST_ENV

pytest.register_assert_rewrite("codex_worker.testing.contract", "codex_worker.testing.isolation")


@pytest.fixture
def codex():
    return Codex.find()


@pytest.fixture
def old_codex():
    assert "OLD_CODEX" in HOST_ENV, "Set OLD_CODEX to Codex 0.153.4, or run `make test-old-codex`."
    return Codex(Path(HOST_ENV["OLD_CODEX"]).absolute())


@pytest.fixture
def wrapped(codex, tmp_path):
    """Makes a Codex out of a shell script, in which `codex` is the real one."""

    def wrap(script):
        path = tmp_path / "wrapped-codex"
        path.write_text(f'#!/bin/sh\ncodex() {{ "{codex.path}" "$@"; }}\n{script}\n')
        path.chmod(0o755)
        return Codex(path)

    return wrap


@pytest.fixture
async def backend(codex):
    return await open_backend("app-server", codex)
