"""One change, put before a reviewer."""

from codex_worker.codex import Codex
from codex_worker.config import Config
from codex_worker.plan import Task
from codex_worker.repo.repository import Repository
from codex_worker.review import Reviews
from codex_worker.values import Finding

TASK = Task("T1", "key", "Round prices <review>", body="Round half up.")
REPLAY = Finding(layer="replay", rule="replay", message="`test` fails.", path="test_a.py", line=3, evidence="1 != 2")
GOOD = {"findings": [], "cleared": []}
FAULTY = {"findings": [{"severity": "major", "message": "It rounds down.", "path": "a.py", "line": 1}], "cleared": []}


async def reviewing(checkout, files=None, function=None, **settings):
    """Commit `files` as a worker's change that the checkout does not have. Returns a function that decides on it."""
    base = checkout.commit({"AGENTS.md": "Prices are integers.\n", "a.py": "x = 1\n"})
    commit = checkout.commit(files or {"a.py": "x = 2\n"})
    checkout.git("reset", "-q", "--hard", base)
    reviews = Reviews(await Repository.open(checkout.root), Config(**settings), Codex.find(), function)
    return lambda *findings, answer="I rounded them.": reviews.decide(TASK, base, commit, answer, list(findings))
