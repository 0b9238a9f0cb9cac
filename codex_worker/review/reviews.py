"""What becomes of a change that has passed its gates, under each review mode."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

import anyio

from codex_worker.config import Config
from codex_worker.repo.repository import Repository
from codex_worker.review.answers import Reply, Reviewer, ReviewRequest
from codex_worker.review.diffs import review_diff
from codex_worker.review.verdict import Verdict, weigh
from codex_worker.values import Finding

if TYPE_CHECKING:
    from codex_worker.codex import Codex
    from codex_worker.plan import Task


class Reviews:
    def __init__(self, repo: Repository, config: Config, codex: "Codex", function: Reviewer | None) -> None:
        """A `function` takes the place of the mode. Raises `SetupError` if the mode's reviewer cannot run."""
        self.sees_every_change = config.review != "none" or function is not None
        self._repo, self._timeout = repo, config.review_timeout
        self._slots = anyio.Semaphore(config.parallel)
        self._ask: Callable[[ReviewRequest, Reply], Awaitable[None]] | None = None
        if function is not None:
            self._ask = partial(_ask_function, function)
        elif config.review in ("claude", "codex"):
            from codex_worker.review.models import ModelReviewer  # `wait` and `show` need not load Codex's backends

            self._ask = ModelReviewer(repo, config, codex).ask

    async def decide(self, task: "Task", base: str, commit: str, answer: str, findings: list[Finding]) -> Verdict:
        if not self._ask:
            if findings or self.sees_every_change:
                return Verdict("hold", findings[0].message if findings else "", tuple(findings))
            return Verdict("land")
        reply = Reply()
        async with self._slots:
            diff = await review_diff(self._repo, base, commit)
            request = ReviewRequest(task, base, commit, diff, answer, tuple(findings))
            with anyio.move_on_after(self._timeout) as deadline:
                try:
                    await self._ask(request, reply)
                except Exception as error:  # whatever it is, it holds this one change, and the run goes on
                    reply.failure = f"the reviewer raised {error!r}."
        if deadline.cancelled_caught:
            reply.failure = f"the reviewer gave no answer in {self._timeout:g} s (`review_timeout`)."
        return weigh(reply, findings)


async def _ask_function(function: Reviewer, request: ReviewRequest, reply: Reply) -> None:
    # Calling an async function does none of its work, so the thread need not know which kind it has.
    answer = await anyio.to_thread.run_sync(function, request, abandon_on_cancel=True)
    reply.answer = await answer if inspect.isawaitable(answer) else answer
