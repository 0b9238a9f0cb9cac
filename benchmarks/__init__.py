"""Timings, each beside its baseline from the same run. The model is scripted; git, Codex and the sandbox are real."""
