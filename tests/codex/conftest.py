from pathlib import Path

import pytest

from codex_worker.codex import Codex
from tests.support import HOST_ENV

pytest.register_assert_rewrite("codex_worker.testing.contract", "codex_worker.testing.isolation")


@pytest.fixture
def codex():
    return Codex.find()


@pytest.fixture
def old_codex():
    assert "OLD_CODEX" in HOST_ENV, "Set OLD_CODEX to Codex 0.153.4, or run `make test-old-codex`."
    return Codex(Path(HOST_ENV["OLD_CODEX"]).absolute())
