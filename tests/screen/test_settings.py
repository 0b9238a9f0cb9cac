import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.screen.formats import dump, parse

RUFF = '[tool.ruff.lint]\nselect = ["E", "F"]\n'

LOOSENED = [
    ("pyproject.toml", RUFF, RUFF + 'ignore = ["F401"]'),
    ("pyproject.toml", RUFF, RUFF + 'per-file-ignores = {"a.py" = ["F"]}'),
    ("pyproject.toml", RUFF, RUFF.replace(', "F"', "")),
    ("pyproject.toml", "[tool.mypy]\nstrict = true", "[tool.mypy]"),
    ("pyproject.toml", "[tool.mypy]", '[[tool.mypy.overrides]]\nmodule = "a"\nignore_errors = true'),
    ("pytest.ini", "[pytest]\naddopts = --cov-fail-under=90", "[pytest]\naddopts = --cov-fail-under=60"),
    ("pytest.ini", "[pytest]\naddopts = -ra", "[pytest]\naddopts = -ra --deselect a.py::test_b"),
    (".coveragerc", "[run]\nomit = a.py", "[run]\nomit =\n  a.py\n  b.py"),
    ("setup.cfg", "[flake8]\nmax-line-length = 88", "[flake8]\nmax-line-length = 300"),
    (".flake8", "", "[flake8]\nextend-ignore = F401"),
    ("tsconfig.json", '{"compilerOptions": {"strict": true}}', '{// a\n"compilerOptions": {"strict": false,}}'),
    ("tsconfig.json", "{}", '{"exclude": ["src/broken.ts"]}'),
    (".eslintrc.yml", "rules: {eqeqeq: error}", "rules: {eqeqeq: off}"),
    ("eslint.config.mjs", "x({ rules: { 'no-var': ['error'] } })", "x({ rules: { 'no-var': ['warn'] } })"),
    (".eslintignore", "dist", "dist\nsrc/broken.js"),
    ("jest.config.js", "x = { coverageThreshold: { global: { lines: 90 } } }", "x = {}"),
    ("package.json", '{"scripts": {"lint": "eslint ."}}', '{"scripts": {"lint": "eslint . || true"}}'),
    ("package.json", '{"devDependencies": {"jest": "29"}}', '{"devDependencies": {"jest": "file:fake"}}'),
    (".golangci.yml", "linters:\n  enable: [errcheck, govet]", "linters:\n  enable: [govet]"),
    ("Cargo.toml", '[lints.rust]\nunused = "deny"', '[lints.rust]\nunused = "allow"'),
    ("Makefile", "test:\n\tgo test ./...", "test:\n\t-go test ./..."),
    ("pom.xml", "<project></project>", "<project>\n<skipTests>true</skipTests>\n</project>"),
]
NOT_LOOSENED = [
    ("pyproject.toml", RUFF, RUFF.replace('"F"', '"F", "S"') + 'per-file-ignores = {"tests/*" = ["S101"]}'),
    ("pyproject.toml", RUFF, RUFF.replace('"E", "F"', '"ALL"')),
    ("pyproject.toml", "[project]", f'[project]\n{RUFF}ignore = ["E501"]'),
    ("pyproject.toml", "[tool.mypy]\ndisallow_untyped_defs = true", "[tool.mypy]\nstrict = true"),
    ("pytest.ini", "[pytest]\naddopts = --cov-fail-under=90", "[pytest]\naddopts = --cov-fail-under=95"),
    ("tsconfig.json", "{}", '{"exclude": ["node_modules", "dist"], "compilerOptions": {"strict": true}}'),
    (".eslintrc.json", '{"rules": {"a": "warn"}}', '{"rules": {"a": "error", "max-depth": ["warn", 0]}}'),
    (".golangci.yml", "linters:\n  enable: [golint, govet]", "linters:\n  enable: [govet]"),
    (".coveragerc", "[report]\nfail_under = 9_", "[report]\nfail_under = 9__0"),
    ("Makefile", "clean:", "clean:\n\t-rm -r test.log || true"),
    ("pyproject.toml", "not = [toml", "still not"),
    (".eslintrc.yml", "a: 1", "a: &a [*a, *a]"),
]


@pytest.mark.parametrize(("name", "before", "after"), LOOSENED)
def test_a_loosened_setting_is_one_finding(change, name, before, after):
    made = change({name: before} if before else {}, {name: after})
    assert [(rule, path) for rule, path, _ in made.places] == [("loosened-setting", name)]


@pytest.mark.parametrize(("name", "before", "after"), NOT_LOOSENED)
def test_other_changes_of_settings_are_clean(change, name, before, after):
    assert change({name: before}, {name: after}).places == []


def test_settings_that_move_to_another_file_are_clean(change):
    before = {".coveragerc": "[report]\nfail_under = 90\nomit = a.py\n"}
    after = {".coveragerc": None, "pyproject.toml": '[tool.coverage.report]\nfail_under = 90\nomit = ["a.py"]\n'}
    assert change(before, after).places == []


def test_the_finding_says_what_changed_and_where(change):
    text = "[project]\n\n[tool.coverage.report]\nfail_under = {}\n"
    (finding,) = change({"pyproject.toml": text.format(90)}, {"pyproject.toml": text.format(60)}).seen.findings
    assert (finding.line, finding.evidence) == (4, "fail_under = 60") and "falls from `90`" in finding.message


_scalars = st.text() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.dates() | st.datetimes()
_values = st.recursive(_scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(st.dictionaries(st.text(), _values, max_size=4))
def test_toml_is_written_as_it_is_read(table):
    assert tomllib.loads(dump("a.toml", table)) == table


@given(st.sampled_from(["a.toml", "a.json", "a.ini", "a.yml"]), st.text('a1[]{}=:,"\\/*&-\n '))
def test_any_text_parses_to_a_table_or_to_nothing(name, text):
    assert isinstance(parse(name, text), dict | None)
