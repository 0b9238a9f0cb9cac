"""Real package managers lock what two tasks add, and accept the result as their CI would."""

import subprocess
from dataclasses import replace

import pytest

from codex_worker.config import Config
from codex_worker.gates import Dependencies, Environment, GateJob, LocalGates, choose_gates
from codex_worker.gates.runner import Unwatched
from codex_worker.repo.repository import Repository
from tests.gates.samples import SAMPLES, create, user_variables
from tests.support import HOST_ENV

pytestmark = [pytest.mark.toolchains, pytest.mark.anyio, pytest.mark.timeout(900)]

PYTHON = ("pyproject.toml", "dependencies = []", 'dependencies = ["{}"]', ("six", "idna"))
NODE = ("packages/lib/package.json", '"ms": "2.1.3"', '"ms": "2.1.3", "{}": "*"', ("is-number", "isarray"))
CRATE = '[dependencies]\n{0} = {{ git = "file://REGISTRY/{0}" }}'
CASES = {
    "uv": (*PYTHON, "uv lock --check"),
    "poetry": (*PYTHON, "poetry check --lock"),
    "npm": (*NODE, "npm ci"),
    "pnpm": (*NODE, "pnpm install --frozen-lockfile"),
    "bun": (*NODE, "bun install --frozen-lockfile"),
    "yarn": (*NODE, "yarn install --frozen-lockfile && grep isarray yarn.lock"),
    "yarn 4": (*NODE, "yarn install --immutable"),
    "cargo": ("Cargo.toml", "[dependencies]", CRATE, ("two", "three"), "cargo fetch --locked"),
}


@pytest.fixture
def registry(tmp_path, monkeypatch):
    for variable, value in user_variables(HOST_ENV, tmp_path / "registry").items():
        monkeypatch.setenv(variable, value)
    return tmp_path / "registry"


async def add_side_by_side(gated, manifest, old, new, packages):
    """Check out the merge of two changes that each add one of the packages."""
    base, (_, environment) = gated.git("rev-parse", "HEAD"), await gated.environment()
    dependencies, commits = Dependencies(environment), []
    for package in packages:
        change = gated.propose({manifest: gated.read(manifest).replace(old, new.format(package))})
        locked = await dependencies.lock(base, change)
        assert (locked.failure, locked.packages) == (None, (package,))
        commits.append(gated.git("commit-tree", "-p", base, "-m", package, locked.tree))
    merged = await dependencies.merge(base, *commits)
    assert not merged.conflicts
    gated.git("merge", "--ff-only", gated.git("commit-tree", "-p", base, "-m", "both", merged.tree))
    assert all(package in gated.read(manifest) for package in packages)


@pytest.mark.parametrize("name", CASES)
async def test_two_new_packages_are_locked_together(gated, name, registry):
    create(gated, SAMPLES[name], registry)
    manifest, old, new, packages, frozen = CASES[name]
    await add_side_by_side(gated, manifest, old, new.replace("REGISTRY", str(registry)), packages)
    subprocess.run(frozen, shell=True, cwd=gated.root, check=True)
    assert not gated.git("status", "--porcelain")


async def test_uv_locks_a_project_whose_version_only_a_build_can_tell(gated, registry):
    files = SAMPLES["uv"].files
    manifest = files["pyproject.toml"].replace('version = "1.0"', 'dynamic = ["version"]')
    version = {"pyproject.toml": f'{manifest}[tool.hatch.version]\npath = "v.py"\n', "v.py": '__version__ = "1"\n'}
    create(gated, replace(SAMPLES["uv"], files=files | version), registry)
    await add_side_by_side(gated, *PYTHON)
    subprocess.run("uv lock --check", shell=True, cwd=gated.root, check=True)


async def test_a_member_of_a_workspace_can_be_the_project(gated, registry):
    create(gated, SAMPLES["npm"], registry)
    gated.commit({"packages/app/Plans.md": ""})
    breaking = gated.propose({"packages/lib/index.js": ""})
    repo = await Repository.open(gated.root / "packages/app")
    gates = LocalGates(Environment(repo, Config(), gated.codex), choose_gates(repo, Config()))
    assert (await gates.run(GateJob(commit=gated.git("rev-parse", "HEAD")), Unwatched())).green
    assert (await gates.run(GateJob(commit=breaking), Unwatched())).failing == {"test"}
