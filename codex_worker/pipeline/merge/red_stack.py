"""What becomes of a red stack in the merge queue, once no work is left that could turn it green."""

from dataclasses import dataclass, field

from codex_worker.gates import GateResult
from codex_worker.pipeline.checks.changes import Candidate, Culprit, Target
from codex_worker.pipeline.checks.failures import GREEN, failures_in, listed, names_of, new_failures
from codex_worker.pipeline.merge.merger import Merger
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import Tasks
from codex_worker.records import Key


@dataclass
class RedStack:
    merger: Merger
    tasks: Tasks
    _looked_at_again: set[Target] = field(init=False, default_factory=set)

    def resolve(self) -> bool:
        """Take one step. False if there is no stack."""
        queue = self.merger.queue
        if not (stack := queue.stack):
            return False
        report = queue.reports[stack[-1].target]
        # Each change has passed, so whatever the sum adds to the base's failures was expected.
        expected = new_failures(report, queue.reports.get(queue.tip, GREEN))
        tests_first = [candidate for candidate in stack if queue.changes[candidate.key].expects_red]
        if expected and tests_first:
            self._resolve_tests_first(stack, self._author(tests_first, expected), expected)
        elif queue.tip not in self._looked_at_again:  # a service that was down as the run began may be up now
            self._looked_at_again.add(queue.tip)
            self.merger.blame.start_over()
            queue.forget_reports()
            self.merger.wake()
        else:
            self._resolve_red_base(stack, [result for result in report.results if not result.passed])
        return True

    def _author(self, tests_first: list[Candidate], failures: list[GateResult]) -> Key:
        files = {path for result in failures if result.tests for path in result.tests.files.values()}
        authors = [each for each in tests_first if self.merger.queue.changes[each.key].tests & files]
        return (authors or tests_first)[-1].key

    def _resolve_tests_first(self, stack: list[Candidate], author: Key, failures: list[GateResult]) -> None:
        queue, tasks = self.merger.queue, self.tasks
        in_line = [candidate.key for candidate in stack]
        dependants = set(tasks.graph.descendants(author))
        absent = [tasks[key] for key in dependants.difference(in_line) if not tasks[key].standing.ready]
        if not absent:
            writers = [key for key in in_line if key in dependants and queue.changes[key].paths]
            last = writers[-1] if writers else author
            later = {last, *tasks.graph.descendants(last)}
            others = tuple(key for key in in_line if key not in later)
            self.merger.send_back(last, Culprit(tuple(failures), stack[-1].target, others, expected=True))
            return
        names = tuple(sorted(task.record.id for task in absent))
        progress = tasks[author].progress
        if failed := [task.record.id for task in absent if task.record.state in ("failed", "cancelled", "blocked")]:
            progress.stuck = on.Blocked("dependency", f"its tests need {listed(sorted(failed))}, which did not land")
        else:
            progress.parked = on.Waiting(f"its tests wait for {listed(names)}", names)
        tasks.changed(author)

    def _resolve_red_base(self, stack: list[Candidate], failures: list[GateResult]) -> None:
        tasks = self.tasks
        unfinished = [task for task in tasks.values() if task.record.state != "done"]
        if len(unfinished) == 1:
            self.merger.send_back(stack[0].key, Culprit(tuple(failures), stack[0].target))
            return
        names = listed(names_of(failures_in(failures)))
        outcome: on.Waiting | on.Blocked
        if any(task.record.state == "review" for task in unfinished):
            outcome = on.Waiting("waits for others to turn the red base green")
        else:
            outcome = on.Blocked(
                "base_red", f"the base fails {names}, and so does the sum of the changes that can land"
            )
        with tasks.batch():
            for candidate in stack:
                progress = tasks[candidate.key].progress
                if isinstance(outcome, on.Waiting):
                    progress.parked = outcome
                else:
                    progress.stuck = outcome
                tasks.changed(candidate.key)
