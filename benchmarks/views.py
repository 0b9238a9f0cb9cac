"""How soon each view shows a command that Codex has reported, and what the dashboard costs."""

import json
import os
import pty
import re
import statistics
import subprocess
import threading
import time
from contextlib import suppress

import psutil

from benchmarks.scratch import Scratch, scratch
from codex_worker.events import WorkerActed
from codex_worker.store import Store
from codex_worker.testing import Turn

COMMANDS = 20
IDLE_TASKS = 199


class View(threading.Thread):
    """A running command, and when each numbered mark first came out of it."""

    def __init__(self, project: Scratch, command: str, *, terminal: bool = False) -> None:
        super().__init__(name=command + (", dashboard" if terminal else ""))
        self.seen: dict[int, float] = {}
        self._reading, writing = pty.openpty() if terminal else os.pipe()
        argv, env = ["codex-worker", *command.split()], project.env | {"TERM": "xterm-256color"}
        self.process = psutil.Popen(argv, cwd=project.repo, env=env, stdin=subprocess.DEVNULL, stdout=writing)
        os.close(writing)
        self.start()

    def run(self) -> None:
        with suppress(OSError):  # how a terminal says that its program has ended
            while data := os.read(self._reading, 1 << 16):
                for mark in re.findall(rb"mark-(\d+)", data):
                    self.seen.setdefault(int(mark), time.time())
        os.close(self._reading)

    def share_of_a_core(self, seconds: float) -> float:
        before = sum(self.process.cpu_times()[:2])
        time.sleep(seconds)
        return (sum(self.process.cpu_times()[:2]) - before) / seconds


def measure(command: str, *, terminal: bool = False, with_watchers: bool = False) -> None:
    """One worker runs the commands and then fails, so that the tasks behind it only fill the dashboard."""
    calls = (json.dumps({"cmd": f"sleep 0.6 # mark-{number}"}) for number in range(COMMANDS))
    turn = Turn(proof="none", think=4, js="\n".join(f"await tools.exec_command({call});" for call in calls))
    behind = {f"W{number}": "T1" for number in range(IDLE_TASKS)}
    with scratch() as project:
        project.plan(dict.fromkeys(["T1", *behind], turn), "true", depends=behind)
        views = [View(project, command, terminal=terminal)]
        if with_watchers:
            while not project.model.turns("<T1>"):
                time.sleep(0.05)
            views += [View(project, "logs --follow"), View(project, "status --watch", terminal=True)]
            time.sleep(5)
            print(f"A dashboard of {IDLE_TASKS + 1} tasks takes {views[-1].share_of_a_core(8):.1%} of a core.")
        for view in views:
            view.join()
        with Store(project.repo / ".git" / "codex-worker") as store:
            commands = [e for _, e in store.events(1) if isinstance(e, WorkerActed) and e.kind == "command"]
    reported = {int(mark[1]): event.time for event in commands if (mark := re.search(r"mark-(\d+)", event.text))}
    for view in views:
        late = [view.seen[mark] - moment for mark, moment in reported.items()]
        print(f"{view.name:26} median {statistics.median(late):.3f} s, worst {max(late):.3f} s, of {len(late)}")


def main() -> None:
    measure("run", with_watchers=True)
    measure("run --json")
    measure("run", terminal=True)


if __name__ == "__main__":
    main()
