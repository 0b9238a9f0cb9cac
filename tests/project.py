"""A project with a plan, real Codex workers and a scripted model, driven through the installed command."""

import json
import os
import subprocess
from contextlib import suppress

import psutil

from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from codex_worker.testing import Turn
from tests.support import Checkout

AGENTS = "# House rules\nSmall steps, green tests.\n"


def makes(name, text="made", **more):
    """A turn that writes one file."""
    return Turn(f"echo {text} > {name}", **more)


class Project(Checkout):
    def __init__(self, root, model):
        super().__init__(root)
        self.model = model
        self._started = []

    def create(self, script, *, gate=None, config="", tags=None, files=None):
        """Commit a plan with a task for each id in `script`. With no `gate`, no gate runs."""
        self.model.script.update({f"<{name}>": turns for name, turns in script.items()})
        tasks = (f"- [ ] {name}: Make {name} `cc:TODO` {(tags or {}).get(name, '')}".strip() for name in script)
        plan = "".join(f"{line}\n  - script <{name}>\n" for name, line in zip(script, tasks, strict=True))
        gates = f'[{{ name = "test", run = {json.dumps(gate)} }}]' if gate else "[]"
        start = {"AGENTS.md": AGENTS, "Plans.md": plan, "codex-worker.toml": f"gates = {gates}\n{config}\n"}
        self.commit(start | (files or {}), "start")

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

    def record(self, name):
        """The stored record of a task, or None before a run has taken it."""
        with Store(Repository.locate(self.root).state_dir) as store:
            return next((record for record in store.tasks() if record.id == name), None)

    def outcome(self, name):
        record = self.record(name)
        return record and (record.state, record.reason)

    def turns(self, name):
        return self.model.turns(f"<{name}>")

    def landed(self, path, branch="main"):
        return bool(self.git("ls-tree", branch, "--", path))

    def saved(self, path):
        """Whether some ref leads to a commit with this file."""
        return bool(self.git("log", "--all", "--format=%h", "--", path))

    def ticked(self):
        return [line[6:].partition(":")[0] for line in self.read("Plans.md").splitlines() if line.startswith("- [x]")]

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
