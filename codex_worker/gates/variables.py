from codex_worker.gates.environment.variables import *  # noqa: F403
