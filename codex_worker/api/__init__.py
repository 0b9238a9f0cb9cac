"""The library: all that the command can do, as calls that return data.

`orchestrator.py` gathers them. A short command imports only the module that it needs.
"""
