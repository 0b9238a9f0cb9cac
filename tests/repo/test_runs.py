"""Whole runs, for what depends on the repository and the pipeline agreeing."""

import shutil
import subprocess

import pytest

from codex_worker.repo.git import MAX_FILE_BYTES
from codex_worker.repo.repository import Repository
from codex_worker.testing import Turn
from tests.project import makes
from tests.support import until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree], ids=["moved", "copied"])
def test_a_killed_turn_goes_on_in_a_moved_or_copied_repository(project, relocate):
    project.create({"A": [Turn("echo half > a; sleep 600"), Turn("echo rest >> a")]})
    old_cache = Repository.locate(project.root).cache_dir
    run = project.start("run")
    [half_done] = until(lambda: [path for path in old_cache.glob("worker-*/*/a") if path.read_text()])
    run.kill()
    until(lambda: not project.processes())

    project.root = relocate(project.root, project.root.with_name("elsewhere"))
    project.cw("run")
    assert project.read("a") == "half\nrest\n"
    project.cw("clean")
    if relocate is shutil.move:
        assert not old_cache.exists()
    else:
        assert half_done.read_text() == "half\n"


def test_a_large_file_lands_whole_once_a_person_approves(project):
    project.create({"A": [Turn(f"head -c {MAX_FILE_BYTES + 1} /dev/zero > model.bin"), Turn()]})
    project.cw("run", expect=None)
    assert project.outcome("A")[0] == "review" and not project.landed("model.bin")
    project.cw("approve", "A")
    assert (project.root / "model.bin").stat().st_size == MAX_FILE_BYTES + 1


def test_plain_text_under_a_required_filter_cannot_be_approved(project):
    project.create({"A": [Turn("touch a notes.enc"), Turn()]}, files={".gitattributes": "*.enc filter=vault\n"})
    project.git("config", "filter.vault.required", "true")
    project.cw("run", expect=None)
    assert "plain text" in project.cw("approve", "A", expect=2).stderr
    assert not project.landed("a") and project.saved("notes.enc")


@pytest.mark.skipif(not shutil.which("git-crypt"), reason="needs git-crypt")
def test_a_run_in_a_git_crypt_repository_lands_ciphertext(project):
    subprocess.run(["git-crypt", "init"], cwd=project.root, capture_output=True, check=True)
    files = {".gitattributes": "*.enc filter=git-crypt diff=git-crypt\n", "old.enc": "old\n"}
    project.create({"A": [makes("new.enc", "new")]}, gate="grep old old.enc", files=files)
    project.cw("run")
    stored = subprocess.check_output(["git", "cat-file", "blob", "main:new.enc"], cwd=project.root)
    assert (project.read("new.enc"), stored[:10]) == ("new\n", b"\0GITCRYPT\0")
