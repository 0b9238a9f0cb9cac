"""Makes docs/images/ from a run of the demo. Needs Chromium on PATH: python docs/pictures.py"""

import io
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from codex_worker.api.logs import find_logs
from codex_worker.cli.views.dashboard import draw
from codex_worker.cli.views.model import RunView
from codex_worker.cli.views.terminal import as_news
from codex_worker.events import Event, RunStarted

IMAGES = Path(__file__).resolve().parent / "images"
COLUMNS, CELL_WIDTH, LINE_HEIGHT, PADDING = 80, 9, 20, 20
COLOURS = ("181c23", "f5706c", "4cc276", "e2aa3c", "5596f6", "b48cf5", "3cc2d2", "e3e7ed")
PAGE = f"""<!doctype html><meta charset="utf-8">
<body style="margin: {PADDING}px; background: {{background}}; color: {{foreground}}">
<pre style="margin: 0; font: 15px/{LINE_HEIGHT}px 'DejaVu Sans Mono', Menlo, monospace">{{code}}</pre>"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        project, page = Path(folder, "tally"), Path(folder, "page.html")
        command = [sys.executable, "-m", "codex_worker"]
        subprocess.run([*command, "demo", "--keep", project], check=True, stdout=subprocess.DEVNULL)

        night, _morning = find_logs(project, "T6")
        html, lines = dashboard(list(night.events()))
        page.write_text(html)
        photograph(page, "dashboard.png", COLUMNS * CELL_WIDTH + 2 * PADDING, lines * LINE_HEIGHT + 2 * PADDING)

        subprocess.run([*command, "report", "--output", page], cwd=project, check=True, stdout=subprocess.DEVNULL)
        page.write_text(page.read_text().replace('id="task-T3"', 'id="task-T3" open'))  # as after a click
        photograph(page, "report.png", 1040, 1740)


def dashboard(events: list[Event]) -> tuple[str, int]:
    """The terminal at its busiest moment, as HTML, and its number of lines."""
    lines = max(screens(events), key=interest)
    console = Console(file=io.StringIO(), record=True, width=COLUMNS)
    console.print(*lines, sep="\n")
    colours = [(red, green, blue) for red, green, blue in map(bytes.fromhex, COLOURS)]
    theme = TerminalTheme(colours[0], colours[-1], colours)
    height = console.export_text(clear=False).count("\n")  # a long line wraps
    return console.export_html(theme=theme, code_format=PAGE, inline_styles=True), height


def screens(events: list[Event]) -> Iterator[list[Text]]:
    started, *rest = events
    assert isinstance(started, RunStarted)
    run, news = RunView(started), []
    for event in rest:
        run.apply(event)
        news += filter(None, [as_news(event)])
        yield [*news, *draw(run, run.time, COLUMNS - 1, 23)]


def interest(lines: list[Text]) -> int:
    """The mandated command is passed over, as it shows where our Python is installed."""
    text = "\n".join(line.plain for line in lines)
    sights = ("  done ", "  working ", "  pending ", "is running", "  $ ", "  edits ", "(gate_failed)", "flaky", "(on ")
    return 0 if sys.prefix[:12] in text else sum(sight in text for sight in sights)


def photograph(page: Path, name: str, width: int, height: int) -> None:
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser:
        sys.exit("Chromium is not on PATH. Install it, as with `apt install chromium`.")
    # Chromium's own sandbox does not start as root, and the page is ours.
    options = ["--headless", "--no-sandbox", "--disable-background-networking", "--hide-scrollbars"]
    options += [f"--user-data-dir={page.parent / 'browser'}", f"--window-size={width},{height}", "--disable-lcd-text"]
    subprocess.run([browser, *options, f"--screenshot={IMAGES / name}", page.as_uri()], check=True, capture_output=True)
    print(IMAGES / name)


if __name__ == "__main__":
    main()
