"""A plan as it was read: its tasks with their dependencies, and the choice of some of them."""

import difflib
from collections.abc import Iterable, Iterator, Sequence

from codex_worker.errors import SetupError
from codex_worker.plan.context import Context
from codex_worker.plan.dependencies import Declared, Dependencies
from codex_worker.plan.document import Document
from codex_worker.plan.entries import Entry
from codex_worker.plan.kinds import is_manual, is_optional
from codex_worker.plan.labels import split_id
from codex_worker.plan.names import Meaning, Names
from codex_worker.plan.oddities import find_oddities
from codex_worker.plan.order import infer_stages
from codex_worker.plan.stages import find_cycle
from codex_worker.plan.task import Task, fold
from codex_worker.plan.verify import verify_commands
from codex_worker.text import one_line


class Plan:
    def __init__(self, document: Document, name: str, specs: tuple[str, ...] = ()) -> None:
        self._document = document
        self._name = name
        self._specs = specs
        self._names = Names(document)
        self._context = Context(document)
        self._optional = set(filter(is_optional, document.tasks))
        self._dependencies = Dependencies(document, self._names, self._optional)
        self._oddities = find_oddities(document, self._context.detail_lines)
        self._declared = {entry: self._task(entry) for entry in document.tasks}
        self._stages = infer_stages(document, set(self._dependencies.declared))
        due = self._stages.apply([task for task in self._declared.values() if task.runs_unasked])
        self.by_id: dict[str, Task] = {task.id: task for task in (*self._declared.values(), *due)}
        self.tasks: list[Task] = list(self.by_id.values())
        self.warnings: list[str] = [f"{name}:{line + 1}: {note}" for line, note in sorted(self._notes())]

    def select(self, selectors: Sequence[str] = ()) -> list[Task]:
        """The open tasks that ids, ranges and headings name, in plan order. No selector means all.

        Optional tasks and work for a person are taken only where a selector names the task itself.
        """
        if not selectors:
            self._refuse_if_work_is_unread()
        tasks, _ = self._choose(selectors)
        if cycle := find_cycle(tasks):
            raise SetupError(f"{self._name}: {_cycle_message(cycle)}")
        return self._stages.apply(tasks)

    def left_out(self, selectors: Sequence[str] = ()) -> list[Task]:
        """The open tasks that `select` passes over because they are optional or work for a person."""
        return self._choose(selectors)[1]

    def unordered(self, tasks: Sequence[Task]) -> list[Task]:
        """Those of `tasks` that run beside the others only because the plan says nothing about their order."""
        if self._dependencies.declared or len(tasks) < 2:
            return []
        return [task for task in tasks if task.id not in self._stages.rank]

    def expand(self, selectors: Sequence[str]) -> list[Task]:
        """Every task that ids, ranges and headings name, whatever its state, in plan order."""
        return [self.by_id[self._document.ids[entry]] for entry in self._within(self._all_meanings(selectors))]

    def find(self, text: str) -> Task | None:
        """The task with exactly this id or title. Of several, the open one."""
        wanted = fold(text)
        name, rest = map(fold, split_id(text.strip()))

        def fits(entry: Entry, task: Task) -> bool:
            if wanted in (fold(task.id), fold(task.title)):
                return True
            return bool(name) and name == fold(entry.label.id) and rest in ("", fold(task.title))

        found = [task for entry, task in self._declared.items() if fits(entry, task)]
        found = [task for task in found if task.open] or found[:1]
        if len(found) > 1:
            raise self._ambiguous(text, found)
        return found[0] if found else None

    def _refuse_if_work_is_unread(self) -> None:
        """Keep a plan whose open boxes gave no task from passing for a finished one."""
        unread = [oddity for oddity in self._oddities if oddity.is_due or not self.tasks]
        if unread and not any(task.open for task in self.tasks):
            line, message, _ = unread[0]
            raise SetupError(f"{self._name} looks unfinished, but has no open task. Line {line + 1}: {message}")

    def _choose(self, selectors: Sequence[str]) -> tuple[list[Task], list[Task]]:
        """The open tasks within `selectors` that run, and those that do not."""
        meanings = self._all_meanings(selectors)
        named = {meaning.entry for meaning in meanings}
        taken, left = [], []
        for entry in self._within(meanings) if selectors else self._declared:
            task = self._declared[entry]
            if task.open and (task.runs_unasked or entry in named):
                taken.append(task)
            elif task.open:
                left.append(task)
        return taken, left

    def _within(self, meanings: list[Meaning]) -> list[Entry]:
        chosen = {entry for meaning in meanings for entry in meaning.tasks}
        return [entry for entry in self._declared if entry in chosen]

    def _all_meanings(self, selectors: Iterable[str]) -> list[Meaning]:
        return [meaning for selector in selectors for meaning in self._meanings(selector)]

    def _meanings(self, selector: str) -> list[Meaning]:
        """What each part of a selector names."""
        if meanings := self._names.selector(selector):
            return self._with_open_work(selector, meanings) or meanings
        if "," not in selector:
            raise self._unknown(selector)
        return self._all_meanings(filter(str.strip, selector.split(",")))

    def _with_open_work(self, selector: str, meanings: list[Meaning]) -> list[Meaning]:
        """Of the things that share a name, the one that holds all their open tasks."""
        live = {meaning: tasks for meaning in meanings if (tasks := self._open(meaning))}
        if not live:
            return []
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
        tags = _tags(entry)
        body = document.body(entry)
        details = self._context.details(entry)
        declared = self._dependencies.declared.get(entry, Declared())
        return Task(
            id=document.ids[entry],
            key=document.keys[entry],
            title=entry.label.title,
            body=body,
            headings=tuple(holder.label.caption for holder in entry.above()),
            line=entry.node.line + 1,
            state=document.state(entry),
            depends=declared.ids,
            unresolved=declared.unresolved,
            role=tags.get("role", [None])[0],
            model=tags.get("model", [None])[0],
            effort=tags.get("effort", [None])[0],
            owns=tuple(tags.get("owns", ())),
            allow=tuple(tags.get("allow", ())),
            verify=verify_commands(entry.label.title, body, details),
            section=self._context.section(entry),
            details=details,
            specs=self._specs,
            manual=is_manual(entry),
            optional=entry in self._optional,
        )

    def _notes(self) -> Iterator[tuple[int, str]]:
        """Every warning, with its line counted from 0."""
        yield from ((oddity.line, oddity.message) for oddity in self._oddities)
        yield from self._dependencies.notes
        for entry, task in self._declared.items():
            if task.state == "unknown":
                yield entry.node.line, _unknown_state_message(entry, task)
            if task.open and task.unresolved:
                yield entry.node.line, _unresolved_message(task)
        if cycle := find_cycle([task for task in self.tasks if task.open]):
            yield self.by_id[cycle[0]].line - 1, _cycle_message(cycle)


def _tags(task: Entry) -> dict[str, list[str]]:
    """Its own tags, over those of the entries above it."""
    labels = [entry.label for entry in (*task.above(), task)]
    return {name: values for label in labels for name, values in label.tags.items() if values}


def _unknown_state_message(entry: Entry, task: Task) -> str:
    box, marker = entry.status.box, entry.status.marker
    if box and box.state == "unknown":
        problem = f"the unknown state `[{box.text}]`"
    elif marker and marker.text:
        problem = f"the unknown state `{one_line(marker.text, 40)}`"
    else:
        problem = "no state"
    return f"{task.id} has {problem}, so it will not run. Write `cc:TODO`, or add to `markers`."


def _unresolved_message(task: Task) -> str:
    names = ", ".join(f"`{one_line(name, 60)}`" for name in task.unresolved[:10])
    return f"{task.id} depends on {names}, which names no single task. Correct or remove that."


def _cycle_message(cycle: list[str]) -> str:
    shown = cycle if len(cycle) <= 30 else [*cycle[:28], "…", cycle[-1]]
    return f"these tasks wait for each other: {' -> '.join(shown)}. Remove one of those dependencies."
