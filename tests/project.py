"""A project with a plan, real Codex workers and a scripted model, driven through the command or the library."""

import json
import os
import subprocess
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import psutil
from anyio.from_thread import start_blocking_portal

from codex_worker import Orchestrator
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from codex_worker.testing import Turn
from tests.support import Checkout

AGENTS = "# House rules\nSmall steps, green tests.\n"


def makes(name, text="made", **more):
    """A turn that writes one file."""
    return Turn(f"echo {text} > {name}", **more)


def plan_entry(name, tags="", verify=None):
    lines = [f"- [ ] {name}: Make {name} `cc:TODO` {tags}".strip(), f"  - script <{name}>"]
    if verify:
        lines.append(f"  - Verify: `{verify}`")
    return "\n".join(lines) + "\n"


class Project(Checkout):
    def __init__(self, root, model):
        super().__init__(root)
        self.model = model
        self.settings = {}
        """Those that `create` adds to a config which does not have them."""
        self.events = []
        """All that the library's calls have emitted."""
        self._started = []

    def create(self, script, *, gate=None, config="", tags=None, verify=None, files=None):
        """Commit a plan with a task for each id in `script`. `gate` is a command, settings, or a list of those."""
        self.model.script.update({f"<{name}>": turns for name, turns in script.items()})
        plan = "".join(plan_entry(name, (tags or {}).get(name, ""), (verify or {}).get(name)) for name in script)
        lines = [f"gates = [{_gate_table(gate)}]"]
        lines += [f"{key} = {json.dumps(value)}" for key, value in self.settings.items() if f"{key} =" not in config]
        start = {"AGENTS.md": AGENTS, "Plans.md": plan, "codex-worker.toml": "\n".join([*lines, config, ""])}
        self.commit(start | (files or {}), "start")

    def edit(self, path, old, new):
        text = self.read(path)
        assert old in text
        self.write({path: text.replace(old, new)})

    # The command

    def cw(self, *args, expect=0):
        """Run the command, check its exit status unless `expect` is None, and return the finished process."""
        done = subprocess.run(
            ["codex-worker", *args], cwd=self.root, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert expect in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def start(self, *args):
        """Start the command, with its output in `output.log` beside the project."""
        with (self.root.parent / "output.log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._started.append(subprocess.Popen(["codex-worker", *args], cwd=self.root, **streams))
        return self._started[-1]

    # The library, which spares a test the start of a new Python

    def orchestrator(self, **options):
        return Orchestrator(self.root, on_event=self.events.append, **options)

    def run(self, *tasks, expect=0, **options):
        return _checked(anyio.run(self.orchestrator(tasks=tasks, **options).run), expect)

    @contextmanager
    def running(self, *tasks, expect=0, **options):
        """A run beside the block. It is awaited at the block's end or, if `expect` is None, interrupted."""
        with start_blocking_portal() as portal:
            run = portal.start_task_soon(self.orchestrator(tasks=tasks, **options).run)
            try:
                yield run
                if expect is not None:
                    wait([run])
                    _checked(run.result(), expect)
            finally:
                run.cancel()

    def approve(self, *ids, expect=0):
        """`expect` is for the run that this resumes, if none is live."""
        return _checked(anyio.run(self.orchestrator().approve, *ids), expect)

    def retry(self, *ids, expect=0, **options):
        return _checked(anyio.run(partial(self.orchestrator().retry, *ids, **options)), expect)

    def cancel(self, *ids):
        anyio.run(self.orchestrator().cancel, *ids)

    def undo(self, *ids):
        return anyio.run(self.orchestrator().undo, *ids)

    def heard(self, kind, **fields):
        """The events of that type whose fields have these values."""
        of_kind = (event for event in list(self.events) if event.type == kind)
        return [event for event in of_kind if all(getattr(event, name) == value for name, value in fields.items())]

    def warnings(self):
        return "\n".join(event.text for event in self.heard("notice", level="warning"))

    # What has come of it

    def store(self):
        return Store(Repository.locate(self.root).state_dir)

    def record(self, name):
        """The stored record of a task, or None before a run has taken it."""
        with self.store() as store:
            return next((record for record in store.tasks() if record.id == name), None)

    def outcome(self, name):
        record = self.record(name)
        return record and (record.state, record.reason)

    def state(self, name):
        record = self.record(name)
        return record and record.state

    def is_in_worktree(self, name, path):
        """Whether the worktree of the task's latest turn has this file."""
        record = self.record(name)
        return bool(record and record.folder and list(Path(record.folder).glob(f"*/{path}")))

    def turns(self, name):
        return self.model.turns(f"<{name}>")

    def turn_counts(self, *names):
        return [len(self.turns(name)) for name in names]

    def reviews(self, name):
        return self.model.reviews(f"<{name}>")

    def landed(self, path, branch="main"):
        return bool(self.git("ls-tree", branch, "--", path))

    def saved(self, path):
        """Whether some ref leads to a commit with this file."""
        return bool(self.git("log", "--glob=refs/*", "--format=%h", "--", path))

    def landed_ids(self):
        """The task of each commit on main after the first, oldest first. Its subject ends in the id."""
        subjects = self.git("log", "--reverse", "--format=%s", "main", "--").split("\n")
        return [subject.split()[-1] for subject in subjects[1:]]

    def ticked(self, branch=None):
        """The ids that are ticked in the checkout's plan, or in a branch's."""
        plan = self.git("show", f"{branch}:Plans.md") if branch else self.read("Plans.md")
        return [line[6:].partition(":")[0] for line in plan.splitlines() if line.startswith("- [x]")]

    def processes(self):
        """What was started for this project and still runs. Only such a process has its scratch HOME, or one in it."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.environ().get("HOME", "").startswith(os.environ["HOME"]):
                    found.append(process)
        return found

    def close(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()
        for process in self._started:
            process.wait()


def _gate_table(gate):
    if not gate:
        return ""
    if isinstance(gate, list):
        return ", ".join(map(_gate_table, gate))
    settings = {"name": "test"} | ({"run": gate} if isinstance(gate, str) else gate)
    pairs = (f"{key} = {json.dumps(value)}" for key, value in settings.items())
    return f"{{ {', '.join(pairs)} }}"


def _checked(result, expect):
    if result:
        outcomes = [f"{task.id}: {task.state}, {task.reason}, {task.detail}" for task in result.tasks]
        assert result.exit_status == expect, "\n".join([f"exit {result.exit_status}: {result.stopped}", *outcomes])
    return result
