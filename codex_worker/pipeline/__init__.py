"""From a plan to a branch. Start with `task/transitions.py`, `task/steps.py` and `dispatcher.py`."""
