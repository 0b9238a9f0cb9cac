"""Gates, turns and signers for the tests that run a whole plan."""

from contextlib import suppress
from itertools import pairwise

from codex_worker.testing import Turn
from tests.support import until

SPENT = 429, {"type": "usage_limit_reached", "message": "spent"}
DOWN = 500, "oops"

# A test runner with a report: each tests/NAME_test.sh is the test NAME.
_RUNNER = """\
status=0
{
  echo '<testsuite>'
  for file in tests/*_test.sh; do
    name=${file#tests/}
    printf '<testcase name="%s" file="%s">' "${name%_test.sh}" "$file"
    sh "$file" >&2 || { status=1; printf '<failure message="it fails"/>'; }
    echo '</testcase>'
  done
  echo '</testsuite>'
} > report.xml
exit $status
"""


def outside_gate(command):
    """A gate that may write outside its worktree, so that a test can follow it and it can remember its runs."""
    return {"run": command, "sandbox": False}


def suite(files=None, **tests):
    """The arguments of `Project.create` for a gate with these tests, each a shell command."""
    scripts = {f"tests/{name}_test.sh": f"{command}\n" for name, command in tests.items()}
    return {
        "gate": outside_gate("sh check.sh") | {"junit": ["report.xml"]},
        "files": {"check.sh": _RUNNER, ".gitignore": "report.xml\n", **scripts, **(files or {})},
    }


def writes_test(name, command, also="true", **more):
    return Turn(f"echo '{command}' > tests/{name}_test.sh; {also}", **more)


def needs_approval(command, **more):
    """A turn that also edits a protected path. The worker is told so, and keeps the edit when it is played again."""
    return Turn(f"echo '{{}}' > .mcp.json; {command}", **more)


def chain(*names):
    """The tags that make each task depend on the one before."""
    return {name: f"depends:{before}" for before, name in pairwise(names)}


def after(condition):
    """For `Turn.before`. A condition that never holds lets the turn go on, so that the test fails and does not hang."""

    def wait():
        with suppress(AssertionError):
            until(condition)

    return wait


def sign_with(project, folder, script):
    """Have git sign with a program that runs `script` first."""
    signer = folder / "gpg"
    signs = 'cat >/dev/null; printf "\\n[GNUPG:] SIG_CREATED \\n" >&2; echo A-SIGNATURE'
    signer.write_text(f"#!/bin/sh\n{script}\n{signs}\n")
    signer.chmod(0o755)
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "gpg.program", str(signer))


class Latch:
    """Holds up shell commands and scripted turns until it is opened."""

    def __init__(self, path):
        self._path = path
        self.shell = f"until test -e {path}; do sleep 0.1; done"
        self.wait = after(path.exists)

    def open(self):
        self._path.touch()
