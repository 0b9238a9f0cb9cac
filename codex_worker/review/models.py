"""The `claude` and `codex` modes: a model reads the change, in a checkout that it cannot alter or be set up by."""

import json
import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from codex_worker.briefing.instructions import read_agents_file
from codex_worker.briefing.rules import read_rules
from codex_worker.codex import Backend, Confinement, ResolvedRole, Sandbox, Signal, Spent, Worker, take_turn
from codex_worker.config import Config, Role
from codex_worker.repo.files import remove
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.repository import Repository
from codex_worker.review.answers import Reply, ReviewRequest, answer_schema
from codex_worker.review.claude import Claude
from codex_worker.templating import render

MAX_DIFF_CHARACTERS = 300_000


def reviewer_role(config: Config) -> ResolvedRole:
    return ResolvedRole("reviewer", Role(model=config.review_model, effort=config.review_effort, sandbox="read-only"))


class ModelReviewer:
    def __init__(self, repo: Repository, config: Config, backend: Backend) -> None:
        self._project = repo.project
        self._pool = WorktreePool(repo, "review")
        self._can_write = config.sandbox == "container"
        self._review: Callable[[Path, str, Reply], Awaitable[None]]
        if config.review == "claude":
            self._review = partial(Claude.for_review().review, model=config.review_model, effort=config.review_effort)
        else:
            self._review = _CodexReviewer(backend, config, Confinement(repo.project, config)).review
        # From the user's checkout, as the workers have them.
        self._agents = read_agents_file(repo.project).decode("utf-8-sig")
        self._rules = read_rules(repo.project)

    async def ask(self, request: ReviewRequest, reply: Reply) -> None:
        if (size := len(request.diff)) > MAX_DIFF_CHARACTERS:
            reply.failure = f"the diff has {size:,} characters, and a model is shown at most {MAX_DIFF_CHARACTERS:,}."
            return
        with self._pool.lease() as worktree:
            await worktree.reset(request.commit)
            if not self._can_write:  # so the next review need not look at every file
                worktree.mark_clean()
            values = {"request": request, "tree": worktree.path, "agents": self._agents, "rules": self._rules}
            prompt = render("prompts/review.md.j2", self._project, **values)
            # Both programs look for settings, skills and instructions where they start, so they start above the tree.
            await self._review(worktree.folder, prompt, reply)


class _CodexReviewer:
    def __init__(self, backend: Backend, config: Config, confinement: Confinement) -> None:
        self._backend = backend
        self._config = config
        self._confinement = confinement

    async def review(self, folder: Path, prompt: str, reply: Reply) -> None:
        def hear(signal: Signal) -> None:
            if isinstance(signal, Spent):
                reply.usage = signal.usage

        scratch = folder / "tmp"  # a shell needs one for here-documents
        remove(scratch)
        scratch.mkdir()
        env = {"PATH": os.environ.get("PATH", os.defpath), "TMPDIR": str(scratch)}
        sandbox = self._confinement.apply(Sandbox(folder, env=env, writable=(scratch,), mode="read-only"))
        worker = Worker(sandbox, reviewer_role(self._config), instructions="", ephemeral=True)
        async with self._backend.session(worker) as session:
            result = await take_turn(
                session,
                prompt,
                timeout=self._config.review_timeout,
                stall_timeout=self._config.stall_timeout,
                on_signal=hear,
                output_schema=answer_schema(),
            )
        if result.fault:
            reply.fault = result.fault
            reply.failure = f"Codex failed: {result.fault.message}"
            return
        final = result.final or ""
        try:
            reply.answer = json.loads(final)
        except (ValueError, RecursionError):
            reply.failure = f"Codex answered in prose: {final}"
