"""Counting a run's tokens, and stopping it at `token_budget`."""

from dataclasses import replace

from codex_worker.pipeline.pauses import Stop
from codex_worker.pipeline.state import RunState
from codex_worker.pipeline.task import events as on
from codex_worker.records import Key
from codex_worker.values import Usage


class Budget:
    def __init__(self, limit: int | None, state: RunState, stop: Stop) -> None:
        self._limit = limit
        self._state = state
        self._stop = stop

    @property
    def is_spent(self) -> bool:
        return self._limit is not None and self._state.run.usage.total >= self._limit

    def spend_on_turn(self, key: Key, usage: Usage, thread_total: Usage) -> None:
        self._spend(key, on.Spent(usage, thread_total))

    def spend_on_review(self, key: Key, usage: Usage) -> None:
        run = self._state.run
        self._state.run = replace(run, review_usage=run.review_usage + usage)
        self._spend(key, on.Spent(usage))

    def _spend(self, key: Key, spent: on.Spent) -> None:
        run = self._state.run
        self._state.run = replace(run, usage=run.usage + spent.usage)  # stored with the run's next change
        self._state.apply(key, spent)
        if self.is_spent:
            self._stop.request(
                f"The budget of {self._limit:,} tokens is spent. The same command resumes with a fresh one."
            )
