"""Getting a project ready for its first run: `initialize` writes its files, and `examine` tries all that it needs."""

from codex_worker.onboarding.diagnosis import Diagnosis, Observation
from codex_worker.onboarding.doctor import examine
from codex_worker.onboarding.init import Initialized, initialize

__all__ = ["Diagnosis", "Initialized", "Observation", "examine", "initialize"]
