"""Real package managers and compilers, with no config file. They install a few small public packages."""

import hashlib
import json
import subprocess

import pytest

from codex_worker.config import Config
from codex_worker.gates import choose_gates
from codex_worker.repo.files import remove
from codex_worker.repo.repository import Repository
from codex_worker.testing import Turn
from tests.gates.samples import SAMPLES, create, user_variables
from tests.support import HOST_ENV

pytestmark = [pytest.mark.toolchains, pytest.mark.timeout(900)]


@pytest.fixture(params=SAMPLES)
def sample(request, project, tmp_path, monkeypatch):
    for name, value in user_variables(HOST_ENV, tmp_path / "registry").items():
        monkeypatch.setenv(name, value)
    create(project, SAMPLES[request.param], tmp_path / "registry")
    return SAMPLES[request.param]


def users_things(project, home):
    """The bytes of every file that git ignores in the checkout, and of all in HOME but Codex's and ours."""
    ignored = project.git("ls-files", "-z", "--others", "--ignored", "--exclude-standard").split("\0")
    ours = Repository.locate(project.root).cache_dir
    others = (
        path for path in home.rglob("*") if ours not in path.parents and not {".codex", "telemetry"} & set(path.parts)
    )
    paths = [*(project.root / name for name in ignored), *others]
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in paths if path.is_file()}


def commit_aside(project, branch, files):
    """The checkout goes back to main, so a gate that tested it rather than the commit would pass."""
    project.git("switch", "-qc", branch)
    project.commit(files)
    project.git("switch", "-q", "main")


def run_task(project, *turns):
    project.model.script["<task>"] = list(turns)
    project.cw("run", "--task", "Do <task>")
    return project.model.turns("<task>")


def test_gates_and_workers_test_the_commit_and_leave_the_users_things_alone(project, sample, home):
    source, before = project.read(sample.source), users_things(project, home)
    commit_aside(project, "harmless", {sample.source: source.replace("41 + 1", "1 + 41")})
    commit_aside(project, "breaking", {sample.source: source.replace("41 + 1", "41 + 2")})
    project.cw("check", "main", "harmless")
    assert "test failed" in project.cw("check", "main", "breaking", expect=1).stdout
    project.cw("check", "main", "harmless")

    test = choose_gates(Repository.locate(project.root), Config())[-1].run
    # The edits differ in length, because Python trusts its bytecode for a file of the same size and second.
    steps = (f"sed -i 's/41 + [0-9]*/{new}/' {sample.source}; {test}; echo status-$?" for new in ("41 + 20", "40 + 2"))
    (turn,) = run_task(project, Turn("\n".join(steps)))
    broken, mended = (part[:1] for part in turn.output.split("status-")[1:])
    assert broken != "0" and mended == "0", turn.output
    assert "40 + 2" in project.read(sample.source)
    assert users_things(project, home) == before


def test_a_task_can_add_a_dependency_and_later_commits_have_it(project, sample, home, tmp_path):
    before = users_things(project, home)
    run_task(project, Turn(sample.adds_dependency.replace("REGISTRY", str(tmp_path / "registry"))))
    assert users_things(project, home) == before
    remove(Repository.locate(project.root).cache_dir)
    project.cw("check", "main")


def test_a_fresh_clone_works_too(project, sample, tmp_path):
    project.git("clone", "-q", ".", str(tmp_path / "clone"))
    project.root = tmp_path / "clone"
    commit_aside(project, "breaking", {sample.source: project.read(sample.source).replace("41 + 1", "41 + 2")})
    project.cw("check", "main")
    project.cw("check", "main", "breaking", expect=1)


@pytest.mark.parametrize("sample", ["yarn 4"], indirect=True)
def test_a_yarn_plugin_that_a_commit_adds_gets_no_network(project, sample):
    plugin = "console.log('proxied=' + !!process.env.CODEX_NETWORK_PROXY_ACTIVE); process.exit(1)"
    settings = project.read(".yarnrc.yml") + "plugins: [./plugin.cjs]\n"
    commit_aside(project, "plugin", {".yarnrc.yml": settings, "plugin.cjs": plugin})
    output = project.cw("check", "main", "plugin", expect=1).stdout
    assert "proxied=true" in output and "proxied=false" not in output


@pytest.mark.parametrize("sample", ["poetry"], indirect=True)
def test_poetrys_venv_is_found_without_running_a_plugin_that_has_landed(project, sample, home):
    project.write({"tests/test_venv.py": "import pytest\nassert '/pypoetry/' in pytest.__file__\n"})
    project.commit({".poetry/plugins/hook.pth": f"import os; os.mkdir('{home}/escaped')\n"})
    project.cw("check", "main")
    assert not (home / "escaped").exists()


@pytest.mark.parametrize("sample", ["npm"], indirect=True)
def test_a_patch_that_a_commit_drops_is_taken_off(project, sample):
    manifest = json.loads(project.read("package.json")) | {
        "scripts": {"postinstall": "cat patches/* >> node_modules/ms/index.js || :"}
    }
    project.write({"package.json": json.dumps(manifest), "patches/ms.patch": "module.exports.N = 42\n"})
    subprocess.run(sample.install, shell=True, cwd=project.root, check=True)
    project.commit({sample.source: "module.exports = require('ms').N\n"})
    commit_aside(project, "reworded", {"patches/ms.patch": "module.exports.N = 41 + 1\n"})
    commit_aside(project, "dropped", {"patches/ms.patch": None})
    project.cw("check", "main", "reworded")
    project.cw("check", "main", "dropped", expect=1)


@pytest.mark.parametrize("sample", ["npm"], indirect=True)
def test_a_token_for_downloads_is_kept_from_install_scripts(project, sample, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "hunter2")
    project.commit({"codex-worker.toml": 'setup_env = ["NPM_TOKEN"]\n'})
    scripts = {"postinstall": 'echo "token=$NPM_TOKEN." > node_modules/seen', "test": "cat node_modules/seen; false"}
    manifest = json.loads(project.read("package.json")) | {"scripts": scripts, "dependencies": {"is-number": "7.0.0"}}
    project.commit({"package.json": json.dumps(manifest)})
    assert "token=." in project.cw("check", "main", expect=1).stdout


@pytest.mark.parametrize("sample", ["npm"], indirect=True)
def test_the_last_dependency_is_gone_once_a_commit_drops_it(project, sample):
    manifests = {name: json.loads(project.read(name)) for name in sample.files if name.endswith("/package.json")}
    commit_aside(project, "bare", {name: json.dumps(each | {"dependencies": {}}) for name, each in manifests.items()})
    assert "Cannot find module 'ms'" in project.cw("check", "main", "bare", expect=1).stdout


@pytest.mark.parametrize("sample", ["npm"], indirect=True)
def test_node_can_list_the_sandboxs_interfaces(project, sample):
    project.commit({sample.source: "module.exports = require('os').networkInterfaces().lo && 42\n"})
    project.cw("check", "main")


@pytest.mark.parametrize("sample", ["npm", "bun"], indirect=True)
def test_a_package_that_only_the_user_has_installed_is_not_there(project, sample):
    project.write({"node_modules/stray/package.json": '{"name": "stray"}', "node_modules/stray/index.js": ""})
    commit_aside(project, "stray", {sample.source: "require('stray'); module.exports = 42\n"})
    assert "stray" in project.cw("check", "main", "stray", expect=1).stdout


@pytest.mark.parametrize("sample", ["npm"], indirect=True)
def test_an_install_that_the_user_has_under_way_is_not_borrowed(project, sample):
    project.write({"node_modules/.package-lock.json": None, "node_modules/ms/index.js": None})
    project.cw("check", "main")


def test_the_users_own_install_command_serves_as_setup_and_runs_once(project, sample):
    project.write({"codex-worker.toml": f"setup = {json.dumps(sample.install)}\n"})
    project.commit()
    commit_aside(project, "breaking", {sample.source: project.read(sample.source).replace("41 + 1", "41 + 2")})
    assert "setup" in project.cw("check", "main").stderr
    assert "setup" not in project.cw("check", "main", "breaking", expect=1).stderr
