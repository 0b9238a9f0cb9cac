"""What a repository's skills add to the start of each turn, as Codex reads each through a sandbox of its own."""

import statistics
from contextlib import suppress

import psutil

from benchmarks.scratch import scratch
from codex_worker.testing import Turn

TURNS = 3


def cpu_of_codex() -> float:
    """Of the app servers that we have running, with their finished helpers."""
    seconds = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "app-server" in process.cmdline():
                seconds += sum(process.cpu_times()[:4])
    return seconds


def measure(skills: int) -> float:
    costs: list[float] = []
    with scratch() as project:
        files = {f".agents/skills/s{n}/SKILL.md": f"---\nname: s{n}\ndescription: Help.\n---\n" for n in range(skills)}
        project.commit({"README.md": "", **files})
        for number in range(TURNS):  # one a run, so that no other Codex is starting meanwhile
            turn = Turn(f"touch {number}", before=lambda: costs.append(cpu_of_codex()))
            project.plan({f"T{number}": turn}, "true", config='review = "none"')
            project.run("codex-worker", "run")
    return statistics.median(costs)


if __name__ == "__main__":
    for count in (0, 1, 5, 20):
        print(f"{count:2} skills: {measure(count):.2f} CPU s before the first request", flush=True)
