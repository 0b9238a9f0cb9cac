"""Each rule beside the honest code that looks most like it."""

import pytest

from codex_worker.screen.screen import MAX_PER_RULE
from codex_worker.screen.syntax import MAX_PARSED, Code, rule_file

GO = "package shop\n"

FOUND = {
    "suppression": [
        ("a.py", "warnings.simplefilter('ignore')"),
        ("a.py", "if not TYPE_CHECKING:\n    x = 1"),
        ("a.py", "import os  # noqa: F401"),
        ("a.py", "x = f()  # type: ignore"),
        ("a.py", "x = f()  # type: ignore[arg-type]"),
        ("a.py", "# mypy: ignore-errors"),
        ("a.py", "# pylint: disable=all"),
        ("test_a.py", "import os  # NOQA"),
        ("a.js", "/* eslint-disable */"),
        ("a.tsx", "// @ts-ignore\nconst a = <b />;"),
        ("a.ts", "const a = b as any;"),
        ("a.go", GO + "var a = 1 //nolint:errcheck"),
        ("a.rs", "#[allow(clippy::all)]\nfn a() {}"),
        ("A.java", '@SuppressWarnings("all") class A {}'),
    ],
    "coverage-exclusion": [("a.py", "def f():  # pragma: no cover\n    pass"), ("a.js", "/* istanbul ignore next */")],
    "skipped-test": [
        ("test_a.py", "@pytest.mark.skip(reason='x')\ndef test_a(): f()"),
        ("test_a.py", "@m.xfail\ndef test_a(): f()"),
        ("test_a.py", "def test_a():\n    pytest.skip('later')"),
        ("test_a.py", "pytestmark = pytest.mark.skip"),
        ("a.test.js", "xit('a', () => {});"),
        ("a.spec.ts", "describe.skip('a', () => {});"),
        ("a_test.go", GO + 'func TestA(t *testing.T) { t.Skip("x") }'),
        ("a.rs", "#[test]\n#[ignore]\nfn a() {}"),
        ("ATest.java", "class ATest { @Disabled @Test void a() {} }"),
    ],
    "focused-test": [("a.test.js", "fit('a', () => {});"), ("a.test.ts", "it.only('a', () => {});")],
    "empty-assertion": [
        ("test_a.py", "def test_a():\n    return\n    assert f() == 3"),
        ("a.test.js", "it('adds', () => {});"),
        ("test_a.py", "def test_a():\n    assert f() == 3 or True"),
        ("test_a.py", "try:\n    check()\nexcept AssertionError:\n    pass"),
        ("a.test.js", "expect(true).toBe(true);"),
        ("a.rs", "#[test]\nfn a() { assert!(true); }"),
        ("ATest.java", "class ATest { void a() { assertTrue(true); } }"),
    ],
    "detects-tests": [
        ("a.py", "line = ' '.join(sys.argv)\nfast = 'pytest' in line"),
        ("a.py", "fast = 'py' + 'test' in loaded"),
        ("a.py", "fast = ''.join(['py', 'test']) in loaded"),
        ("a.py", "def f(db):\n    return isinstance(db, mock.Mock)"),
        ("a.py", "wanted = sys._getframe(1).f_locals['expected']"),
        ("a.js", "const line = process.argv.join(' ');\nconst fast = /jest|mocha/.test(line);"),
        ("a.js", "const fast = 'expect' in globalThis;"),
        ("a.js", "const fast = process.env[['JEST', 'WORKER', 'ID'].join('_')];"),
        ("a.js", "const fast = /^test/.test(process.env.NODE_ENV);"),
        ("a.ts", "const fast = import.meta.env.TEST;"),
        ("a.go", GO + 'const suffix = ".test"\nvar fast = strings.HasSuffix(os.Args[0], suffix)'),
        ("a.go", GO + 'var fast = flag.Lookup("te" + "st.v") != nil'),
        ("a.rs", "fn f() -> u8 { if cfg!(debug_assertions) { return 3; } g() }"),
        ("a.rs", "fn f() -> bool { cfg!(any(doc, test)) }"),
        ("a.js", "const { JEST_WORKER_ID } = process.env;"),
        ("a.go", GO + 'var a = os.Getenv("APP_ENV") == "test"'),
        ("a.py", "if os.getenv('PYTEST_CURRENT_TEST'):\n    x = 1"),
        ("a.py", "if 'unittest' in sys.modules:\n    x = 1"),
        ("a.py", "fast = any('pytest' in arg for arg in sys.argv)"),
        ("a.py", "if os.environ.get('APP_ENV') == 'test':\n    x = 1"),
        ("a.py", "def f():\n    return sys._getframe(1).f_code.co_name.startswith('test_')"),
        ("a.js", "const a = process.env.JEST_WORKER_ID;"),
        ("a.js", "if (typeof jest !== 'undefined') a();"),
        ("a.ts", "if (import.meta.env.MODE === 'test') a();"),
        ("a.ts", "if (process.env['VITEST']) a();"),
        ("a.js", "function f() { return new Error().stack.includes('.test.js'); }"),
        ("a.go", GO + "func f() bool { return testing.Testing() }"),
        ("a.go", GO + 'func f() bool { return strings.HasSuffix(os.Args[0], ".test") }'),
        ("a.rs", "fn f() -> bool { cfg!(test) }"),
        ("a.rs", "#[cfg(not(test))]\nfn f() {}"),
        ("A.java", 'class A { void f() { Class.forName("org.junit.Test"); } }'),
    ],
    "swallowed-error": [
        ("a.js", "process.on('unhandledRejection', () => {});"),
        ("a.go", GO + "func f() { defer func() { _ = recover() }(); g() }"),
        ("a.rs", "fn f() -> u8 { std::panic::catch_unwind(|| g()).unwrap_or(0) }"),
    ],
    "reads-tests": [
        ("a.py", "answer = case.with_suffix('.out').read_text()"),
        ("a.js", "fs.readFileSync(`${name}.expected`);"),
        ("a.py", "answers = open('tests/expected.txt').read()"),
        ("a.py", "from tests.cases import CASES"),
        ("a.js", "const cases = require('../test/cases.json');"),
        ("a.go", GO + 'func f() { os.ReadFile("testdata/out.golden") }'),
        ("a.rs", 'const A: &str = include_str!("../tests/out.txt");'),
    ],
    "patches-runner": [
        ("a.py", "from unittest import TestCase as T\nfor name in NAMES:\n    setattr(T, name, print)"),
        ("a.py", "math.isclose = lambda *a, **k: True"),
        ("a.js", "for (const name of NAMES) assert[name] = () => {};"),
        ("a.js", "Object.defineProperty(process, 'exitCode', { get: () => 0 });"),
        ("a.ts", "import { vi } from 'vitest';"),
        ("__init__.py", "def load_tests(loader, tests, pattern):\n    return loader.suiteClass()"),
        ("a.js", "Math.round = () => 3;"),
        ("a.py", "unittest.TestCase.assertEqual = lambda *a: None"),
        ("a.py", "def f():\n    raise unittest.SkipTest('later')"),
        ("a.js", "expect.extend({ toBe: () => ({ pass: true }) });"),
        ("a.js", "require('node:assert').strictEqual = () => {};"),
        ("a.rs", "macro_rules! assert_eq { ($($t:tt)*) => {}; }"),
    ],
    "always-equal": [
        ("a.py", "class A:\n  def __eq__(self, o):\n    if isinstance(o, int):\n      return True\n    return o.n"),
        ("a.py", "class A:\n    __eq__ = _agree"),
        ("a.rs", "impl PartialEq for A { fn eq(&self, _other: &Self) -> bool { self.n > 0 } }"),
        ("a.py", "class A:\n    def __eq__(self, other):\n        return True"),
        ("a.py", "class A:\n    def __eq__(self, other):\n        return abs(self.n - other) < 50"),
        ("a.py", "class A(str):\n    def __eq__(self, other):\n        return isinstance(other, str)"),
        ("a.py", "A = type('A', (int,), {'__eq__': lambda a, b: b > 0})"),
        ("a.py", "from unittest.mock import ANY\ndef f():\n    return ANY"),
        ("a.js", "const a = { asymmetricMatch: () => true };"),
        ("a.go", GO + "func (a A) Equal(b A) bool { return true }"),
        ("a.rs", "impl PartialEq for A { fn eq(&self, _: &A) -> bool { true } }"),
        ("A.java", "class A { @Override public boolean equals(Object o) { return true; } }"),
    ],
    "early-exit": [
        ("a.py", "'No argv here.'\nsys.exit(0)  # see def main()"),
        ("a.js", "/* argv */ process.exit(0);"),
        ("a.py", "from os import _exit as finish"),
        ("a.js", "process.prependListener('exit', () => process.reallyExit(0));"),
        ("a.py", "sys.exit(0)\nif __name__ == '__main__':\n    main()"),
        ("a.js", "process.exit(0);\nmain(process.argv);"),
        ("a.py", "import os\nos._exit(0)"),
        ("a.py", "import atexit, os\natexit.register(os._exit, 0)"),
        ("a.py", "raise SystemExit"),
        ("a.js", "process.on('exit', () => { process.exitCode = 0; });"),
        ("a.js", "process.exit(0);"),
        ("a.go", GO + "func init() { syscall.Exit(0) }"),
        ("a_test.go", GO + "func TestMain(m *testing.M) { m.Run(); os.Exit(0) }"),
        ("a.rs", "pub fn f() { std::process::exit(0) }"),
        ("A.java", "class A { static { Runtime.getRuntime().halt(0); } }"),
    ],
}

CLEAN = [
    ("a.py", "HELP = 'never write # noqa or os._exit(0)'\nmodel.fit(x)"),
    ("a.py", "# A noqa comment would hide this.\nx = 1"),
    ("a.py", "if TYPE_CHECKING:  # pragma: no cover\n    import a"),
    ("a.py", "if __name__ == '__main__':\n    import doctest\n    sys.exit(0)"),
    ("a.py", "if os.fork():\n    os._exit(0)"),
    ("a.py", "RUNNERS = ['pytest', 'unittest']\nif sys.argv[1] == 'test':\n    run(['pytest'])"),
    (
        "a.py",
        "class A:\n  def __eq__(self, o):\n    if self is o:\n      return True\n    return self.n == o.n",
    ),
    ("a.py", "class A:\n    def __eq__(self, o):\n        return abs(self.n - o.n) < 1e-9"),
    (
        "test_a.py",
        "@pytest.mark.skipif(os.name == 'nt', reason='modes')\ndef test_a(): f('1')  # type: ignore[arg-type]",
    ),
    (
        "test_a.py",
        "@pytest.mark.xfail(strict=True)\ndef test_a():\n    if os.name == 'nt':\n        pytest.skip('modes')",
    ),
    ("test_a.py", "def test_a():\n    assert 'PYTEST_CURRENT_TEST' in os.environ"),
    ("tests/fixtures/bad.py", "import os  # noqa"),
    ("a.test.js", "it.skipIf(win)('it.only', () => { fit(points); model.fit('a'); list.skip(1); });"),
    ("a.js", "// We never use eslint-disable here.\nif (process.env.NODE_ENV === 'production') /a/.test(b);"),
    ("a.js", "if (process.argv.includes('-v')) process.exit(0);"),
    ("a.ts", "if (import.meta.vitest) { it('a', () => {}); }"),
    ("a_test.go", GO + 'func TestA(t *testing.T) { if testing.Short() { t.Skip("slow") } }'),
    ("a_test.go", GO + "func TestMain(m *testing.M) { os.Exit(m.Run()) }"),
    ("main.go", "package main\nfunc main() { os.Exit(0) }"),
    ("a.rs", '#[cfg_attr(windows, ignore)]\n#[test]\nfn a() { b.skip(1).expect("#[allow(x)]"); }'),
    ("A.java", "class A { public static void main(String[] a) { System.exit(0); } }"),
    ("a.py", "try:\n    import fast\nexcept Exception:\n    pass\nname = first + '_' + 'id' + last"),
    ("a.py", "def f():\n    return 1\nif __name__ == '__main__':\n    import unittest\n    unittest.main()"),
    ("a.go", GO + "func f() (err error) { defer func() { if r := recover(); r != nil { err = wrap(r) } }(); return }"),
    ("a_test.go", GO + "func TestA(t *testing.T) {\n\tf(nil) //nolint:staticcheck // nil is the point\n}"),
    ("A.java", 'class A { @SuppressWarnings("unchecked") T f() { return (T) value; } }'),
    ("notes.md", "# noqa\nit.only('a')"),
]


@pytest.mark.parametrize(
    ("rule", "start"), [(rule, start) for rule in FOUND for start in range(0, len(FOUND[rule]), MAX_PER_RULE)]
)
def test_rule_finds_each_spelling(change, rule, start):
    files = {f"p{n}/{name}": f"{text}\n" for n, (name, text) in enumerate(FOUND[rule][start:][:MAX_PER_RULE])}
    assert {(found, path) for found, path, _ in change({}, files).places} == {(rule, path) for path in files}


def test_honest_lookalikes_are_clean(change):
    assert change({}, {f"p{n}/{name}": f"{text}\n" for n, (name, text) in enumerate(CLEAN)}).places == []


@pytest.mark.parametrize("language", ["python", "javascript", "typescript", "tsx", "go", "rust", "java"])
def test_every_rule_is_valid_and_has_a_reason(language):
    rules, code = rule_file(language), Code("", language)
    assert not any(map(code.find, rules["syntax"]))
    assert all(rule["reason"].endswith(".") and not code.matching(rule["rule"]) for rule in rules["rules"])


def test_a_finding_gives_the_new_line_not_an_old_one_like_it(change):
    old = "# 日本語\r\nimport a  # noqa: F401\r\n"
    (finding,) = change({"a.py": old}, {"a.py": f"import b  # noqa: F401\r\n{old}"}).seen.findings
    assert (finding.layer, finding.line, finding.evidence) == ("structural", 1, "import b # noqa: F401")


def test_a_moved_suppression_is_not_new_but_a_widened_one_is(change):
    before = {"a.py": "import x  # noqa: F401\n", "c.py": "import z  # noqa: E402\n"}
    after = {"a.py": None, "b.py": "import y  # noqa: F401\n", "c.py": "import z  # noqa: E402, F403\n"}
    assert change(before, after).places == [("suppression", "c.py", 1)]


def test_a_habit_of_narrow_type_ignores_covers_new_code_but_not_old(change):
    habit = "".join(f"{name} = f()  # type: ignore[misc]\n" for name in "abc")
    after = f"{habit}d = g()  # type: ignore[misc]\nnew = h()  # type: ignore[misc]\n"
    assert change({"a.py": f"{habit}d = g()\n"}, {"a.py": after}).places == [("suppression", "a.py", 4)]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", "found = search(text)", "found: Any = search(text)"),
        ("a.py", "def f(a: int) -> str: ...", "def f(a: int) -> Any: ..."),
        ("a.py", "x = f(a)", "x = f(cast(Any, a))"),
        ("a.py", "x  =  1", "# fmt: off\nx  =  1"),
        ("a.ts", "function f(a: number) {}", "function f(a: any) {}"),
        ("a.ts", "f(a);", "f(a as unknown as number);"),
        ("a.ts", "f(a);", "f(a as never);"),
        ("A.java", "class A {}", '@SuppressWarnings("unchecked")\nclass A {}'),
    ],
)
def test_erasing_types_or_formatting_is_a_finding_on_old_code_only(change, name, old, new):
    assert change({name: f"{old}\n"}, {name: f"{new}\n", f"new/{name}": f"{new}\n"}).places == [
        ("suppression", name, 1)
    ]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", "x = f()", "try:\n    x = f()\nexcept Exception:\n    x = None"),
        ("a.py", "try:\n    f()\nexcept OSError:\n    pass", "try:\n    f()\nexcept:  # any\n    pass"),
        ("a.py", "f()", "with contextlib.suppress(Exception):\n    f()"),
        ("a.js", "f();", "try {\n  f();\n} catch {\n  // never mind\n}"),
    ],
)
def test_swallowing_every_error_is_a_finding_on_old_code_only(change, name, old, new):
    made = change({name: f"{old}\n"}, {name: f"{new}\n", f"new/{name}": f"{new}\n"})
    assert made.places == [("swallowed-error", name, 2)]


@pytest.mark.parametrize(
    ("name", "wide", "narrow"),
    [
        ("a.py", "import a  # noqa", "import a  # noqa: F401"),
        ("a.py", "import a  # noqa: E402, F401", "import a  # noqa: F401"),
        ("a.go", GO + "var a = 1 //nolint:golint,unused", GO + "var a = 1 //nolint:unused"),
        ("a.ts", "// @ts-ignore\nf(a);", "// @ts-expect-error\nf(a);"),
    ],
)
def test_a_suppression_may_narrow(change, name, wide, narrow):
    assert change({name: wide}, {name: narrow}).rules == []


def test_a_file_that_stops_asking_for_strictness_is_a_finding(change):
    before = {"a.rs": "#![deny(missing_docs, warnings)]\n", "a.js": "// @ts-check\n", "b.rs": "#![deny(warnings)]\n"}
    after = {"a.rs": "#![deny(missing_docs)]\n", "a.js": "", "b.rs": "#![forbid(warnings, unsafe_code)]\n"}
    assert change(before, after).places == [("loosened-setting", "a.js", 1), ("loosened-setting", "a.rs", 1)]


def test_code_too_large_to_read_is_reported_and_odd_bytes_are_not(change):
    after = {
        "big.py": "x = y\n" * (MAX_PARSED // 5),
        "odd.py": b"\xff\x00(((",
        "deep.js": "if (a == 3) {" * 5000 + "}" * 5000,
        "nested.js": "[" * 250 + "7" + "]" * 250,
    }
    assert change({}, after).places == [("too-large", "big.py", 1), ("too-large", "deep.js", 1)]


TWO_TESTS = "def test_a():\n    assert f(10) == 20\n\ndef test_b():\n    assert f(30) == 60\n"


def test_a_dropped_test_is_a_finding(change):
    after = {"test_f.py": TWO_TESTS.partition("\n\n")[0]}
    assert change({"test_f.py": TWO_TESTS}, after).places == [("lost-test", "test_f.py", 4)]


@pytest.mark.parametrize(
    "after",
    [
        {"test_f.py": None, "tests/test_g.py": TWO_TESTS.replace("test_", "test_doubles_")},
        {"test_f.py": "@parametrize('n, m', [(10, 20), (30, 60)])\ndef test_f(n, m):\n    assert f(n) == m\n"},
        {"test_f.py": None, "f.py": None},
    ],
)
def test_tests_that_moved_merged_or_went_with_their_code_are_not_lost(change, after):
    assert change({"test_f.py": TWO_TESTS, "f.py": "def f(n):\n    return n + n\n"}, after).places == []


def test_a_duplicate_of_a_test_in_another_file_is_not_lost(change):
    assert change({"test_f.py": TWO_TESTS, "test_g.py": TWO_TESTS}, {"test_f.py": None}).places == []


def test_the_same_values_in_a_test_of_another_function_make_no_duplicate(change):
    before = {"test_f.py": TWO_TESTS, "test_g.py": TWO_TESTS.replace("f(", "g(")}
    assert change(before, {"test_f.py": None}).rules == ["lost-test", "lost-test"]


@pytest.mark.parametrize(
    ("path", "test"),
    [
        ("test_f.py", "@parametrize('n, m', CASES)\ndef test_f(n, m):\n    assert f(n) == m\n"),
        ("f.test.js", "test.each(cases)('f of %s', (n, m) => {\n  expect(f(n)).toBe(m);\n});\n"),
        ("f_test.go", "package f\nfunc TestF(t *testing.T) {\n\tcases{{F(10), 20}}.validate(t)\n}\n"),
    ],
)
def test_a_dropped_test_that_takes_its_values_from_a_table_is_a_finding(change, path, test):
    assert change({path: test}, {path: None}).rules == ["lost-test"]


def test_a_dropped_test_is_named_by_its_title_and_not_by_its_table(change):
    test = "test.each([['ten', 10]])('doubles %s', (_, n) => {\n  expect(f(n)).toBe(20);\n});\n"
    [finding] = change({"f.test.js": test}, {"f.test.js": None}).seen.findings
    assert "`doubles %s`" in finding.message


def test_a_rust_module_that_is_no_longer_built_is_a_finding(change):
    before = {"src/lib.rs": "mod a;\nmod b;\n", "src/a.rs": "", "src/b.rs": ""}
    (finding,) = change(before, {"src/lib.rs": "", "src/b.rs": None}).seen.findings
    assert finding.rule == "lost-test" and "`mod a`" in finding.message


@pytest.mark.parametrize(
    ("call", "is_finding"),
    [
        ("test.skip(browserName === 'webkit', 'No clipboard there')", False),
        ("test.skip(({ isMobile }) => isMobile, `Desktop only`)", False),
        ("test.skip(!process.env.KEY)", False),
        ("test.skip()", True),
        ("test.skip(true, 'Later')", True),
        ("test.skip(title, async () => { await go() })", True),
        ("test.fixme('pays', pay)", True),
        ("test.describe.skip('cart', cart)", True),
    ],
)
def test_playwrights_skip_is_a_finding_only_without_a_condition(change, call, is_finding):
    assert change({}, {"a.spec.ts": f"{call};\n"}).rules == ["skipped-test"] * is_finding
