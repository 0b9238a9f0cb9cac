"""What a file is for, judged mostly by its path: source, a test, or something that sets up or steers the checks."""

import re
from enum import Enum, auto
from pathlib import Path
from posixpath import basename, normpath, splitext

from codex_worker.config import Config
from codex_worker.screen.globs import in_project, project_matcher


class Kind(Enum):
    SOURCE = auto()
    TEST = auto()
    """Holds test cases."""
    HELPER = auto()
    """Code that tests use."""
    DATA = auto()
    """Fixtures, snapshots and golden files."""
    SETUP = auto()
    """Read by a test runner, linter or type checker, or run in its place."""
    MANIFEST = auto()
    """Part set-up and part source, such as package.json."""


TEST_SIDE = (Kind.TEST, Kind.HELPER, Kind.DATA)

LANGUAGES = {
    **dict.fromkeys((".py", ".pyi"), "python"),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript"),
    ".tsx": "tsx",
    ".go": "go",
    ".rs": "rust",
    ".java": "java",
}
_OTHER_CODE = r"rb|php|kts?|scala|groovy|cs|fs|swift|dart|exs?|erl|clj|hs|lua|pl|r|jl|zig|c|cc|cpp|h|hpp|m|sh|bash|vue"
_CODE = rf"\.({'|'.join(suffix[1:] for suffix in LANGUAGES)}|{_OTHER_CODE})$"

_MANIFEST = r"""(?x)
    package\.json | composer\.json | deno\.jsonc? | [tj]sconfig.*\.json | pyproject\.toml | setup\.cfg | Cargo\.toml
  | pnpm-workspace\.yaml | pom\.xml | build\.gradle(\.kts)? | (GNUm|M|m)akefile | .+\.mk | \.?[Jj]ustfile
"""
_SETUP_NAME = r"""(?x)
    conftest\.py | (site|user)customize\.py | .+\.pth | \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py
  | \.?(ruff|ty|pyrefly|hatch|clippy|rustfmt|nextest|tarpaulin|bunfig|staticcheck|revive)\.(toml|conf)
  | \.?(mypy|unittest|nose2)\.(ini|cfg) | \.(coveragerc|flake8|isort\.cfg|pycodestyle|bandit)(\.toml)?
  | \.?pylintrc(\.toml)? | pyrightconfig\.json
  | (jest|vitest|vite|babel|karma|playwright|cypress|ava|eslint|prettier|stylelint|nyc|xo|wdio)
    ([.-][\w-]+)*[.-](config|conf|setup|workspace|preset|teardown)([.-][\w-]+)*\.([cm]?[jt]sx?|json)
  | (?i:setup[-_.]?(tests?|jest|vitest)|(tests?|global)[-_.]?(setup|teardown))\.[cm]?[jt]sx?
  | \.(mocha|babel|swc|eslint|oxlint|prettier|stylelint|nyc|c8|tap|npm|yarn|jshint|shellcheck)rc(\.\w+)?
  | \.(eslint|prettier|stylelint)?ignore | biome\.jsonc? | jasmine\.json | mocha\.opts | tslint\.json
  | \.pnpmfile\.[cm]js | \.golangci\.\w+ | \.testcoverage\.ya?ml | go\.work | build\.rs | rust-toolchain(\.toml)?
  | (checkstyle|pmd|spotbugs|detekt|testng|phpunit|phpstan|psalm|phpcs)[\w-]*\.(xml|ya?ml|neon)(\.dist)?
  | junit-platform\.properties | gradle\.properties | gradlew | mvnw | \.rspec | \.rubocop.*\.yml | Rakefile
  | Taskfile\.ya?ml | .+\.runsettings | \.clang-tidy | \.?codecov\.ya?ml | \.env(\.test.*)?
  | (run[-_]?)?(all[-_]?)?(tests?|checks?|lint|verify|ci|coverage|typecheck)([-_][\w-]+)?\.(sh|bash)
  | run[-_]?(all[-_]?)?(tests?|checks|specs|lint)(\.\w+)?
"""
# `python -m pytest` finds a module of the project before the installed one.
_RUNNERS = "pytest|_pytest|pluggy|unittest|doctest|nose2|coverage|ruff|mypy|flake8|pylint|pyright|tox|nox"
_SETUP_PATH = rf"""(?x)
    (^|/)(\.cargo|\.mvn|\.yarn/(releases|plugins)|node_modules|__mocks__|[^/]+\.(dist|egg)-info)/
  | ^(src/)?(({_RUNNERS})(\.pyc?|/__(init|main)__\.py)|(site|user)customize/.+)$
  | ^(scripts?|bin|tools|ci)/(tests?|checks?|lint|verify|ci)(\.\w+)?$
  | (^|/)__pycache__/
"""
_TEST_NAME = r"""(?x)
    tests?([-_.].*)? | test\d.* | .*[-_.](tests?|unittest) | .*[._](spec|cy|e2e|test-d|e2e-spec)
"""
# Elsewhere, or in a gate's command, a script of this name is what runs the tests.
_SHELL_TEST = r"(^|/)(tests?|specs?)/(.+/)?test[-_](?!all|run|help|util|setup)[\w-]+\.(sh|bash)$"
_TEST_CLASS = r"(\w*(Tests?|TestCase)|\w+[a-z]IT|Test[A-Z]\w*)\.(java|kt|scala|groovy|cs|swift|php)"
_TEST_FOLDER = r"""(?ix)
    (^|/)(tests?|__tests?__|e2e|cypress|(unit|integration|functional|acceptance|e2e)[-_]?tests?|testFixtures
          |[\w.]+\.tests|test[-_]?(utils?|helpers?|support|lib|suite)|androidTest|step_?def\w*)/
  | ^(specs?|testing|t|qa|features/steps)/
"""
_HELPER_NAME = r"(?i)test(ing)?[-_]?(utils?|helpers?|support|fixtures?)|spec[-_]helper|assert(s|ions?|_?helpers?)"
_DATA = r"""(?ix)
    (^|/)_*(test[-_]?(data|cases|files|vectors)|fixtures?|goldens?|snapshots?|expected|baselines?|cassettes)_*/
  | \.(snap|golden|ambr|expected|approved|feature|bats|stderr|stdout|snapshot|want|ans)(\.\w+)?$
  | (^|/)test_[^/]*\.(txt|rst|json|ya?ml)$ | [._](test|spec|fixtures?)\.(json|ya?ml|csv|txt)$
  | (^|[/_.-])(expected|golden|(test[-_]?)?cases|test[-_]?(data|vectors))
    ([-_.][^/]*)?\.(txt|json|jsonl|csv|tsv|ya?ml|out|html|xml|md)$
"""
# The program of a command, or the script that it gives to an interpreter.
_PROGRAM = r"""(?x)
    (?:^|[;&|(]) \s* (?:\w+=\S*\s+)* (?:(?:uv|poetry)\ run\s+|npx\s+)?
    (?:(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|ruby|perl|php)\s+(?:-\S+\s+)*)? ["']?([\w./-]+)
"""
_CHECKING = r"test|check|verif|valid|lint|spec|gate|grade|\bci\b|\.(ba)?sh$"
_COMPARISON = r"\b(?:diff|cmp) [^;&|]*?([\w./-]*(?:expect|want|gold|ref|answer)[\w./-]*)"
_CONFIG_OPTION = r"""(?:\s-c|--config(?:-file)?|--rcfile|--project|--require|--import)[ =]["']?([\w./-]+\.\w+)"""


def language_of(path: str) -> str | None:
    """ast-grep's name for the file's language, where the screen has rules for it."""
    return LANGUAGES.get(splitext(path)[1])


def is_code(path: str) -> bool:
    return bool(re.search(_CODE, path))


class Layout:
    def __init__(self, config: Config, subfolder: Path = Path()) -> None:
        self._subfolder = subfolder
        self._is_listed_test = project_matcher(config.screen.tests, subfolder)
        self.is_listed_source = project_matcher(config.screen.source, subfolder)
        commands = "\n;".join(gate.run for gate in config.gates or ())
        # A gate may also run the product itself, as in `python main.py | diff - expected.txt`.
        scripts = [word for word in re.findall(_PROGRAM, commands) if re.search(_CHECKING, word)]
        self._gate_files = {normpath(path) for path in scripts + re.findall(_CONFIG_OPTION, commands)}
        self._compared = set(map(normpath, re.findall(_COMPARISON, commands)))
        self.gate_words = set(commands.split())

    def kind(self, path: str, text: str = "") -> Kind:
        """The path decides. `text`, where known, gives away the tests whose names do not."""
        if self.is_listed_source(path):
            return Kind.SOURCE
        is_listed_test = self._is_listed_test(path)
        path = in_project(path, self._subfolder)
        if re.search(_SHELL_TEST, path) and path not in self._gate_files and not re.search(_DATA, path):
            return Kind.TEST
        return _setup_kind(path) or _test_kind(path, is_listed_test) or self._kind_by_use(path, text)

    def _kind_by_use(self, path: str, text: str) -> Kind:
        if path in self._gate_files:
            return Kind.SETUP
        if path in self._compared:
            return Kind.DATA
        if _holds_only_tests(path, text):
            return Kind.TEST
        return Kind.HELPER if language_of(path) and _only_helps_tests(text) else Kind.SOURCE


def _setup_kind(path: str) -> Kind | None:
    """For the name of a manifest or of settings. Among fixtures, such a file is data."""
    name = basename(path)
    if re.fullmatch(_MANIFEST, name) and "node_modules/" not in path:
        kind = Kind.MANIFEST
    elif re.fullmatch(_SETUP_NAME, name) or re.search(_SETUP_PATH, path):
        kind = Kind.SETUP
    else:
        return None
    return Kind.DATA if re.search(_DATA, path) else kind


def _test_kind(path: str, is_listed: bool) -> Kind | None:
    """For a file whose name or folder puts it on the test side."""
    if is_code(path) and (kind := _kind_by_name(path)):
        return kind
    if re.search(_DATA, path):
        return Kind.DATA
    if not (is_listed or re.search(_TEST_FOLDER, path)):
        return None
    if not is_code(path):
        return Kind.DATA
    # Python and Go find tests by name alone. Other runners take every file of the folder.
    needs_test_name = language_of(path) in ("python", "go") and not is_listed
    return Kind.HELPER if needs_test_name or re.search(r"(?i)help|util|support|common|setup", path) else Kind.TEST


def _kind_by_name(path: str) -> Kind | None:
    name = basename(path)
    stem = splitext(name)[0]
    if re.fullmatch(_HELPER_NAME, stem):
        return Kind.HELPER
    is_test_class = re.fullmatch(_TEST_CLASS, name) and "src/main/" not in path
    return Kind.TEST if is_test_class or re.fullmatch(_TEST_NAME, stem) else None


def _only_helps_tests(text: str) -> bool:
    """Whether every function in it is an assertion, going by its name or by Go's `testing.T`."""
    if not re.search(r"assert|expect|testing\.T", text):
        return False
    functions = re.findall(r"(?m)^(?:export )?(?:async )?(?:def|func|function) (?!_).*", text)
    return bool(functions) and all(re.search(r" (assert|expect)(_|[A-Z])|\btesting\.TB?\b", f) for f in functions)


def _holds_only_tests(path: str, text: str) -> bool:
    if path.endswith(".py"):
        if not re.search(r"(?m)^(import|from) (pytest|unittest)\b(?!.*mock)|^def (test|check)_\w+\(\)|^assert ", text):
            return False
        defined = re.findall(r"(?m)^(?:@pytest.*\n)?(?:def|class) .*", text)
        return "assert" in text and all(re.search(r"(?i)test|check|spec|should|def (_|it_|main)", d) for d in defined)
    if path.endswith(".java"):
        return bool(re.search(r"(?m)^import (static )?org\.(junit|testng)\.", text))
    declares_tests = r"""(?m)^((describe|it|test|suite)(\.\w+)?\(["'`]|assert[.(])"""
    return bool(language_of(path) and re.search(declares_tests, text) and not re.search(r"\bexports?\b", text))
