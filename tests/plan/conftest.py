import textwrap

import pytest

from codex_worker.plan import PlanFile


@pytest.fixture
def write(tmp_path):
    """Writes a Plans.md from indented text and returns its `PlanFile`."""

    def write(text, **markers):
        path = tmp_path / "Plans.md"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
        return PlanFile(path, markers)

    return write


@pytest.fixture
def read(write):
    return lambda text, **markers: write(text, **markers).read()
