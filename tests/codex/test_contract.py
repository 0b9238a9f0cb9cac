import pytest

from codex_worker.codex import open_backend
from codex_worker.testing.contract import BackendContract


class TestAppServer(BackendContract):
    steers = True


class TestExec(BackendContract):
    @pytest.fixture
    async def backend(self, codex):
        return await open_backend("exec", codex)


@pytest.mark.old_codex
class TestMcp(BackendContract):
    @pytest.fixture
    async def backend(self, old_codex):
        return await open_backend("mcp", old_codex)
