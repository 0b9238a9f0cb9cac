"""From a plan to a branch. Start with `task.py`, which holds a task's whole life."""
