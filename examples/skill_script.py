"""A script for a skill of your own: hand one task to Codex, and print a result that a model can act on.

usage: python skill_script.py "Add a --quiet flag"
"""

import json
import sys

import codex_worker


def main(task: str) -> int:
    try:
        result = codex_worker.run(".", task=task)
    except codex_worker.CodexWorkerError as error:
        print(json.dumps({"error": str(error)}))
        return error.exit_status
    tasks = [{"id": t.id, "state": t.state, "reason": t.reason, "commit": t.landed} for t in result.tasks]
    print(json.dumps({"tasks": tasks, "stopped": result.stopped, "ask_the_user": result.question}))
    return result.exit_status


if __name__ == "__main__":
    sys.exit(main(" ".join(sys.argv[1:])))
