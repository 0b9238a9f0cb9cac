"""Locking and merging. A stand-in for npm writes the lock file here; `test_toolchains` uses the real tools."""

import json
import os
import shutil
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.gates import Dependencies, update_commands
from codex_worker.repo.repository import FILE, Blob
from codex_worker.review.models import MAX_DIFF_CHARACTERS
from codex_worker.testing import Turn
from codex_worker.toolchains import Node, Python

pytestmark = pytest.mark.anyio

NPM = """#!/usr/bin/env python3
import json, os, sys
wanted = json.load(open("package.json")).get("dependencies", {})
if "absent" in wanted:
    sys.exit(f"404 absent, token={os.environ.get('NPM_TOKEN')}, {open(os.environ['NPM_CONFIG_USERCONFIG']).read()!r}")
open("package-lock.json", "w").write(" ".join(wanted) + "\\nlong" * 80_000 * ("big" in wanted))
open("npm-debug.log", "w")
"""


def package(*names, **more):
    return json.dumps({"name": "shop", **more, "dependencies": dict.fromkeys(names, "1")}, indent=2) + "\n"


@pytest.fixture(autouse=True)
def npm(tmp_path, monkeypatch, home):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/npm").write_text(NPM)
    (tmp_path / "bin/npm").chmod(0o755)
    (home / ".npmrc").write_text("registry=https://mirror.invalid\n//mirror.invalid/:_authToken=hunter2\n")
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


async def lock(gated, files, **settings):
    _, environment = await gated.environment(**settings)
    return await Dependencies(environment).lock(gated.git("rev-parse", "HEAD"), gated.propose(files))


async def merge(gated, base, ours, theirs):
    start = gated.commit(base)
    _, environment = await gated.environment()
    return await Dependencies(environment).merge(start, gated.propose(theirs), gated.propose(ours))


@pytest.mark.parametrize("settings", [{}, {"setup": "false"}])
async def test_the_lock_file_follows_the_manifest_and_nothing_else_is_taken(gated, settings):
    gated.commit({"web/package.json": package("a"), "web/package-lock.json": "a"})
    locked = await lock(gated, {"web/package.json": package("a", "b")}, **settings)
    assert (locked.packages, locked.failure) == (("b",), None)
    assert gated.git("show", f"{locked.tree}:web/package-lock.json") == "a b"
    assert gated.git("ls-tree", "-r", "--name-only", locked.tree).split() == [
        "web/package-lock.json",
        "web/package.json",
    ]


@pytest.mark.skipif(shutil.which("bun") is not None, reason="needs a package manager that is missing")
async def test_a_second_lock_file_whose_tool_is_missing_is_left_alone(gated):
    gated.commit({"package.json": package("a"), "package-lock.json": "a", "bun.lockb": "stale"})
    tree = (await lock(gated, {"package.json": package("a", "b")})).tree
    assert [gated.git("show", f"{tree}:{name}") for name in ("package-lock.json", "bun.lockb")] == ["a b", "stale"]


@pytest.mark.parametrize(
    ("base", "change", "lock_file"),
    [
        ({}, {"package.json": package("a")}, "a"),
        ({"package.json": package()}, {"package.json": package("a")}, "a"),
        ({}, {"package.json": package()}, None),
        ({".gitignore": "package-lock.json"}, {"package.json": package("a")}, None),
        ({"package.json": package("a")}, {"package.json": package("a", "b")}, None),
        ({"package.json": package("a"), "package-lock.json": "x"}, {"package.json": package("a", scripts={})}, "x"),
    ],
)
async def test_only_a_new_project_gets_a_lock_file_that_it_had_not(gated, base, change, lock_file):
    gated.commit(base)
    tree = (await lock(gated, change)).tree
    exists = "package-lock.json" in gated.git("ls-tree", tree)
    assert (gated.git("show", f"{tree}:package-lock.json") if exists else None) == lock_file


async def test_logins_reach_only_the_registries_that_the_checkout_names(gated, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "secret")
    gated.commit({"package.json": package("a"), "package-lock.json": "a"})
    change = {"package.json": package("absent")}
    failure = (await lock(gated, change, setup_env=["NPM_TOKEN"])).failure
    assert "token=secret" in failure and "hunter2" in failure
    failure = (await lock(gated, change | {".npmrc": "registry=https://x.invalid"}, setup_env=["NPM_TOKEN"])).failure
    assert "token=None" in failure and "hunter2" not in failure and "mirror.invalid" in failure


async def test_two_changes_that_each_add_a_package_are_merged_and_locked_again(gated):
    def project(*names):
        return {"package.json": package(*names), "package-lock.json": " ".join(names)}

    merged = await merge(gated, project("a"), project("a", "c"), project("a", "b") | {"b.js": ""})
    assert not merged.conflicts and "b.js" in gated.git("ls-tree", merged.tree)
    assert gated.git("show", f"{merged.tree}:package.json") == package("a", "b", "c").strip()
    assert gated.git("show", f"{merged.tree}:package-lock.json") == "a b c"


DEPENDENCY = "<dependency>\n<groupId>g</groupId>\n<artifactId>{}</artifactId>\n</dependency>\n"


@pytest.mark.parametrize(
    ("name", "frame", "entry"),
    [
        ("pyproject.toml", "[project]\ndependencies = [\n    # why\n{}]\n", '    "{}>=1",\n'),
        ("pyproject.toml", "[tool.poetry.dependencies]\n{}\n[tool.x]\n", '{} = "^1"\n'),
        ("requirements.txt", "# pins\r\n{}", "{}==1\r\n"),
        ("Cargo.toml", "[dependencies]\n{}", '{} = {{ version = "1" }}\n'),
        ("go.mod", "module m\n\nrequire (\n{})\n", "\t{}.test v1.0.0\n"),
        ("Gemfile", "group :test do\n{}end\n", '  gem "{}", "~> 1"\n'),
        ("build.gradle.kts", "dependencies {{\n{}}}\n", '    implementation("g:{}:1")\n'),
        ("pom.xml", "<dependencies>\n{}</dependencies>\n", DEPENDENCY),
    ],
)
async def test_each_manifest_keeps_its_layout(gated, name, frame, entry):
    def manifest(names):
        return {name: frame.format("".join(map(entry.format, names)))}

    merged = await merge(gated, manifest("a"), manifest("ab"), manifest("ac"))
    assert not merged.conflicts
    assert gated.git("show", f"{merged.tree}:{name}").split() == manifest("abc")[name].split()


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"package.json": package("a", "b")}, {"package.json": package("a", "b").replace('"b": "1"', '"b": "2"')}),
        ({"package.json": package("a", main="x")}, {"package.json": package("a", type="y")}),
        ({"package.json": package("a", "b"), "a.js": "1"}, {"package.json": package("a", "c"), "a.js": "2"}),
        ({"package.json": package("a", "b")}, {"package.json": package("a", "absent")}),
        ({"package.json": package("a", "b")}, {"package.json": None}),
        ({"requirements.txt": "a==1\n"}, {"requirements.txt": "a==2\n"}),
        ({"Gemfile": "gem 'a'\nx = 1\n"}, {"Gemfile": "gem 'b'\nx = 2\n"}),
    ],
)
async def test_any_other_conflict_stays_one(gated, ours, theirs):
    base = {"package.json": package("a"), "package-lock.json": "a", "requirements.txt": "a\n", "Gemfile": "\n"}
    assert (await merge(gated, base, ours, theirs)).conflicts == set(ours)


NAMES = st.lists(st.sampled_from("abcdef"), unique=True)


@given(NAMES, NAMES, NAMES)
def test_a_merged_list_has_what_either_side_added_and_nothing_that_one_removed(base, ours, theirs):
    wanted = (set(ours) & set(theirs)) | (set(ours + theirs) - set(base))
    texts = [f"[project]\ndependencies = {json.dumps(names)}\n" for names in (base, ours, theirs, ours)]
    merged = tomllib.loads(Python.format_of("pyproject.toml").merge(*texts))
    assert sorted(merged["project"]["dependencies"]) == sorted(wanted)
    merged = json.loads(
        Node.format_of("package.json").merge(*(package(*names) for names in (base, ours, theirs, ours)))
    )
    assert set(merged["dependencies"]) == wanted


def test_the_user_is_told_how_to_update_their_checkout():
    paths = ["a.py", "pnpm-lock.yaml", "apps/web/package.json", "my api/requirements/dev.txt", "x/uv.lock", "pom.xml"]
    assert update_commands(paths) == [
        "pnpm install",
        "cd ./x && uv sync",
        "cd './my api' && pip install -r requirements/dev.txt",
    ]


async def test_a_lock_file_counts_as_untouched_only_while_no_worker_has_edited_it(gated):
    base = gated.commit({"package.json": package("a"), "package-lock.json": "a"})
    repo, environment = await gated.environment()
    dependencies = Dependencies(environment)

    async def turn(parent, files):
        blobs = {name: Blob(FILE, await repo.write(text.encode())) for name, text in files.items()}
        work = await repo.overlay(parent, blobs, "Work")
        locked = await repo.scratch_commit((await dependencies.lock(base, work)).tree, base, "Locked")
        return locked, [change.path for change in await dependencies.untouched_lock_files(base, locked)]

    first, untouched = await turn(base, {"package.json": package("a", "b")})
    assert untouched == ["package-lock.json"]
    assert (await turn(first, {"package.json": package("a", "b", "c")}))[1] == ["package-lock.json"]
    assert (await turn(first, {"package.json": package("a", "d"), "package-lock.json": "by hand"}))[1] == []


@pytest.mark.slow
def test_a_long_lock_file_does_not_keep_a_change_from_its_reviewer(project):
    settings = 'review = "codex"\n[[gates]]\nname = "test"\nrun = "true"\n'
    project.commit({"AGENTS.md": "Keep it green.\n", "codex-worker.toml": settings, "package.json": package()})
    project.model.script["<task>"] = [Turn(f"echo '{package('big')}' > package.json")]
    project.cw("run", "--task", "Do <task>")
    assert len(project.read("package-lock.json")) > MAX_DIFF_CHARACTERS
