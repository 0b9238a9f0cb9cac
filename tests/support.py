"""Helpers that many test files share."""

import os
import shutil
import subprocess
import time
from pathlib import Path

HOST_ENV = dict(os.environ)
"""The environment as it was before the `home` fixture scrubbed it."""


class Checkout:
    """A real git repository to work in."""

    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *args):
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        done = subprocess.run(["git", *args], cwd=self.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Write each file, given as text or bytes; None deletes it."""
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def commit(self, files=None, message="change"):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")


def until(condition, seconds=60):
    """Wait for `condition` to hold, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def shim_git(monkeypatch, folder, cases):
    """Put a `git` first on PATH that runs these `case` arms on its arguments, then the real one (`$real`)."""
    shim = folder / "shim" / "git"
    shim.parent.mkdir()
    shim.write_text(f'#!/bin/sh\nreal={shutil.which("git")}\ncase "$*" in {cases} esac\nexec $real "$@"\n')
    shim.chmod(0o755)
    monkeypatch.setenv("PATH", f"{shim.parent}{os.pathsep}{os.environ['PATH']}")
