"""Real package managers lock what two tasks add, and accept the result as their CI would."""

import subprocess

import pytest

from codex_worker.gates import Dependencies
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
async def test_two_new_packages_are_locked_together(gated, name, tmp_path, monkeypatch):
    registry = tmp_path / "registry"
    for variable, value in user_variables(HOST_ENV, registry).items():
        monkeypatch.setenv(variable, value)
    create(gated, SAMPLES[name], registry)
    manifest, old, new, packages, frozen = CASES[name]
    await add_side_by_side(gated, manifest, old, new.replace("REGISTRY", str(registry)), packages)
    subprocess.run(frozen, shell=True, cwd=gated.root, check=True)
    assert not gated.git("status", "--porcelain")
