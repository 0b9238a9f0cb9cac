"""Results for each test: asking a gate's test runner for a report, and deciding whether to trust it."""

from codex_worker.gates.reports.reporter import Reading, Reporter

__all__ = ["Reading", "Reporter"]
