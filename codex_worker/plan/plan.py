"""A plan as it was read: its tasks with their dependencies, and the choice of some of them."""

import difflib
from collections.abc import Sequence

from codex_worker.errors import SetupError
from codex_worker.plan.context import Context
from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.labels import split_id
from codex_worker.plan.names import Meaning, Names
from codex_worker.plan.order import Stages, find_cycle, follows_flags
from codex_worker.plan.task import Task, fold
from codex_worker.plan.verify import verify_commands
from codex_worker.text import one_line

_Resolved = tuple[tuple[str, ...], tuple[str, ...]]
"""The ids that a task depends on, and its references that name nothing."""


class Plan:
    def __init__(self, document: Document, name: str, specs: tuple[str, ...] = ()) -> None:
        self._document, self._name, self._specs = document, name, specs
        self._context = Context(document)
        self._names = Names(document)
        self._resolved: dict[tuple[object, ...], _Resolved] = {}
        self._notes = list(document.oddities())
        self._declares = False
        self._by_flags = follows_flags(document)
        self._sections: dict[Entry, tuple[str, ...]] = {}
        self._declared = {entry: self._task(entry) for entry in document.tasks}
        self._stages = Stages.of(document, declared=self._declares)
        ordered = {task.id: task for task in self._stages.apply([t for t in self._declared.values() if t.runs_unasked])}
        self.by_id: dict[str, Task] = {task.id: ordered.get(task.id, task) for task in self._declared.values()}
        self.tasks: list[Task] = list(self.by_id.values())
        if cycle := find_cycle(list(ordered.values())):
            self._notes.append((self.by_id[cycle[0]].line - 1, _cycle_message(cycle)))
        self.warnings: list[str] = [f"{name}:{line + 1}: {note}" for line, note in sorted(self._notes)]

    def select(self, selectors: Sequence[str] = ()) -> list[Task]:
        """The open tasks that ids, ranges and headings name, in plan order. No selector means all.

        Optional tasks and work for a person are taken only where a selector names the task itself.
        """
        tasks, _ = self._choose(selectors)
        if cycle := find_cycle(tasks):
            raise SetupError(f"{self._name}: {_cycle_message(cycle)}")
        return self._stages.apply(tasks)

    def left_out(self, selectors: Sequence[str] = ()) -> list[Task]:
        """The open tasks that `select` passes over because they are optional or work for a person."""
        return self._choose(selectors)[1]

    def expand(self, selectors: Sequence[str]) -> list[Task]:
        """Every task that ids, ranges and headings name, whatever its state, in plan order."""
        chosen = {entry for selector in selectors for meaning in self._meanings(selector) for entry in meaning.tasks}
        return [self.by_id[task.id] for entry, task in self._declared.items() if entry in chosen]

    def find(self, text: str) -> Task | None:
        """The task with exactly this id or title. Of several, the open one."""
        wanted, (name, rest) = fold(text), map(fold, split_id(text.strip()))
        found = [
            task
            for entry, task in self._declared.items()
            if wanted in (fold(task.id), fold(task.title))
            or (name and name == fold(entry.label.id) and rest in ("", fold(task.title)))
        ]
        found = [task for task in found if task.open] or found[:1]
        if len(found) > 1:
            raise self._ambiguous(text, found)
        return found[0] if found else None

    def _choose(self, selectors: Sequence[str]) -> tuple[list[Task], list[Task]]:
        """The open tasks within `selectors` that run, and those that do not."""
        meanings = [meaning for selector in selectors for meaning in self._meanings(selector)]
        within = {entry for meaning in meanings for entry in meaning.tasks} if selectors else self._declared
        named = {meaning.entry for meaning in meanings}
        taken, left = [], []
        for entry, task in self._declared.items():
            if not task.open or entry not in within:
                continue
            if task.runs_unasked or entry in named:
                taken.append(task)
            else:
                left.append(task)
        return taken, left

    def _meanings(self, selector: str) -> list[Meaning]:
        """What each part of a selector names. Of several things with one name, it is the one with open work."""
        meanings = self._names.selector(selector)
        if not meanings and "," in selector:
            return [meaning for part in selector.split(",") if part.strip() for meaning in self._meanings(part)]
        if not meanings:
            raise self._unknown(selector)
        live = {meaning: tasks for meaning in meanings if (tasks := self._open(meaning))}
        if not live:
            return meanings
        first, *others = live
        if not set(live[first]).issuperset(task for other in others for task in live[other]):
            raise self._ambiguous(selector, [self._declared[tasks[0]] for tasks in live.values()])
        return [first]

    def _open(self, meaning: Meaning) -> list[Entry]:
        return [entry for entry in meaning.tasks if self._declared[entry].open]

    def _unknown(self, selector: str) -> SetupError:
        known = {fold(name): name for name in self._names.known()}
        close = difflib.get_close_matches(fold(selector), known, cutoff=0.5)
        hint = f"Did you mean {' or '.join(f'`{one_line(known[name], 60)}`' for name in close)}? " if close else ""
        outside = ", and `run --task TEXT` takes one from outside the plan" if " " in selector.strip() else ""
        return SetupError(
            f"{self._name} has no task, range or heading `{one_line(selector, 60)}`. {hint}"
            f"`codex-worker plan` lists the tasks{outside}."
        )

    def _ambiguous(self, text: str, tasks: list[Task]) -> SetupError:
        choices = ", ".join(f"{task.id} (line {task.line})" for task in tasks[:10])
        return SetupError(f"`{one_line(text, 60)}` fits several places in {self._name}: {choices}. Name tasks by id.")

    def _task(self, entry: Entry) -> Task:
        document = self._document
        above = document.above(entry)
        labels = [holder.label for holder in (*above, entry)]
        tags = {name: values for label in labels for name, values in label.tags.items() if values}
        texts = (*(text for holder in above for text in self._passed_down(holder)), *entry.label.depends)
        depends, unresolved = self._dependencies(entry, texts)
        body = document.body(entry)
        task = Task(
            id=document.ids[entry],
            key=document.keys[entry],
            title=entry.label.title,
            body=body,
            headings=tuple(holder.label.caption for holder in above),
            line=entry.node.line + 1,
            state=document.state(entry),
            depends=depends,
            unresolved=unresolved,
            role=tags.get("role", [None])[0],
            model=tags.get("model", [None])[0],
            effort=tags.get("effort", [None])[0],
            owns=tuple(tags.get("owns", ())),
            allow=tuple(tags.get("allow", ())),
            verify=verify_commands(f"{entry.label.title}\n{body}"),
            section=self._context.section(entry),
            details=self._context.details(entry),
            specs=self._specs,
            manual=tags.get("by", [""])[0].lower() == "human",
        )
        if task.state == "unknown":
            marker, box = entry.status.marker, entry.status.box
            said = f"[{box.text}]" if box and box.state == "unknown" else one_line(marker.text if marker else "", 40)
            problem = f"the unknown state `{said}`" if said else "no state"
            self._note(entry, f"{task.id} has {problem}, so it will not run. Write `cc:TODO`, or add to `markers`.")
        if task.open and unresolved:
            names = ", ".join(f"`{one_line(name, 60)}`" for name in unresolved[:10])
            self._note(entry, f"{task.id} depends on {names}, which names no single task. Correct or remove that.")
        return task

    def _passed_down(self, holder: Entry) -> Sequence[str]:
        """The dependencies that a container gives its tasks.

        Under a heading, "Dependencies:" is as often about packages or other projects, so what it says
        counts only where it names tasks of other sections.
        """
        if holder.node.kind != "heading":
            return holder.label.depends
        if holder not in self._sections:
            usable = []
            for text in () if self._by_flags else holder.label.depends:
                tasks, lost = self._names.dependency(text, holder)
                if lost:
                    self._note(holder, f"this section depends on `{one_line(text, 60)}`, which is not in the plan.")
                elif not any(holder.node.line < task.node.line < holder.node.end for task in tasks):
                    usable.append(text)
            self._sections[holder] = tuple(usable)
        return self._sections[holder]

    def _dependencies(self, entry: Entry, texts: tuple[str, ...]) -> _Resolved:
        """Tasks that declare the same dependencies share one tuple."""
        if not texts:
            return (), ()
        self._declares = True
        view = (texts, self._names.viewpoint(texts, entry))
        if view not in self._resolved:
            results = [self._names.dependency(text, entry) for text in texts]
            found = dict.fromkeys(task for tasks, _ in results for task in tasks)
            lost = tuple(dict.fromkeys(_as_written(name, texts) for _, names in results for name in names))
            # A phase or a wildcard may take in the task itself. Naming itself alone is a cycle.
            if entry in found and len(found) > 1:
                return tuple(self._document.ids[task] for task in found if task is not entry), lost
            self._resolved[view] = tuple(self._document.ids[task] for task in found), lost
        return self._resolved[view]

    def _note(self, entry: Entry, note: str) -> None:
        self._notes.append((entry.node.line, note))


def _as_written(name: str, texts: Sequence[str]) -> str:
    text = " ".join(texts)
    at = text.lower().find(name)
    return text[at : at + len(name)] if at >= 0 else name


def _cycle_message(cycle: list[str]) -> str:
    shown = cycle if len(cycle) <= 30 else [*cycle[:28], "…", cycle[-1]]
    return f"these tasks wait for each other: {' -> '.join(shown)}. Remove one of those dependencies."
