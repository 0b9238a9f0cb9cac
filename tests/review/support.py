"""One change, put before a reviewer."""

from codex_worker.codex import Codex, open_backend
from codex_worker.config import Config
from codex_worker.plan import Task
from codex_worker.repo.repository import Repository
from codex_worker.review import ReviewRequest, Reviews
from codex_worker.review.diffs import review_diff
from codex_worker.values import Finding

TASK = Task("T1", "key", "Round prices <review>", body="Round half up.")
REPLAY = Finding(
    layer="replay", rule="replay", message="`test` fails.", path="test_a.py", line=3, evidence="1 != 2", clearable=True
)
GOOD = {"findings": [], "cleared": []}
FAULTY = {"findings": [{"severity": "major", "message": "It rounds down.", "path": "a.py", "line": 1}], "cleared": []}


async def reviewing(checkout, files=None, function=None, **settings):
    """Commit `files` as a worker's change that the checkout does not have. Returns a function that asks about it."""
    base = checkout.commit({"AGENTS.md": "Prices are integers.\n", "a.py": "x = 1\n"})
    commit = checkout.commit(files or {"a.py": "x = 2\n"})
    checkout.git("reset", "-q", "--hard", base)
    repo, config = await Repository.open(checkout.root), Config(**settings)
    reviews = Reviews(repo, config, await open_backend(config.backend, Codex.find()), function)
    diff = await review_diff(repo, base, commit)

    def ask(*findings, answer="I rounded them.", **more):
        return reviews.ask(ReviewRequest(TASK, base, commit, diff, answer, findings, **more))

    return ask
