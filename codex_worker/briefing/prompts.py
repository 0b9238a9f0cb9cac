"""What is said to a worker at each turn, and about its work in a commit."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from codex_worker.plan import Task
from codex_worker.templating import render
from codex_worker.text import one_line, printable

TASK_TRAILER = "Codex-Task"
MAX_ANSWERS_CHARACTERS = 200_000
MAX_COMMIT_BODY_CHARACTERS = 2_000


@dataclass(frozen=True)
class Prompts:
    root: Path

    def turn(
        self,
        task: Task,
        *,
        briefed: bool,
        answers: Mapping[str, str],
        feedback: str,
        read_only: bool,
        has_work: bool,
        moved_to: Path | None,
        caught_up: bool,
    ) -> str:
        """The prompt of a turn. A thread that is `briefed` hears only what is new."""
        share = MAX_ANSWERS_CHARACTERS // max(1, len(answers))
        return render(
            "prompts/turn.md.j2",
            self.root,
            task=task,
            briefed=briefed,
            answers={name: answer[:share] for name, answer in answers.items()},
            feedback=feedback,
            read_only=read_only,
            has_work=has_work,
            moved_to=moved_to,
            caught_up=caught_up,
        ).strip()

    def feedback(self, cause: str, **values: object) -> str:
        """Why the work comes back, from `templates/prompts/feedback/<cause>.md.j2`."""
        return render(f"prompts/feedback/{cause}.md.j2", self.root, **values).strip()

    def commit_message(self, task: Task, answer: str, proof: str) -> str:
        # Quoted, so that no line of a worker's can pass for a trailer.
        said = [f"> {line}".rstrip() for line in printable(answer[:MAX_COMMIT_BODY_CHARACTERS]).splitlines()]
        title = one_line(task.title, 1000)
        message = render("commit.txt.j2", self.root, task=task, title=title, subject=one_line(title, 68), said=said)
        return f"{message.strip()}\n\n{TASK_TRAILER}: {task.key}\nAgents-Summary: {one_line(proof, 300)}\n"
