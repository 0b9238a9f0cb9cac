from codex_worker.toolchains.reading import modified_at as modified_at
