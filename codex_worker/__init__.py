"""Run the tasks of Plans.md through parallel Codex workers, and land only what passes the gates."""
