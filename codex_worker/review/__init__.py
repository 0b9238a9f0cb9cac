"""The reviewers: who sees a change between its gates and the merge queue."""

from codex_worker.review.answers import Clearance, Remark, Review, Reviewer, ReviewRequest
from codex_worker.review.reviews import Reviews
from codex_worker.review.verdict import Verdict

__all__ = ["Clearance", "Remark", "Review", "ReviewRequest", "Reviewer", "Reviews", "Verdict"]
