"""Asking whoever reviews under each mode."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING

import anyio

from codex_worker import clock
from codex_worker.config import Config
from codex_worker.repo.repository import Repository
from codex_worker.review.answers import Reply, Reviewer, ReviewRequest
from codex_worker.review.verdict import Verdict, weigh

if TYPE_CHECKING:
    from codex_worker.codex import Backend


class Reviews:
    def __init__(self, repo: Repository, config: Config, backend: "Backend", function: Reviewer | None) -> None:
        """A `function` takes the place of the mode. Raises `SetupError` if the mode's reviewer cannot run."""
        self.by_model = function is None and config.review in ("claude", "codex")
        self._timeout = config.review_timeout
        self._slots = anyio.Semaphore(config.parallel)
        self._ask: Callable[[ReviewRequest, Reply], Awaitable[None]] | None = None
        if function is not None:
            self._ask = partial(_ask_function, function)
        elif self.by_model:
            from codex_worker.review.models import ModelReviewer  # `wait` and `show` need not load Codex's backends

            self._ask = ModelReviewer(repo, config, backend).ask

    @property
    def has_reviewer(self) -> bool:
        """Whether there is a model or a function to ask."""
        return self._ask is not None

    async def ask(self, request: ReviewRequest) -> Verdict:
        assert self._ask
        reply = Reply()
        async with self._slots, clock.time_limit(self._timeout) as limit:
            try:
                await self._ask(request, reply)
            except Exception as error:  # whatever it is, it holds this one change, and the run goes on
                reply.failure = f"the reviewer raised {error!r}."
        if limit.expired:
            reply.failure = f"the reviewer gave no answer in {self._timeout:g} s (`review_timeout`)."
        return weigh(reply, request.findings)


async def _ask_function(function: Reviewer, request: ReviewRequest, reply: Reply) -> None:
    # Calling an async function does none of its work, so the thread need not know which kind it has.
    answer = await anyio.to_thread.run_sync(function, request, abandon_on_cancel=True)
    reply.answer = await answer if inspect.isawaitable(answer) else answer
