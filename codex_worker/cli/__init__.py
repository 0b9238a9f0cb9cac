"""The command. `app.py` declares it; each command's work is imported only when it is called."""

import atexit
import gc
import io
import sys

from codex_worker.errors import CodexWorkerError
from codex_worker.text import printable


def main() -> None:
    # Collecting during the imports and again at exit finds nothing, and takes a quarter of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from codex_worker.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Japanese title, in a locale that cannot show it
    try:
        app(prog_name="codex-worker")
    except CodexWorkerError as error:
        print(f"codex-worker: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_status)
