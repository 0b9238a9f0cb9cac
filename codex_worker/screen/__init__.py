"""Tamper detection: protected paths, structural rules, secrets, and the replay of the base's tests."""

from codex_worker.screen.globs import globs_overlap
from codex_worker.screen.screen import Inspection, Screen, protected_paths_in

__all__ = ["Inspection", "Screen", "globs_overlap", "protected_paths_in"]
