"""Every command, option and line of help. Imports stay inside the commands, so that each pays only for itself."""

from contextlib import suppress
from operator import methodcaller
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from codex_worker.cli.run_options import given_options, takes_run_options
from codex_worker.errors import CodexWorkerError

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, no_args_is_help=True)


def _known_ids(incomplete: str) -> list[str]:
    from codex_worker.api.status import read_status

    with suppress(CodexWorkerError):
        return [record.id for record in read_status(Path.cwd()).tasks if record.id.startswith(incomplete)]
    return []


_ID = Argument(metavar="ID", help="As `status` shows it.", autocompletion=_known_ids)
_IDS = Argument(metavar="ID", help="Ids as `status` shows them, or ranges.", autocompletion=_known_ids)
_REFS = Argument(metavar="ID[@COMMIT]", help="As `show` and `wait` give them.", autocompletion=_known_ids)
Id = Annotated[str, _ID]
OptionalId = Annotated[str | None, _ID]
Ids = Annotated[list[str], _IDS]
OptionalIds = Annotated[list[str] | None, _IDS]
Selection = Annotated[list[str] | None, Argument(metavar="ID", help="Ids, ranges or headings of the plan.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Detach = Annotated[bool, Option("--detach", help="Run in the background; follow with `wait`.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"codex-worker {version('codex-worker')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run the tasks of Plans.md through parallel Codex workers, and land only what passes the gates.

    \b
    Examples:
      codex-worker demo               see it work, with no account
      codex-worker init               set this repository up
      codex-worker run --parallel 3   run every open task
    """


@app.command()
@takes_run_options
def run(
    *,
    detach: Detach = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would run, and change nothing.")] = False,
    as_json: Json = False,
    codex: Annotated[bool, Option("--codex", help="No effect: lets `/ultrawork --codex` pass through.")] = False,
    **values: Any,
) -> None:
    """Run open tasks, land them, and tick them.

    Exit status: 0 all done, 1 something failed or is blocked, 2 bad usage or set-up, 3 only reviews are outstanding,
    130 interrupted. Running it again resumes wherever it stopped.

    \b
    Examples:
      codex-worker run
      codex-worker run T1 2.1-2.4 "Phase 3"
      codex-worker run --task "Add a --quiet flag"
      codex-worker run --branch feature --pr
      codex-worker run --review pm --detach
    """
    from codex_worker.cli.dry_run import print_preview
    from codex_worker.cli.run import start

    options = given_options(values)
    if dry_run:
        return print_preview(Path.cwd(), options, as_json)
    raise typer.Exit(start(Path.cwd(), lambda o: o.run(), detach=detach, as_json=as_json, **options))


@app.command()
def status(
    watch: Annotated[bool, Option("--watch", help="Follow the live run.")] = False, as_json: Json = False
) -> None:
    """Show the state of each task.

    \b
    Example:
      codex-worker run --detach && codex-worker status --watch
    """
    from codex_worker.cli.status import show_status

    show_status(Path.cwd(), watch, as_json)


@app.command()
def wait(timeout: Annotated[float, Option(min=0, metavar="SECONDS", help="Give up after this long.")] = 540) -> None:
    """Wait until a review is due, or the run has paused or ended."""
    from codex_worker.cli.wait import print_news

    print_news(Path.cwd(), timeout)


@app.command()
def show(task_id: Id) -> None:
    """Show a task's verdict, findings and change."""
    from codex_worker.cli.show import show_task

    show_task(Path.cwd(), task_id)


@app.command()
def logs(
    task_id: OptionalId = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Print more as it comes.")] = False,
) -> None:
    """Print the transcript of a task, or of the last run.

    \b
    Example:
      codex-worker logs T2 --follow
    """
    from codex_worker.cli.logs import show_logs

    show_logs(Path.cwd(), task_id, follow)


@app.command()
def report(output: Annotated[Path | None, Option(metavar="FILE", help="Where to write it.")] = None) -> None:
    """Write the last run up as one HTML file.

    \b
    Example:
      codex-worker report --output run.html
    """
    from codex_worker.cli.report import write_report

    write_report(Path.cwd(), output)


@app.command()
def approve(ids: Annotated[list[str], _REFS], detach: Detach = False, as_json: Json = False) -> None:
    """Let held changes land, with the work that waits behind them.

    With @COMMIT, a change that is no longer the one you read is refused. A live run takes the decision. With none,
    their run resumes, with its options.

    \b
    Example:
      codex-worker approve T1@3f9c2ab71e T3
    """
    from codex_worker.cli.run import start

    said = f"Approved {' '.join(ids)}."
    raise typer.Exit(start(Path.cwd(), lambda o: o.approve(*ids), detach=detach, as_json=as_json, confirmation=said))


@app.command()
def retry(
    ids: OptionalIds = None,
    failed: Annotated[bool, Option("--failed", help="Take every failed task.")] = False,
    feedback: Annotated[str | None, Option(metavar="TEXT", help="What the worker is told.")] = None,
    feedback_file: Annotated[Path | None, Option(metavar="FILE", help="The same, from a file.")] = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Send tasks back to their workers, with fresh attempts.

    \b
    Examples:
      codex-worker retry T2 --feedback "Handle the empty list too"
      codex-worker retry --failed
    """
    from codex_worker.cli.run import start
    from codex_worker.text import read_text

    if feedback is not None and feedback_file:
        raise typer.BadParameter("Give --feedback or --feedback-file, not both.")
    text = read_text(feedback_file) if feedback_file else feedback or ""
    named = ids or []
    said = f"Sent back {' '.join(named) or 'the failed tasks'}."
    action = methodcaller("retry", *named, feedback=text, failed=failed)
    raise typer.Exit(start(Path.cwd(), action, detach=detach, as_json=as_json, confirmation=said))


@app.command()
def steer(task_id: Id, text: Annotated[str, Argument(metavar="TEXT", help="What the worker is told.")]) -> None:
    """Tell a worker something in the middle of its turn."""
    from codex_worker.cli.steer import steer_worker

    steer_worker(Path.cwd(), task_id, text)


@app.command()
def cancel(ids: OptionalIds = None) -> None:
    """Cancel tasks, or the live run. Work so far is kept."""
    from codex_worker.cli.cancel import cancel_work

    cancel_work(Path.cwd(), ids or [])


@app.command()
def undo(ids: Ids) -> None:
    """Revert landed tasks, and open them again in the plan.

    The revert goes through the gates like any change. If other tasks build on these, nothing is changed.
    """
    from codex_worker.cli.undo import undo_tasks

    undo_tasks(Path.cwd(), ids)


@app.command("open")
def open_(task_id: Id) -> None:
    """Get a worktree with a task's work, to edit by hand."""
    from codex_worker.cli.open import open_task

    open_task(Path.cwd(), task_id)


@app.command()
def plan(
    ids: Selection = None,
    plan_file: Annotated[str | None, Option("--plan", metavar="FILE", help="The plan to read.")] = None,
    as_json: Json = False,
) -> None:
    """Show the plan's tasks and the order they would run in."""
    from codex_worker.cli.plan import show_plan

    show_plan(Path.cwd(), ids or [], as_json, plan_file)


@app.command()
def check(
    base: Annotated[str, Argument(metavar="BASE", help="The commit to compare with.")],
    head: Annotated[str, Argument(metavar="HEAD", help="The commit to judge.")] = "HEAD",
    as_json: Json = False,
) -> None:
    """Run the gates and the tamper screen on any commits.

    Exit status: 0 clean, 1 a gate failed, 3 findings.

    \b
    Example:
      codex-worker check main my-branch
    """
    from codex_worker.cli.check import check_range

    raise typer.Exit(check_range(Path.cwd(), base, head, as_json))


@app.command()
def init() -> None:
    """Write the starter files and skills that are missing."""
    from codex_worker.cli.init import initialize

    initialize(Path.cwd())


@app.command()
def doctor() -> None:
    """Check that a run would work here, and say how to fix it."""
    from codex_worker.cli.doctor import examine

    raise typer.Exit(examine(Path.cwd()))


@app.command()
def demo(
    keep: Annotated[Path | None, Option(metavar="FOLDER", help="Make the project there, and leave it.")] = None,
) -> None:
    """Run a small project on a scripted model: no account needed."""
    from codex_worker.cli.demo import run_demo

    raise typer.Exit(run_demo(keep))


@app.command()
def clean(
    unlanded: Annotated[bool, Option("--unlanded", help="Also drop the work of tasks that have not landed.")] = False,
) -> None:
    """Free worktrees and old logs."""
    from codex_worker.cli.clean import clean_up

    clean_up(Path.cwd(), unlanded)
