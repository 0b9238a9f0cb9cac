"""What a person asks for: a run, a decision, `undo`, `check`, `open` and `clean`."""
