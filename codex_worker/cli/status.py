"""`codex-worker status`."""

import json
from pathlib import Path

from codex_worker.repo.repository import Repository
from codex_worker.store import Store


def show_status(folder: Path, watch: bool, as_json: bool) -> None:
    with Store(Repository.locate(folder).state_dir) as store:
        print(json.dumps({"tasks": [t.model_dump(include={"id", "title", "state", "reason"}) for t in store.tasks()]}))
