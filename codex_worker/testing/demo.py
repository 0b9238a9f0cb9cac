"""The demo's small project, and what its scripted workers do to it."""

import json
from dataclasses import dataclass
from typing import Any

from codex_worker.templating import render
from codex_worker.testing.script import PROOF_ENDS, Turn, mandated_command

# Each has a template in `demo/project`, where a name starts with no dot, as packaging would leave such a file out.
_FILES = (
    *(".gitignore", "AGENTS.md", "Plans.md", "codex-worker.toml", "run_tests.py"),
    *("tally/__init__.py", "tests/__init__.py", "tests/test_tally.py"),
)
# For the eye. It is JavaScript, so that it is part of no command that the dashboard shows.
_PAUSE = "await new Promise(resume => setTimeout(resume, 900));"
HELD_TASK = "T6"


def project_files(sandbox: str) -> dict[str, str]:
    return {path: render(f"demo/project/{path.removeprefix('.')}.j2", None, sandbox=sandbox) for path in _FILES}


def script() -> dict[str, list[Turn]]:
    """T2 stops half way, T3 hands in a bug without having run its tests, and T6 edits a protected file."""
    return {
        "Parse amounts": [
            _turn("Added `parse_amount`.", _run("cat tally/__init__.py"), _edit("parse"), _test("parse")),
        ],
        "Format cents": [
            _turn("Added `as_dollars`.", _edit("display"), status="partial: it has no test yet"),
            _turn("Added the test of `as_dollars`.", _edit("display-test"), _test("display")),
        ],
        "Split a bill": [
            _turn("Added `split`.", _run("ls tally tests"), _edit("split")),
            _turn("Added `split`. The first people pay the odd cents.", _edit("split-fixed"), _test("split")),
        ],
        "Add a tip": [
            _turn("Added `with_tip`.", _run("git log --oneline"), _run("ls tally tests"), _edit("tip"), _test("tip")),
        ],
        "Add the command line": [
            _turn("Added `python -m tally`.", _edit("command"), _run("python -m tally 100 3 --tip 15")),
        ],
        "Run the tests in CI": [
            _turn("Added a workflow.", _edit("ci")),
            _turn("The workflow stays: it is what the task asks for."),
        ],
        "Write the README": [
            _turn("Added README.md.", _run("cat .github/workflows/test.yml"), _edit("readme")),
        ],
    }


@dataclass
class _Stepwise(Turn):
    """A turn in which the mandated command and each step is a call of its own, as a real worker's is."""

    steps: tuple[str, ...] = ()

    def act(self, instructions: str) -> dict[str, Any]:
        call = Turn(mandated_command(instructions), proof="none").act(instructions)
        return call | {"input": "\n".join([call["input"], f"text({json.dumps(PROOF_ENDS)});", *self.steps])}


def _turn(say: str, *steps: str, status: str = "done") -> Turn:
    return _Stepwise(say=say, status=status, think=0.5, steps=steps)


def _run(command: str) -> str:
    return f"await tools.exec_command({json.dumps({'cmd': command, 'yield_time_ms': 30000})}); {_PAUSE}"


def _test(module: str) -> str:
    return _run(f"python -m unittest tests.test_{module}")


def _edit(patch: str) -> str:
    return f"await tools.apply_patch({json.dumps(render(f'demo/patches/{patch}.patch', None))}); {_PAUSE}"
