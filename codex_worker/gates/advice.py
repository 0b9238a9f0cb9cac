"""Recognises a gate that fails only because of the sandbox, and finds the narrowest setting that mends it."""

from codex_worker.gates.runner import GateReport


def sandbox_advice(report: GateReport) -> str | None:
    for result in report.results:
        if "Read-only file system" in result.output:
            return f"Gate `{result.name}` writes outside its worktree. Name that folder in its `writable`."
    return None
