"""The command. `app.py` declares it; each command's work is imported only when it is called."""

import atexit
import gc
import io
import sys

from codex_worker.errors import CodexWorkerError, SetupError
from codex_worker.text import printable


def main() -> None:
    if sys.platform == "win32":
        print("codex-worker: native Windows is not supported. Run it inside WSL 2 (`wsl --install`).", file=sys.stderr)
        sys.exit(SetupError.exit_status)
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
    except Exception as error:
        from codex_worker.crashes import report_crash

        print(f"codex-worker: {report_crash(error)}", file=sys.stderr)
        sys.exit(1)
