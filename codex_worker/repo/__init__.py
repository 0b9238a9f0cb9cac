"""git: the repository, the worktree pool, merging and landing."""
