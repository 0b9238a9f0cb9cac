"""A task's state machine, its identity, and the graph of dependencies."""
