"""The views of real runs, through the installed command."""

import json
import os
import pty
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from typing import get_args

import pytest

from codex_worker.events import Event, parse_event
from codex_worker.testing import Turn
from tests.project import makes
from tests.support import until
from tests.views.samples import HOSTILE

pytestmark = pytest.mark.slow

MANUAL = Path(__file__).parents[2] / "docs" / "watching.md"


class Watcher(threading.Thread):
    """A running command, and what it has printed so far."""

    def __init__(self, project, *args, terminal=False, **env):
        super().__init__(daemon=True)
        self._data = b""
        self._reading, writing = pty.openpty() if terminal else os.pipe()
        streams = {"stdin": subprocess.DEVNULL, "stdout": writing, "stderr": writing}
        env = os.environ | {"TERM": "xterm-256color"} | env
        self.process = subprocess.Popen(["codex-worker", *args], cwd=project.root, env=env, **streams)
        os.close(writing)
        self.start()

    def run(self):
        with suppress(OSError):  # how a terminal says that its program has ended
            while data := os.read(self._reading, 1 << 16):
                self._data += data
        os.close(self._reading)

    @property
    def text(self):
        return self._data.decode(errors="replace")

    def finish(self):
        self.join()
        return self.process.wait()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


def waits_for(path):
    return f"until test -e '{path}'; do sleep 0.05; done"


def status_of(project):
    return json.loads(project.cw("status", "--json").stdout)


def test_before_any_run(project):
    assert status_of(project) == {"run": None, "tasks": []}
    assert "codex-worker run" in project.cw("status", "--watch").stdout
    for command in ("logs", "report"):
        assert "codex-worker run" in project.cw(command, expect=2).stderr
    assert not (project.root / ".git" / "codex-worker").exists()


def test_plain_status_imports_nothing_heavy(project):
    argv = [sys.executable, "-X", "importtime", "-m", "codex_worker", "status"]
    imported = subprocess.run(argv, cwd=project.root, capture_output=True, text=True, check=True).stderr
    assert "codex_worker.cli.status" in imported
    assert not re.findall(r"\| +(rich|jinja2|codex_worker\.events|codex_worker\.pipeline)$", imported, re.MULTILINE)


def test_a_refusal_on_a_terminal_is_only_its_message(project):
    watcher = Watcher(project, "run", terminal=True)
    assert watcher.finish() == 2
    assert watcher.text.startswith("codex-worker: ")
    assert "\x1b" not in watcher.text


def test_every_view_shows_a_command_and_gate_output_while_they_run(project, tmp_path):
    worker_may_end, gate_may_end = tmp_path / "worker", tmp_path / "gate"
    gate = f"test -e a || exit 0; echo gate-$((40+2)); {waits_for(gate_may_end)}"
    project.create({"T1": [Turn(f"{waits_for(worker_may_end)}; touch a # the-mark")]}, gate=gate)
    run = Watcher(project, "run", terminal=True)
    until(lambda: project.record("T1"))
    dashboard = Watcher(project, "status", "--watch", terminal=True, NO_COLOR="1")
    plain, as_json = Watcher(project, "status", "--watch"), Watcher(project, "status", "--watch", "--json")
    logs = Watcher(project, "logs", "T1", "--follow")
    views = [run, dashboard, plain, as_json, logs]
    until(lambda: all("the-mark" in view.text for view in views))
    assert status_of(project)["run"]["state"] == "live"

    worker_may_end.touch()
    until(lambda: "gate-42" in logs.text)
    gate_may_end.touch()
    assert [view.finish() for view in views] == [0] * 5

    colour = re.compile(r"\x1b\[(\d+;)*[39][0-8][;m]")
    assert colour.search(run.text)
    assert not colour.search(dashboard.text)
    assert "\x1b" not in plain.text + logs.text
    assert run.text.rindex("\x1b[?25h") > run.text.rindex("\x1b[?25l"), "the cursor is left hidden"
    assert all("1 done" in view.text for view in (run, dashboard, plain))
    assert parse_event(as_json.text.splitlines()[-1]).type == "run_ended"


def test_a_troubled_run_in_every_view(project, tmp_path):
    script = {
        "T1": [makes("a", proof="wrong"), Turn("echo '<img src=x onerror=1>' > a", say=HOSTILE)],
        "T2": [makes("bad")],
        "T3": [makes("c")],
        "T4": [Turn("echo '# x' >> codex-worker.toml")],
    }
    gate = r"printf '<b>\033[2Jgate says %s\n' no; test ! -e bad"
    project.create(script, gate=gate, config="max_attempts = 2", tags={"T3": "depends:T2"})
    project.write({"Plans.md": project.read("Plans.md").replace("Make T1", 'Make <u onclick="1">日本語</u>')})

    said = project.cw("run", "--branch", "side", expect=1).stdout
    summary = said[said.rindex("\n\nT1") :]
    assert re.search(r"T1 +done .*日本語.*2 turns, 5.2k tokens", summary)
    assert re.search(r"T2 +failed .*\n +gate_failed: test failed\n +next: codex-worker retry T2", summary)
    assert re.search(
        r"T3 +blocked .*\n +dependency: .*\n( +built on T2\n)? +once .*: codex-worker run --branch side", summary
    )
    assert re.search(r"T4 +review .*\n +suspect: .*\n +next: codex-worker show T4", summary)
    assert "Reviews took 2,100 of them" in summary

    status = status_of(project)
    assert [(task["state"], task["reason"]) for task in status["tasks"]] == [
        *(("done", None), ("failed", "gate_failed"), ("blocked", "dependency"), ("review", "suspect"))
    ]
    assert all(f"`{field}`" in MANUAL.read_text() for field in (*status["run"], *status["tasks"][0]))

    project.cw("approve", "T4", expect=1)
    logs = project.cw("logs", "t2").stdout
    assert logs.count("| <b>gate says no") >= 2
    assert "[T1]" not in logs
    assert not set("\x1b\x07\x9b\u202e") & set(said + logs + project.cw("logs", "T1").stdout)

    page = Page(project.cw("report").stdout.strip())
    assert not page.tags & {"script", "img", "u", "link", "iframe"}
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert "\x1b" not in page.text
    for text in (
        *('<u onclick="1">日本語</u>', "<script>alert(1)</script>", "+<img src=x onerror=1>", "<b>gate says no"),
        *("proof_mismatch: its hash", "HASH:", "codex-worker.toml:3: ", "Run 1, earlier", "codex-worker retry T2"),
    ):
        assert text in page.text
    assert "existing folder" in project.cw("report", "--output", "no/such/file.html", expect=2).stderr


def test_a_run_with_nothing_to_do_does_not_hide_the_one_that_did_the_work(project):
    project.create({"T1": [makes("a")]})
    project.cw("run")
    assert "No open tasks" in project.cw("run").stdout
    assert "echo made > a" in project.cw("logs").stdout
    assert "+made" in Page(project.cw("report").stdout.strip()).text
    assert "Tasks: 1 done" in project.cw("wait").stdout


def test_a_task_that_retry_brings_into_a_live_run_has_its_title(project):
    waits = Turn("sleep 600")
    project.create({"T1": [Turn(proof="none"), waits], "T2": [waits]})
    project.cw("run", "T1", expect=1)
    run = Watcher(project, "run", "T2", terminal=True)
    until(lambda: project.turns("T2"))
    project.cw("retry", "T1")
    until(lambda: "Make T1" in run.text)
    project.cw("cancel")
    assert run.finish() == 1


def test_json_lines_and_nothing_else(project):
    project.create({"T1": [makes("a")]}, gate="true")
    events = [parse_event(line) for line in project.cw("run", "--json").stdout.splitlines()]
    assert (events[0].type, events[-1].type, events[-1].usage.total) == ("run_started", "run_ended", 3150)


def test_the_manual_has_every_event_and_field():
    table = MANUAL.read_text().partition("## JSON Lines")[2].partition("\n## ")[0]
    rows = {row.split("`")[1]: row for row in table.splitlines() if row.startswith("| `")}
    for event in get_args(get_args(Event)[0]):
        row = rows[event.model_fields["type"].default]
        assert all(f"`{field}`" in row for field in event.model_fields.keys() - {"type", "time"}), row


def test_a_run_outlives_its_reader(project):
    project.create({"T1": [makes("a")]})
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["codex-worker", "run"], cwd=project.root, **streams) as run:
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == (b"", 0)
    assert project.landed("a")


def test_a_run_outlives_a_terminal_that_stops_taking_output(project, tmp_path):
    project.create({"T1": [Turn(f"{waits_for(tmp_path / 'go')}; touch a")]})
    reading, writing = pty.openpty()
    with subprocess.Popen(["codex-worker", "run"], cwd=project.root, stdout=writing, stderr=subprocess.PIPE) as run:
        os.close(writing)
        os.read(reading, 1)
        os.close(reading)
        (tmp_path / "go").touch()
        assert (run.stderr.read(), run.wait()) == (b"", 0)
    assert project.landed("a")


def test_the_report_quotes_the_gate_that_failed_and_not_a_talkative_later_one(project):
    project.create({"T1": [makes("bad")]})
    lint = "test ! -e bad || { echo lint-$((6*7)); false; }"
    gates = f'[{{ name = "lint", run = "{lint}" }}, {{ name = "test", run = "seq 5000" }}]'
    project.commit({"codex-worker.toml": f"gates = {gates}\nmax_attempts = 1\n"})
    assert "test passed on T1" in project.cw("run", "--review", "pm", expect=1).stdout
    text = Page(project.cw("report").stdout.strip()).text
    assert "lint-42" in text
    assert "4999" not in text


def test_a_dead_run_is_called_dead_and_ends_its_watchers(project):
    project.create({"T1": [Turn("sleep 600")]})
    run = project.start("run", "--review", "pm")
    until(lambda: project.turns("T1"))
    watchers = [Watcher(project, "status", "--watch", terminal=True), Watcher(project, "logs", "--follow")]
    until(lambda: all("sleep 600" in watcher.text for watcher in watchers))
    run.kill()
    for watcher in watchers:
        assert watcher.finish() == 0
        assert re.search(r"died.*codex-worker run --review pm", watcher.text)
    assert status_of(project)["run"]["state"] == "died"
    assert "This run died" in Page(project.cw("report").stdout.strip()).text


def test_a_spent_budget_is_in_the_summary_with_a_command_that_resumes(project):
    names = ["T1", "T2", "T3", "T4"]  # at 2,100 tokens each, what the first run leaves fits into the second
    project.create({name: [makes(name)] for name in names}, config='parallel = 1\nreview = "none"')
    said = project.cw("run", "--token-budget", "6000", expect=1).stdout
    assert "Stopped: The budget of 6,000 tokens is spent" in said
    project.cw(*re.search(r"pending tasks: codex-worker (.*)", said)[1].split())
    assert project.ticked() == names
    assert "4 done" in project.cw("status").stdout
    project.cw("run", "--task", "<T1> once more", "--no-plan-update", expect=None)
    assert "4 tasks done in earlier runs" in project.cw("status").stdout


def test_the_question_about_a_task_outside_the_plan_is_asked_once(project):
    project.create({})
    project.model.script["<X>"] = [makes("x")]
    assert project.cw("run", "--task", "Make <X>").stdout.count("--add-to-plan") == 1
    assert "--add-to-plan" in project.cw("wait").stdout


def test_a_dry_run_names_what_a_run_would_leave_or_pass_over(project):
    project.create({"T1": [Turn(say="GAVE_UP: no")], "T2": [makes("b")]}, tags={"T2": "depends:T1"})
    assert "once that is fixed: codex-worker run" in project.cw("run", expect=1).stdout
    project.write({"Plans.md": project.read("Plans.md") + "- [ ] T3: Later `cc:later`\n"})
    done = project.cw("run", "--dry-run")
    assert "Would leave T1 as it is (failed). To move it on: codex-worker retry T1" in done.stdout
    assert "leave T2" not in done.stdout and "T3 has the unknown state" in done.stderr


def test_a_check_of_no_commits_says_so(project):
    project.create({})
    assert "no change was screened" in project.cw("check", "main").stdout


def test_status_does_not_call_a_plan_finished_when_the_last_run_took_nothing_of_it(project):
    project.create({"T1": [makes("a")], "T2": [makes("b")]})
    project.write({"Plans.md": project.read("Plans.md").replace("[ ] T1", "[x] T1")})
    assert "No open tasks among those named" in project.cw("run", "T1").stdout
    assert project.cw("status").stdout.startswith("The last run has no tasks to show.")


def test_a_dry_run_names_the_reviewer_what_is_left_out_and_the_allow_that_a_task_needs(project):
    project.create({}, config='review_model = "gpt-x"\nreview_effort = "high"')
    plan = "- [ ] T1: Add .github/workflows/ci.yml\n  - Verify: `make ci`\n- [ ] T2: Tell the team by:human\n"
    project.write({"docs/tasks.md": plan})
    said = project.cw("run", "--dry-run", "--plan", "docs/tasks.md").stdout
    for part in ("review: codex, on gpt-x at high effort", "add allow:.github/workflows/ci.yml", "`make ci`"):
        assert part in said
    assert re.search(r"Work for a person.*\n +T2", said)

    project.write({"docs/tasks.md": plan.replace("ci.yml", "ci.yml allow:.github/workflows/ci.yml")})
    data = json.loads(project.cw("run", "--dry-run", "--json", "--plan", "docs/tasks.md", "--review", "pm").stdout)
    assert (data["tasks"][0]["protected_paths"], data["left_out"], data["review"]["mode"]) == ([], ["T2"], "pm")
    assert "Tell the team" in project.cw("plan", "--plan", "docs/tasks.md").stdout


def test_the_summary_gives_review_tokens_apart_or_says_that_nobody_reviewed(project):
    project.create({"T1": [makes("a")], "T2": [makes("b")]})
    reviewed = project.cw("run", "T1").stdout
    assert "3,150 tokens" in reviewed and "Reviews took 1,050" in reviewed and "nobody checked" not in reviewed
    unreviewed = project.cw("run", "--review", "none").stdout
    assert "nobody checked" in unreviewed and "Reviews took" not in unreviewed


def test_new_failures_are_told_from_known_ones_in_every_view(project):
    tests = "import pathlib\ndef test_old(): assert 0\ndef test_new(): assert not pathlib.Path('bad').exists()\n"
    gate = "python -B -m pytest -q -p no:cacheprovider"
    script = {"T1": [makes("a")], "T2": [makes("bad")]}
    project.create(script, gate=gate, config="max_attempts = 1", files={"test_it.py": tests})
    summary = project.cw("run", expect=1).stdout.partition("\n\n")[2]
    assert re.search(r"gate_failed: test failed: \S*test_new\n", summary)
    assert re.search(r"1 known failure:\n +\S*test_old", summary) and "run --allow-known-failures" in summary
    shown = project.cw("show", "T2").stdout
    assert re.search(r"> test failed: \S*test_new\n", shown)
    assert set(re.findall(r"Newly failing: \S*(test_\w+)", Page(project.cw("report").stdout.strip()).text)) == {
        "test_new"
    }

    project.git("branch", "theirs", status_of(project)["tasks"][1]["commit"])
    assert re.search(
        r"failing:\n +\S*test_new\n.*base too:\n +\S*test_old\n", project.cw("check", "main", "theirs", expect=1).stdout
    )
    [result] = json.loads(project.cw("check", "main", "theirs", "--json", expect=1).stdout)["gates"]
    assert len(result["tests"]["failed"]) == 2 and "passed" not in result["tests"]


def test_a_pause_is_in_every_view_while_it_lasts(project):
    project.create({"T1": [makes("a")]})
    spent = {"type": "usage_limit_reached", "message": "Spent.", "resets_at": int(time.time()) + 7200}
    project.model.refusal = lambda: (429, spent)
    run = Watcher(project, "run", terminal=True)
    until(lambda: project.record("T1"))
    told = project.cw("wait").stdout
    assert told.startswith("PAUSED: ")
    views = [project.cw(*command.split()).stdout for command in ("status", "logs", "show T1")]
    for text in (told, *views, Page(project.cw("report").stdout.strip()).text):
        assert "waiting for the model until " in text
    until(lambda: "waiting for the model until " in run.text)
    assert status_of(project)["run"]["pauses"][0]["cause"] == "model"

    project.model.refusal = lambda: None
    assert run.finish() == 0 and "resumed" in run.text
    assert "waiting" not in project.cw("status").stdout


def test_decisions_take_several_tasks(project):
    gives_up = Turn(say="GAVE_UP: no")
    project.create({name: [gives_up, makes(name)] for name in ("T1", "T2", "T3")})
    assert "codex-worker retry --failed" in project.cw("run", "--review", "pm", expect=1).stdout
    project.cw("retry", "--failed", expect=3)
    assert "codex-worker retry T2 T3" in project.cw("cancel", "T2", "T3").stdout
    project.cw("approve", "T1", expect=1)
    said = project.cw("undo", "T1").stdout
    assert f"Reverted in {project.git('rev-parse', 'main')[:7]}" in said and not project.ticked()
    assert "Open again: T1." in said and "pull request" not in said


def test_undo_says_that_the_pull_request_still_has_the_work(project):
    project.create({"T1": [makes("a")], "T2": [makes("b")]})
    project.run(branch="shop")
    with project.store() as store:
        store.save_run(replace(store.run(), pull_request="https://example.invalid/pull/1"))
    said = project.cw("undo", "T1-T2").stdout
    assert "Open again: T1, T2." in said and "until you push shop" in said


def test_an_unexpected_error_is_one_line_and_a_log(project, tmp_path):
    project.create({})
    program = "import codex_worker.cli.status as s; s.read_status = None; from codex_worker.cli import main; main()"
    argv, env = [sys.executable, "-c", program, "status"], os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(argv, cwd=project.root, env=env, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1 and line.startswith("codex-worker: Unexpected TypeError")
    assert "Traceback" in Path(line.rpartition(" are in ")[2]).read_text()
