"""Which gates a project has: those in its config, or else those that its CI runs and its manifests declare."""

from codex_worker.gates.detection.choose import Detected, choose_gates, detect, detect_in, in_project

__all__ = ["Detected", "choose_gates", "detect", "detect_in", "in_project"]
