"""The command. `app.py` declares it; each command's work is imported only when it is called."""

import io
import sys

from codex_worker.errors import CodexWorkerError
from codex_worker.text import printable


def main() -> None:
    from codex_worker.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Japanese title, in a locale that cannot show it
    try:
        app(prog_name="codex-worker")
    except CodexWorkerError as error:
        print(f"codex-worker: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
