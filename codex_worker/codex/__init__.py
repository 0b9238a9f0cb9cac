"""Codex: the ways into it, the roles of its workers, and the sandbox policy."""
