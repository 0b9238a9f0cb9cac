import json
import os
import subprocess
import sys

import pytest

from codex_worker.cli.demo import run_demo
from codex_worker.errors import SetupError


def codex_worker(*args, cwd, **env):
    return subprocess.run(["codex-worker", *args], cwd=cwd, env=os.environ | env, capture_output=True, text=True)


@pytest.mark.slow
def test_the_demo_lands_its_plan_without_the_users_settings_and_leaves_only_what_was_asked_for(tmp_path, home):
    temporary = tmp_path / "tmp"
    for folder in (temporary, home / ".codex"):
        folder.mkdir()
    (home / ".gitconfig").write_text("[broken")
    (home / ".codex" / "config.toml").write_text("[broken")
    before = sorted(home.rglob("*"))

    own = {"TMPDIR": str(temporary), "CODEX_HOME": str(home / ".codex"), "XDG_CACHE_HOME": str(home / "cache")}
    done = codex_worker("demo", "--keep", "kept 家", cwd=tmp_path, **own)

    assert (done.returncode, done.stderr) == (0, "")
    night, _, morning = done.stdout.partition("$ codex-worker approve T6")
    for text in (
        *("model is scripted", "[T2] sent back (unfinished)", "[T3] sent back (gate_failed)"),
        *("flaky, passed on a second run: test_with_a_race", "waits for the approval of T6", "1 in review, 5 done"),
    ):
        assert text in night
    assert "working" not in morning and morning.count("- [x] T") == 7
    assert (sorted(home.rglob("*")), list(temporary.iterdir())) == (before, [])

    (home / ".gitconfig").unlink()
    kept = tmp_path / "kept 家"
    shares = subprocess.check_output([sys.executable, "-m", "tally", "$10", "3"], cwd=kept, text=True)
    assert shares == "$3.34 $3.33 $3.33\n"
    tasks = json.loads(codex_worker("status", "--json", cwd=kept).stdout)["tasks"]
    assert [task["turns"] for task in tasks] == [1, 2, 2, 1, 1, 2, 1]
    assert "[exit status" not in codex_worker("logs", cwd=kept).stdout
    assert subprocess.check_output(["git", "worktree", "list"], cwd=kept).count(b"\n") == 1


def test_inside_claude_codes_sandbox_the_demo_says_what_to_do(tmp_path, monkeypatch):
    (panics := tmp_path / "codex").write_text("#!/bin/sh\necho thread main panicked >&2; exit 101\n")
    panics.chmod(0o755)
    monkeypatch.setattr("codex_worker.cli.demo._bundled_codex_folder", lambda: [str(tmp_path)])
    monkeypatch.setenv("SANDBOX_RUNTIME", "1")
    with pytest.raises(SetupError, match="excludedCommands"):
        run_demo(None)


def test_keep_refuses_a_folder_that_is_in_use(tmp_path):
    (tmp_path / "mine").write_text("mine")
    for place in (".", "mine"):
        done = codex_worker("demo", "--keep", place, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (2, "")
        assert "new folder" in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "mine"]
