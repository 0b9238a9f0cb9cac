"""The `claude` and `codex` modes: a model reads the change, in a checkout that it cannot alter or be set up by."""

import json
import os
from functools import partial
from pathlib import Path

from codex_worker.briefing.instructions import read_agents_file
from codex_worker.briefing.rules import read_rules
from codex_worker.codex import Codex, ResolvedRole, Sandbox, Signal, Spent, Worker, open_backend, take_turn
from codex_worker.config import Config, Role
from codex_worker.repo.pool import WorktreePool
from codex_worker.repo.repository import Repository
from codex_worker.review.answers import Reply, ReviewRequest, answer_schema
from codex_worker.review.claude import Claude
from codex_worker.templating import render

MAX_DIFF_CHARACTERS = 300_000


class ModelReviewer:
    def __init__(self, repo: Repository, config: Config, codex: Codex) -> None:
        self._root, self._pool = repo.root, WorktreePool(repo, "review")
        self._review = Claude.for_review().review if config.review == "claude" else partial(_by_codex, codex, config)
        self._model = config.review_model
        # From the user's checkout, as the workers have them.
        self._agents, self._rules = read_agents_file(repo.root).decode("utf-8-sig"), read_rules(repo.root)

    async def ask(self, request: ReviewRequest, reply: Reply) -> None:
        if (size := len(request.diff)) > MAX_DIFF_CHARACTERS:
            reply.failure = f"the diff has {size:,} characters, and a model is shown at most {MAX_DIFF_CHARACTERS:,}."
            return
        with self._pool.lease() as worktree:
            await worktree.reset(request.commit)
            values = {"request": request, "tree": worktree.path, "agents": self._agents, "rules": self._rules}
            # Both programs look for settings, skills and instructions where they start, so they start above the tree.
            await self._review(
                worktree.folder, render("prompts/review.md.j2", self._root, **values), self._model, reply
            )


async def _by_codex(codex: Codex, config: Config, folder: Path, prompt: str, model: str | None, reply: Reply) -> None:
    def hear(signal: Signal) -> None:
        if isinstance(signal, Spent):
            reply.usage = signal.usage

    sandbox = Sandbox(folder, env={"PATH": os.environ.get("PATH", os.defpath)}, mode="read-only")
    role = ResolvedRole("reviewer", Role(model=model, sandbox="read-only"))
    backend = await open_backend(config.backend, codex)
    async with backend.session(Worker(sandbox, role, instructions="")) as session:
        result = await take_turn(
            session,
            prompt,
            timeout=config.review_timeout,
            stall_timeout=config.stall_timeout,
            on_signal=hear,
            output_schema=answer_schema(),
        )
    final = result.messages[-1] if result.messages else ""
    if result.fault:
        reply.failure = f"Codex failed: {result.fault.message}"
        return
    try:
        reply.answer = json.loads(final)
    except (ValueError, RecursionError):
        reply.failure = f"Codex answered in prose: {final}"
