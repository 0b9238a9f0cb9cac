"""What becomes of a red stack in the merge queue, once no work is left that could turn it green."""

from dataclasses import dataclass, field

from codex_worker.gates import GateResult
from codex_worker.pipeline.checks.changes import Candidate, Culprit, Target
from codex_worker.pipeline.checks.failures import GREEN, failures_in, listed, names_of, new_failures
from codex_worker.pipeline.merge.merger import Merger
from codex_worker.pipeline.task import events as on
from codex_worker.pipeline.task.active import Tasks
from codex_worker.records import Key, TaskRecord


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
            self._resolve_tests_first(stack, tests_first, expected)
        elif queue.tip not in self._looked_at_again:  # a service that was down as the run began may be up now
            self._looked_at_again.add(queue.tip)
            self.merger.blame.start_over()
            queue.forget_reports()
            self.merger.wake()
        else:
            self._resolve_red_base(stack, [result for result in report.results if not result.passed])
        return True

    def _resolve_tests_first(
        self, stack: list[Candidate], tests_first: list[Candidate], failures: list[GateResult]
    ) -> None:
        """Nobody is retried while the failures may be those of tests that lack a dependant."""
        in_line = [candidate.key for candidate in stack]
        authors = self._authors(tests_first, failures)
        for author in authors:
            if absent := self._absent_dependants(author, in_line):
                self._set_aside(author, absent)
                return
        graph, changes = self.tasks.graph, self.merger.queue.changes
        dependants = set(graph.descendants(authors[-1]))
        writers = [key for key in in_line if key in dependants and changes[key].paths]
        last = writers[-1] if writers else authors[-1]
        later = {last, *graph.descendants(last)}
        others = tuple(key for key in in_line if key not in later)
        self.merger.send_back(last, Culprit(tuple(failures), stack[-1].target, others, expected=True))

    def _authors(self, tests_first: list[Candidate], failures: list[GateResult]) -> list[Key]:
        """Those whose tests fail. Without a report, that may be any of them."""
        files = {path for result in failures if result.tests for path in result.tests.files.values()}
        keys = [candidate.key for candidate in tests_first]
        return [key for key in keys if self.merger.queue.changes[key].tests & files] or keys

    def _absent_dependants(self, author: Key, in_line: list[Key]) -> list[TaskRecord]:
        elsewhere = set(self.tasks.graph.descendants(author)).difference(in_line)
        return [self.tasks[key].record for key in elsewhere if not self.tasks[key].standing.ready]

    def _set_aside(self, author: Key, absent: list[TaskRecord]) -> None:
        progress = self.tasks[author].progress
        if failed := sorted(record.id for record in absent if record.state in ("failed", "cancelled", "blocked")):
            progress.stuck = on.Blocked("dependency", f"its tests need {listed(failed)}, which did not land")
        else:
            names = tuple(sorted(record.id for record in absent))
            progress.parked = on.Waiting(f"its tests wait for {listed(names)}", names)
        self.tasks.changed(author)

    def _resolve_red_base(self, stack: list[Candidate], failures: list[GateResult]) -> None:
        tasks = self.tasks
        if len(self.merger.state.records) == 1:
            self.merger.send_back(stack[0].key, Culprit(tuple(failures), stack[0].target))
            return
        names = listed(names_of(failures_in(failures)))
        outcome: on.Waiting | on.Blocked
        if any(task.record.state == "review" for task in tasks.values()):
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
