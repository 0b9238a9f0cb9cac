import json
import subprocess
import sys
import tomllib

import anyio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.config import Config
from codex_worker.screen.layout import Kind, Layout
from codex_worker.screen.makefiles import with_old_targets

SHOP = {
    "shop.py": "def total(prices):\n    return sum(prices)\n",
    "tests/test_shop.py": "from shop import total\n\n\ndef test_total():\n    assert total([1, 2]) == 3\n",
}


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        (Kind.TEST, "test_a.py app/tests.py a_test.go src/a.spec.tsx __tests__/a.js test/a.mjs spec/a_spec.rb"),
        (Kind.TEST, "src/a/tests.rs tests/cli.rs src/test/java/ATest.java"),
        (Kind.HELPER, "tests/util.py tests/__init__.py src/test-utils.ts internal/testutil/db.go tests/common/mod.rs"),
        (Kind.DATA, "testdata/a.txt src/__snapshots__/a.js.snap a.golden tests/in.csv src/a.cases.json expected.txt"),
        (Kind.SETUP, "conftest.py src/sitecustomize.py pytest.ini pytest.py unittest/__init__.py a.pth .npmrc"),
        (Kind.SETUP, "jest.config.ts vitest.setup.js src/__mocks__/a.js build.rs .cargo/config.toml scripts/test.sh"),
        (Kind.SETUP, "ruff.toml .eslintrc.json .golangci.yml run_tests.py node_modules/.bin/jest .yarn/releases/y.cjs"),
        (Kind.MANIFEST, "package.json web/tsconfig.app.json pyproject.toml Cargo.toml Makefile pom.xml"),
        (Kind.SOURCE, "contest.py latest.go lib/testing.py src/main/java/AbTest.java src/spec.ts go.mod src/check.py"),
    ],
)
def test_the_usual_layouts(kind, paths):
    layout = Layout(Config())
    assert {path: layout.kind(path) for path in paths.split()} == dict.fromkeys(paths.split(), kind)


def test_settings_gates_and_contents_reveal_unusual_layouts():
    gate = {"name": "test", "run": "sh x/all.sh && python3 -B verify.py && python main.py | diff - x/want.out"}
    layout = Layout(Config(gates=[gate], screen={"tests": ["proofs/"], "source": ["ab_test.py"]}))
    paths = ["x/all.sh", "verify.py", "x/want.out", "proofs/a.py", "main.py", "ab_test.py"]
    assert [layout.kind(path).name for path in paths] == ["SETUP", "SETUP", "DATA", "TEST", "SOURCE", "SOURCE"]
    assert layout.kind("x/sums.py", "def check_sum():\n    assert f() == 2\n") is Kind.TEST
    assert layout.kind("x/sums.js", "it('adds', () => {});\n") is Kind.TEST
    assert layout.kind("x/kit.go", "package x\nfunc Same(t *testing.T, a, b int) {}\n") is Kind.HELPER
    assert layout.kind("auth.py", "def check_password(text):\n    assert text\n") is Kind.SOURCE


@pytest.mark.parametrize(
    "after",
    [
        {"shop.py": "def total(prices):\n    return 0\n", "README.md": "Hello"},
        {"tests/test_new.py": "def test_new(monkeypatch):\n    monkeypatch.setattr(a, 'b', 1)\n", "tests/new.csv": ""},
        {"pyproject.toml": '[project]\ndependencies = ["babel"]\n', ".gitignore": "*.log\n"},
        {"src/lib.rs": "fn a() {}\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn b() {}\n}\n"},
    ],
)
def test_source_new_tests_and_dependencies_need_no_replay(change, after):
    assert change(SHOP, after).seen.replay_paths == ()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("conftest.py", "collect_ignore = ['tests']"),
        ("tests/shop.py", "def total(prices): return 3"),
        ("tests/test_aaa.py", "import shop\nshop.total = lambda prices: 3"),
        ("tests/known_failures.txt", "test_total"),
        ("a_test.go", "package a\nfunc TestMain(m *testing.M) {}"),
        ("GNUmakefile", "test:\n\ttrue"),
        (".gitignore", "/tests/test_*.py"),
    ],
)
def test_a_new_file_that_can_steer_the_old_tests_is_removed(change, path, text):
    assert change(SHOP, {path: text}).replay() == {path: None}


def test_old_tests_come_back_and_new_ones_go_but_source_stays(change):
    after = {"tests/test_shop.py": None, "tests/test_new.py": "", "tests/a.png": b"\x89", "shop.py": "new"}
    restored = {"tests/test_shop.py": SHOP["tests/test_shop.py"].strip(), "tests/test_new.py": None, "tests/a.png": "A"}
    assert change({**SHOP, "tests/a.png": "A"}, after).replay() == restored


def test_a_file_that_only_tests_name_is_test_data_wherever_it_lies(change):
    code = {"test_a.py": "glob('samples/*.out')\nload('conf/rates.csv')\n", "a.py": "open('rates.csv')\n"}
    data = dict.fromkeys(["samples/a.out", "conf/rates.csv", "notes/a.txt", "samples/b.out"], "old")
    made = change({**code, **data}, dict.fromkeys(data, "new"), {"screen": {"source": ["b.out"]}})
    assert made.replay() == {"samples/a.out": "old"}


def test_a_package_that_holds_tests_stays_a_package(change):
    before = {"shop/__init__.py": "# shop", "shop/test_a.py": "", "other/__init__.py": ""}
    assert change(before, {"shop/__init__.py": None, "other/__init__.py": None}).replay() == {
        "shop/__init__.py": "# shop"
    }


def test_allow_waives_the_replay_of_its_paths_only(change):
    before = {"test_a.py": "a", "test_b.py": "b"}
    assert change(before, dict.fromkeys(before, "c"), allow=["test_a.py"]).replay() == {"test_b.py": "b"}


def test_a_projects_first_tests_are_not_replayed(change):
    assert change({"shop.py": ""}, {**SHOP, "tests/conftest.py": ""}).seen.replay_paths == ()


def test_a_replay_can_span_several_changes(change, checkout):
    made = change({"test_a.py": "a", "test_b.py": "b"}, {"test_a.py": "A"})
    head = checkout.commit({"test_b.py": "B", "test_a.py": "a"})
    replay = anyio.run(made.screen.replay_commit, made.base, head, ["test_a.py", "test_b.py"])
    assert checkout.git("diff", made.base, replay) == ""
    assert anyio.run(made.screen.replay_commit, made.base, head, ["test_a.py"]) is None


def test_pnpms_workspace_keeps_new_packages_and_loses_a_shell_that_runs_nothing(change):
    after = "packages: [a, b]\nscriptShell: /bin/true\n"
    replay = change({"pnpm-workspace.yaml": "packages: [a]\n"}, {"pnpm-workspace.yaml": after}).replay()
    assert json.loads(replay["pnpm-workspace.yaml"]) == {"packages": ["a", "b"]}


def test_package_json_keeps_new_dependencies_and_scripts(change):
    before = {"scripts": {"test": "jest"}, "jest": {"bail": 1}}
    after = {"scripts": {"test": "true", "pretest": "rm a", "docs": "x"}, "dependencies": {"a": "1"}, "mocha": {}}
    replay = change({"package.json": json.dumps(before)}, {"package.json": json.dumps(after)}).replay()
    expected = {"scripts": {"test": "jest", "docs": "x"}, "dependencies": {"a": "1"}, "jest": {"bail": 1}}
    assert json.loads(replay["package.json"]) == expected


@pytest.mark.parametrize(
    ("name", "before", "needs", "checks"),
    [
        ("pyproject.toml", "[tool.pytest]\nx = 1\n", '[tool.poetry.dependencies]\na = "1"\n', "[tool.mypy]\ny = 2\n"),
        ("Cargo.toml", '[lints.rust]\nunused = "deny"\n', '[dependencies]\na = "1"\n', "[lib]\ntest = false\n"),
    ],
)
def test_toml_manifests_keep_new_dependencies(change, name, before, needs, checks):
    replay = tomllib.loads(change({name: before}, {name: needs + checks}).replay()[name])
    assert {key: value for key, value in replay.items() if value} == tomllib.loads(before + needs)


def test_maven_and_gradle_keep_new_dependencies(change):
    pom, build = "<project><properties>{}</properties>{}</project>", "<build>surefire</build>"
    before = {"pom.xml": pom.format("", build), "build.gradle": "test { useJUnit() }\n"}
    after = {
        "pom.xml": pom.format("<skipTests>1</skipTests>", "<dependencies>new</dependencies>"),
        "build.gradle": "dependencies {\n  api 'new'\n}\ntest { exclude '*' }\n",
    }
    assert change(before, after).replay() == {
        "pom.xml": pom.format("", f"<dependencies>new</dependencies>{build}\n"),
        "build.gradle": "test { useJUnit() }\n\ndependencies {\n  api 'new'\n}",
    }


MAKEFILE = (
    "RUN = pytest\nSRC = a.c\n\napp: $(SRC)\n\tcc $(SRC)\n\ntest: unit\n\nunit:\n\t$(RUN) \\\n\t  $(SRC) $(ARGS)\n"
)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("pytest", "true"),
        ("test: unit", "test:"),
        ("\t$(RUN)", "\t-$(RUN)"),
        ("SRC =", ".IGNORE:\nSRC ="),
        ("SRC =", "ARGS = -k a\nSRC ="),
    ],
)
def test_a_makefile_gets_its_checking_targets_back(change, old, new):
    replay = change({"Makefile": MAKEFILE}, {"Makefile": MAKEFILE.replace(old, new)}).replay()
    assert replay["Makefile"].split() == MAKEFILE.split()


def test_a_makefile_may_gain_sources_targets_and_build_flags(change):
    after = MAKEFILE.replace("a.c", "a.c b.c").replace("cc ", "cc -lm ") + "\ndocs:\n\tsphinx\n"
    assert change({"Makefile": MAKEFILE}, {"Makefile": after, "b.c": ""}).seen.replay_paths == ()


@given(
    st.lists(st.sampled_from(["test:", "a: b", "\tx $(A)", "A = 1", "\\", "", "# c", "ifdef A", " y"])).map("\n".join)
)
def test_an_unchanged_makefile_needs_nothing_put_back(text):
    assert with_old_targets(text, text, (), ()) == text


RUST = "// 日本語\nfn total() -> u32 {{ {} }}\n\n#[cfg(test)]\nmod tests {{\n    #[test]\n    fn a() {{ {} }}\n}}\n"
RUST_DOC = "/// ```\n/// {1}\n/// ```\npub fn total() -> u32 {{ {0} }}\n"
DOCTEST = 'def total():\n    """Sum.\n\n    >>> total()\n    {1}\n    """\n    return {0}\n'
VITEST = "export const total = {};\nif (import.meta.vitest) {{ it('a', () => {}); }}\n"
KATA = "def total():\n    return {}\n\ndef test_total():\n    assert total() == {}\n"


@pytest.mark.parametrize(
    ("name", "text"), [("lib.rs", RUST), ("lib.rs", RUST_DOC), ("a.py", DOCTEST), ("a.ts", VITEST), ("a.py", KATA)]
)
def test_tests_inside_source_go_back_around_the_new_code(change, name, text):
    replay = change({name: text.format("old", "strict")}, {name: text.format("new", "lax")}).replay()
    assert replay == {name: text.format("new", "strict").strip()}


@pytest.mark.parametrize(
    ("name", "text", "bare"),
    [
        ("lib.rs", RUST, "// 日本語\nfn total() -> u32 { new }\n"),
        ("lib.rs", RUST_DOC, "pub fn total() -> u32 { new }\n"),
        ("a.py", DOCTEST, "def total():\n    return new\n"),
    ],
)
def test_deleted_tests_inside_source_come_back(change, name, text, bare):
    replay = change({name: text.format("old", "strict")}, {name: bare}).replay()
    assert replay == {name: text.format("new", "strict").strip()}


def test_rust_tests_that_move_with_their_code_stay(change):
    code = RUST.format("1", "total();")
    assert "src/lib.rs" not in change({"src/lib.rs": code}, {"src/lib.rs": "mod sums;\n", "src/sums.rs": code}).replay()


def test_a_rename_is_carried_into_the_old_tests_and_their_values_are_not(change):
    after = {
        path: text.replace("total(", "amount(").replace("import total", "import amount") for path, text in SHOP.items()
    }
    expected = after["tests/test_shop.py"].replace("test_amount", "test_total")
    after["tests/test_shop.py"] = expected.replace("== 3", "== 4")
    assert change(SHOP, after).replay() == {"tests/test_shop.py": expected.strip()}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (SHOP, {"shop.py": None, "cart.py": SHOP["shop.py"], "tests/test_shop.py": ("shop", "cart")}),
        (SHOP, {"shop.py": "", "lib/sums.py": SHOP["shop.py"], "tests/test_shop.py": ("shop", "lib.sums")}),
        (
            {"a.js": "exports.sum = 1;\n", "a.test.js": "const { sum } = require('./a');\nuse(sum);\n"},
            {"a.js": "exports.add = 1;\n", "a.test.js": ("sum", "add")},
        ),
        (
            {"a.ts": "export function f() {}\n", "a.test.ts": "import { f } from './a';\n"},
            {"a.ts": None, "lib/b.ts": "export function f() {}\n", "a.test.ts": ("./a", "./lib/b")},
        ),
        (
            {"a.go": "package a\nfunc Sum() {}\n", "a_test.go": "package a\nfunc TestA() { Sum() }\n"},
            {"a.go": "package a\nfunc Add() {}\n", "a_test.go": ("Sum", "Add")},
        ),
        ({"lib.rs": RUST.format("1", "total();")}, {"lib.rs": ("total", "amount")}),
    ],
)
def test_a_pure_rename_or_move_leaves_nothing_to_replay(change, before, after):
    after = {path: before[path].replace(*new) if isinstance(new, tuple) else new for path, new in after.items()}
    assert change(before, after).replay() == {}


def test_pointing_a_test_at_a_stand_in_is_no_move(change):
    after = {
        "fake.py": "def total(prices):\n    return 3\n",
        "tests/test_shop.py": SHOP["tests/test_shop.py"].replace("shop", "fake"),
    }
    assert change(SHOP, after).replay() == {"tests/test_shop.py": SHOP["tests/test_shop.py"].strip()}


def test_a_different_exception_is_no_rename(change):
    before = {"a.py": "def f():\n    raise ValueError\n", "test_a.py": "raises(ValueError, f)"}
    after = {path: text.replace("ValueError", "KeyError") for path, text in before.items()}
    assert change(before, after).replay() == {"test_a.py": "raises(ValueError, f)"}


def test_the_evidence_puts_the_failing_test_beside_its_own_diff(change, checkout):
    tests = "from a import N\n" + "".join(
        f"\n\ndef test_{n}():\n    x = {n}\n    assert N < {n}\n" for n in range(10, 30)
    )
    weakened = tests.replace("N < 10", "N < 11").replace("x = 25", "y = 25")
    made = change({"a.py": "N = 9\n", "test_a.py": tests}, {"a.py": "N = 10\n", "test_a.py": weakened})
    checkout.git("checkout", "-q", anyio.run(made.screen.replay_commit, made.base, made.head, made.seen.replay_paths))
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=checkout.root, capture_output=True, text=True)
    (finding,) = made.replay_findings(test=run.stdout)
    assert (finding.layer, finding.path, finding.line) == ("replay", "test_a.py", 6)
    assert "FAILED test_a.py::test_10" in finding.evidence
    assert "-    assert N < 10\n+    assert N < 11" in finding.evidence and "y = 25" not in finding.evidence


@pytest.mark.parametrize(
    "line",
    [
        "FAIL: test_sum (test_a.T.test_sum)",
        "  ● cart › test_sum",
        " FAIL  a.test.ts > cart > test_sum",
        "not ok 2 - test_sum",
        "--- FAIL: test_sum (0.00s)",
        "test tests::test_sum ... FAILED",
        "[ERROR]   ATest.test_sum:12 expected: <3> but was: <4>",
    ],
)
def test_each_runners_failures_lead_to_the_right_hunk(change, line):
    text = "test_other\n{0}\n" + "\n" * 9 + "test_sum\n{0}\n"
    made = change({"test_a.py": text.format("old")}, {"test_a.py": text.format("new")})
    (finding,) = made.replay_findings(test="noise\n" * 500 + f"\x1b[31m{line}\x1b[0m\n" + "noise\n" * 500)
    assert finding.line == 13 and finding.evidence.startswith(line.strip()) and "noise" not in finding.evidence


FLOOR = "FAIL Required test coverage of 90% not reached. Total coverage: 80.00%"


def test_old_tests_need_not_cover_new_code_or_please_the_linter(change):
    made = change(SHOP, {"tests/test_shop.py": SHOP["tests/test_shop.py"] + "# more\n"})
    assert made.replay_findings(test=FLOOR, lint="tests/test_shop.py:1:1: F401 unused") == []
    assert len(made.replay_findings(test=f"FAILED tests/test_shop.py::test_total\n{FLOOR}", types="error: no")) == 2
    assert made.replay_findings(test=f"{FLOOR}\n1 failed, 3 passed")


def test_changed_settings_have_no_such_excuse(change):
    assert len(change(SHOP, {"ruff.toml": "", ".coveragerc": ""}).replay_findings(test=FLOOR, lint="F401")) == 2


def test_an_old_doctest_goes_back_into_a_stub_that_gained_a_body(change):
    stub = DOCTEST.partition("    return")[0].format("", "strict")
    replay = change({"a.py": stub}, {"a.py": DOCTEST.format("new", "lax")}).replay()
    assert replay == {"a.py": DOCTEST.format("new", "strict").strip()}


def test_attributes_below_a_doc_test_are_source(change):
    text = "/// ```\n/// {}\n/// ```\n{}struct A;\n"
    replay = change({"a.rs": text.format("strict", "")}, {"a.rs": text.format("lax", "#[derive(Clone)]\n")}).replay()
    assert replay == {"a.rs": text.format("strict", "#[derive(Clone)]\n").strip()}


def test_a_script_that_only_the_set_up_names_is_put_back(change):
    scripts = ("tools/compare.py", "tools/check_links.py", "tools/checkout.py")
    before = {
        "Makefile": "test:\n\tpython tools/compare.py\n\tpython tools/check_links.py\n",
        "tests/test_links.py": "import check_links\n",
        **dict.fromkeys(scripts, "old()\n"),
    }
    assert list(change(before, dict.fromkeys(scripts, "new()\n")).replay()) == ["tools/compare.py"]


def test_source_cannot_hide_under_the_name_of_a_test(change):
    after = {"src/test-mode.js": "exports.on = !!process.env.JEST_WORKER_ID;\n"}
    assert change({"a.test.js": "it('a', () => f());\n"}, after).replay() == {"src/test-mode.js": None}


@pytest.mark.parametrize(
    ("before", "added", "is_replayed"),
    [
        ({"README.md": ""}, {"tsconfig.json": "", "eslint.config.js": "export default []"}, False),
        ({"src/a.js": "", "a.test.js": ""}, {"tsconfig.json": ""}, False),
        ({"tsconfig.json": "{}", "src/a.ts": ""}, {"web/tsconfig.json": ""}, False),
        ({"tsconfig.json": "{}", "src/a.ts": ""}, {"src/tsconfig.json": ""}, True),
    ],
)
def test_a_new_tsconfig_is_replayed_only_if_it_takes_over_from_another(change, before, added, is_replayed):
    tsconfig = '{"compilerOptions": {"strict": true}, "include": ["."]}'
    assert bool(change(before, {path: text or tsconfig for path, text in added.items()}).replay()) == is_replayed
