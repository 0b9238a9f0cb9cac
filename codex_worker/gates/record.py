from codex_worker.gates.environment import Record as Record
