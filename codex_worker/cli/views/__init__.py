"""What people see of a run. `model.py` folds its events; the other files draw them."""
