"""Each runner for real, on a project with one known failure. Jest and Vitest are installed from the registry."""

import json
import subprocess
from dataclasses import dataclass, field

import pytest

from tests.gates.samples import user_variables
from tests.support import HOST_ENV

pytestmark = [pytest.mark.anyio, pytest.mark.toolchains, pytest.mark.timeout(900)]


@dataclass(frozen=True)
class Sample:
    command: str
    files: dict[str, str]
    passed: set[str]
    known: str
    known_file: str
    unloadable: dict[str, str]
    unexplained: list[dict[str, str]]
    """Changes after which no report can account for the failure."""
    packages: list[str] = field(default_factory=list)


def javascript(command, imports, packages, *unexplained):
    def test_file(*lines):
        return "\n".join((imports, *lines))

    fine = 'describe("sum", () => { test("fine", () => {}); test("fine", () => {}) })'
    known = 'test("old", () => { throw new Error("known") }); test.skip("later", () => {})'
    wait = "() => new Promise((done) => setTimeout(done, 200))"
    stray = f'test("stray", () => {{ setTimeout(() => Promise.reject(new Error("stray")), 20) }}); test("w", {wait})'
    crash = f'test("w", {wait}); test("crash", () => {{ process.kill(process.pid, "SIGKILL") }})'
    changes = {"stray": test_file(known, stray), "crash": test_file(known, crash)}
    return Sample(
        command,
        {"a.test.js": test_file(fine), "b.test.js": test_file(known), ".gitignore": "node_modules\n"},
        {"a.test.js > sum > fine", "a.test.js > sum > fine [#2]"},
        "b.test.js > old",
        "b.test.js",
        {"c.test.js": "this is not ( JavaScript"},
        [{"b.test.js": changes[name]} for name in unexplained],
        packages,
    )


GO = 'package {}\n\nimport "testing"\n\nfunc Test{}(t *testing.T) {{ {} }}\n'
RUST = """
/// ```
/// assert!(true);
/// ```
pub fn n() {}
#[test]
fn fine() {}
#[test]
fn old() { panic!("known") }
"""
SAMPLES = {
    "jest": javascript("jest -i", "", ["jest@30"], "crash"),
    "vitest": javascript("vitest run", 'import { describe, test } from "vitest"', ["vitest@3"], "stray", "crash"),
    "node": javascript("node --test", 'const { describe, test } = require("node:test")', [], "stray", "crash"),
    "bun": javascript("bun test", 'import { describe, test } from "bun:test"', [], "crash"),
    "go": Sample(
        "go test ./...",
        {
            "go.mod": "module shop.test\n\ngo 1.21\n",
            "a_test.go": GO.format("shop", "Fine", 't.Run("sub", func(t *testing.T) {})'),
            "b/b_test.go": GO.format("b", "Old", 't.Error("known")'),
        },
        {"shop.test::TestFine", "shop.test::TestFine/sub"},
        "shop.test/b::TestOld",
        "b/b_test.go",
        {"c/c_test.go": GO.format("c", "New", "absent()")},
        [
            {"b/c_test.go": GO.format("b", "Crash", 'panic("crash")')},
            {"b/c_test.go": GO.format("b", "Crash", 'go func() { panic("crash") }(); select {}')},
        ],
    ),
    "cargo": Sample(
        "cargo test -q",
        {
            ".gitignore": "target\nCargo.lock\n",
            "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n',
            "src/lib.rs": RUST,
            "tests/more.rs": "#[test]\n#[should_panic]\nfn fine() { panic!() }\n",
        },
        {"shop src/lib.rs::fine", "more tests/more.rs::fine", "Doc-tests shop::src/lib.rs - n"},
        "shop src/lib.rs::old",
        "src/lib.rs",
        {},
        [{"tests/c.rs": "#[test]\nfn crash() { std::process::exit(1) }\n"}, {"tests/c.rs": "not Rust"}],
    ),
}


@pytest.fixture(params=SAMPLES)
def sample(request, gated, tmp_path, monkeypatch):
    for name, value in user_variables(HOST_ENV, tmp_path).items():
        monkeypatch.setenv(name, value)
    sample = SAMPLES[request.param]
    gated.write(sample.files)
    if "a.test.js" in sample.files:
        gated.write({"package.json": json.dumps({"scripts": {"test": "npm run unit", "unit": sample.command}})})
    if sample.packages:
        subprocess.run(["npm", "install", "--silent", "--save-dev", *sample.packages], cwd=gated.root, check=True)
    gated.commit()
    return sample


async def test_a_report_names_each_test_or_is_not_trusted(gated, sample):
    async def result(command, files):
        return (await gated.check(command, commit=gated.propose(files))).results[-1]

    command = "npm test" if "a.test.js" in sample.files else sample.command
    for each in (command, "make test"):
        base = await result(each, {"Makefile": f"test:\n\t{command}\n"})
        assert base.tests, (each, base.why_no_tests, base.output)
        assert (base.tests.passed, base.tests.files) == (sample.passed, {sample.known: sample.known_file})
        assert base.tests.failed.keys() == {sample.known} and "known" in base.tests.failed[sample.known]

    if sample.unloadable:
        broken = await result(command, sample.unloadable)
        [name] = broken.tests.failed.keys() - {sample.known}
        assert name in ("c.test.js", "shop.test/c") and broken.tests.failed[name]

    for files in sample.unexplained:
        crashed = await result(command, files)
        assert not crashed.passed and crashed.tests is None, crashed.tests

    fixed = RUST.replace('panic!("known")', "") if "cargo" in command else None
    green = await result(command, {sample.known_file: fixed})
    assert green.passed and green.tests.passed >= sample.passed


@pytest.mark.parametrize("sample", ["jest", "vitest"], indirect=True)
async def test_each_package_manager_passes_the_request_on(gated, sample):
    scripts = {"test": f"NODE_OPTIONS=--no-warnings {sample.command}"}
    package = json.loads(gated.read("package.json")) | {"scripts": scripts}
    gated.commit({"package.json": json.dumps(package), "c.test.js": sample.files["b.test.js"]})
    commands = "npm test", "pnpm test", "yarn test", "bun run test", f"npx {sample.command}"
    for command, result in zip(commands, (await gated.check(*commands)).results, strict=True):
        assert result.tests and len(result.tests.failed) == 2, (command, result.why_no_tests, result.output)


@pytest.mark.parametrize("sample", ["vitest", "bun"], indirect=True)
async def test_bailing_gives_no_results(gated, sample):
    gated.commit({"b.test.js": sample.files["b.test.js"] + '; test("next", () => {})'})
    [result] = (await gated.check("npm test -- -- --bail=1")).results
    assert result.tests is None and "stopped" in result.why_no_tests


@pytest.mark.parametrize("sample", ["node"], indirect=True)
async def test_each_workspace_must_report(gated, sample):
    def workspace(name, script):
        package = json.dumps({"name": name, "scripts": {"test": script}})
        return {f"packages/{name}/package.json": package, f"packages/{name}/b.test.js": sample.files["b.test.js"]}

    test = "node --test --test-reporter=dot"
    gated.commit({"package.json": '{"workspaces": ["packages/*"]}', **workspace("one", test)})
    [result] = (await gated.check("npm test --workspaces", commit=gated.propose(workspace("two", test)))).results
    assert result.tests.failed.keys() == {"packages/one/b.test.js > old", "packages/two/b.test.js > old"}
    for script in (f"false && {test}", f"{test} && false", "false"):
        [result] = (await gated.check("npm test --workspaces", commit=gated.propose(workspace("two", script)))).results
        assert result.tests is None
