"""What is said to a worker at each turn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from codex_worker.plan import Task
from codex_worker.templating import render

MAX_ANSWERS_CHARACTERS = 200_000


@dataclass(frozen=True, kw_only=True)
class Briefing:
    """All that the prompt of a turn can tell. The template gets each field by its name."""

    task: Task
    plan: str | None = None
    """The plan's path, if the task is from one."""
    briefed: bool = False
    """The thread has heard the task, and hears only what is new."""
    proven: bool = False
    read_only: bool = False
    has_dependants: bool = False
    answers: Mapping[str, str] = field(default_factory=dict)
    """What the workers of its dependencies reported, by id."""
    base_failures: Sequence[str] = ()
    has_work: bool = False
    reworded: bool = False
    failures: Sequence[str] = ()
    """What earlier attempts failed on, for a new thread that takes over."""
    moved_to: Path | None = None
    caught_up: Sequence[str] = ()
    """The subjects of the changes that have come into its folder since its last turn."""
    feedback: str = ""


@dataclass(frozen=True)
class Prompts:
    root: Path

    def turn(self, briefing: Briefing) -> str:
        share = MAX_ANSWERS_CHARACTERS // max(1, len(briefing.answers))
        answers = {name: answer[:share] for name, answer in briefing.answers.items()}
        values = vars(briefing) | {"answers": answers}
        return render("prompts/turn.md.j2", self.root, **values).strip()

    def feedback(self, cause: str, **values: object) -> str:
        """Why the work comes back, from `templates/prompts/feedback/<cause>.md.j2`."""
        return render(f"prompts/feedback/{cause}.md.j2", self.root, **values).strip()
