"""Writing a file that becomes the user's own."""

import os
from collections.abc import Callable
from pathlib import Path

from codex_worker.errors import SetupError


def write_if_missing(path: Path, text: Callable[[], str]) -> bool:
    """Whether it was written. Whatever is there stays, even a link that leads nowhere."""
    if os.path.lexists(path):
        return False
    content = text()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(content)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}. Mend that and run `init` again.") from error
    return True
