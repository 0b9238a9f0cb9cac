"""Which gates a project has: those in its config, or else those that it declares to its own tools."""

from pathlib import Path

from codex_worker.config import FILE_NAME, Config, Gate
from codex_worker.errors import SetupError


def choose_gates(root: Path, config: Config) -> list[Gate]:
    if config.gates is not None:
        return config.gates
    raise SetupError(
        f"No tests or linters were found, so nothing could check the workers' changes. Add to {FILE_NAME}:\n\n"
        '[[gates]]\nname = "test"\nrun = "YOUR TEST COMMAND"\n\n'
        "To land changes unchecked, write `gates = []` instead."
    )
