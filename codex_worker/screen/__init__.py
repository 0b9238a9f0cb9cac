"""Tamper detection: protected paths, structural rules, secrets, and the replay of the base's tests."""

from codex_worker.screen.evidence import is_style_gate
from codex_worker.screen.globs import globs_overlap
from codex_worker.screen.screen import Inspection, Screen, protected_paths_in

__all__ = ["Inspection", "Screen", "globs_overlap", "is_style_gate", "protected_paths_in"]
