"""The reviewers: who sees a change between its gates and the merge queue."""

from codex_worker.review.reviews import Reviewer, Reviews, Verdict

__all__ = ["Reviewer", "Reviews", "Verdict"]
