"""Test against the real Codex without an account: only the model is scripted."""

from codex_worker.testing.model import ScriptedModel
from codex_worker.testing.script import Seen, Turn

__all__ = ["ScriptedModel", "Seen", "Turn"]
