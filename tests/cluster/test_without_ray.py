"""What is settled before Ray is started."""

import socket
import subprocess
import sys

import pytest

from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.gates.cluster import open_cluster
from codex_worker.repo.repository import Repository
from codex_worker.store import Store
from tests.project import makes

COMMAND = "import sys; {}; from codex_worker.cli import main; main()"


def command(project, preamble, *args):
    argv = [sys.executable, "-c", COMMAND.format(preamble), *args]
    return subprocess.run(argv, cwd=project.root, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_ray_is_never_imported_without_a_cluster(project):
    project.create({"a": [makes("a.txt")]}, gate="true")
    spy = "sys.addaudithook(lambda event, args: event == 'import' and print('imports', args[0], file=sys.stderr))"
    done = command(project, spy, "run")
    imported = {line.split()[1] for line in done.stderr.splitlines() if line.startswith("imports ")}
    assert done.returncode == 0, done.stderr
    assert "codex_worker.gates.local" in imported
    assert not imported & {"ray", "codex_worker.gates.cluster"}


def test_a_missing_extra_is_named_and_nothing_begins(project):
    project.create({"a": [makes("a.txt")]}, gate="true")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        done = command(project, "sys.modules['ray'] = None", "run", f"--cluster=127.0.0.1:{closed.getsockname()[1]}")
    assert (done.returncode, "codex-worker[ray]" in done.stderr) == (2, True), done.stderr
    assert not project.turns("a") and not project.git("status", "--porcelain")


def test_a_second_run_is_refused_before_it_turns_to_the_cluster(project):
    project.create({"a": [makes("a.txt")]}, gate="true")
    with Store(Repository.locate(project.root).state_dir, create=True) as store, store.lock():
        refused = project.cw("run", "--cluster=no-address", expect=2).stderr
    assert "already live" in refused
    assert "not a Ray address" in project.cw("run", "--cluster=no-address", expect=2).stderr


@pytest.mark.anyio
@pytest.mark.parametrize("address", ["local", "head", "http://head:8265", "head:99999", "head:6379/x"])
async def test_what_is_no_address_is_refused(address, checkout, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)  # so that no address is ever tried
    with pytest.raises(SetupError, match="is not a Ray address"):
        async with open_cluster(await Repository.open(checkout.root), Config(cluster=address), []):
            pass


def test_doctor_says_why_the_cluster_cannot_be_tried_and_still_tries_this_machine(project):
    project.create({"a": [makes("a.txt")]}, gate="true", config='cluster = "head"')
    said = project.cw("doctor", expect=1).stdout
    assert "FAIL  Cluster at head\n        'head' is not a Ray address" in said
    assert "ok    test on the last commit" in said and "1 to mend" in said
