"""Gates follow the project's CI, and a guess fails closed."""

import json
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.gates import detect_in
from codex_worker.gates.detection import detect
from codex_worker.gates.detection.workflows import ci_commands
from codex_worker.gates.environment import Checkout
from codex_worker.repo.repository import Repository
from codex_worker.toolchains.tree import Tree
from tests.gates.test_detect import chosen, package

CI = ".github/workflows/ci.yml"
SCRIPTS = {
    **dict.fromkeys(("test", "lint", "verify", "smoke", "build", "dev", "db:migrate"), "node a.js"),
    "ship": "node a.js && npm publish",
    "test:browser": "playwright test",
    "format": "node prettier --write .",
}
NODE = {"package.json": package(SCRIPTS), "a.js": ""}


def workflow(*steps, on="push", **job):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return json.dumps({"on": on, "jobs": {"ci": {"steps": steps, **job}}})


def commands(checkout, files):
    checkout.commit(files)
    return [gate.run for gate in detect(Checkout(checkout.root)).gates]


def test_the_checks_of_ci_are_the_gates_and_its_other_steps_are_not(checkout):
    text = """\
        \ufeffon: [pull_request]
        env: { MODE: test, TOKEN: "${{ secrets.TOKEN }}" }
        jobs:
          ci:
            steps:
              - uses: actions/checkout@v4
              - run: npm ci && npm run db:migrate
              - run: |
                  npm run build  # the linter reads its output
                  export LEVEL=2
                  TZ=UTC npm test -- \\
                    --bail
              - run: npm run verify
              - run: npm run smoke
              - run: npm run format
              - run: npm run ship
              - run: npm run test:browser
              - run: npm run dev &
              - run: npm run lint || true
              - { run: npm run lint, continue-on-error: true }
              - { run: npm run lint, if: "failure()" }
              - run: npm run lint -- ${{ matrix.folder }}
        """
    gates = chosen(checkout, NODE | {CI: textwrap.dedent(text).replace("\n", "\r\n")})
    assert [gate.run for gate in gates] == ["npm run build", "npm run verify", "npm run smoke", "npm test -- --bail"]
    assert gates[-1].env == {"MODE": "test", "LEVEL": "2", "TZ": "UTC"}


@pytest.mark.parametrize(
    "text",
    [
        workflow("npm run verify", on={"push": {"tags": ["v*"]}}),
        workflow("npm run verify", on=["schedule", "release"]),
        workflow("npm run smoke", "npm publish"),
        workflow("npm run smoke", environment="production"),
        workflow("if true; then\nnpm run verify\nfi"),
        workflow("cd $FOLDER && npm run verify"),
        workflow("# npm ci && npm run verify"),
        workflow("(cd web && npm run verify && true)"),
        workflow("pushd web\nnpm run verify"),
        workflow({"run": "npm run verify", "working-directory": "../.."}),
        "jobs: [",
        "[" * 9999,
    ],
)
def test_without_checks_that_run_on_each_change_the_manifests_decide(checkout, text):
    assert commands(checkout, NODE | {CI: text}) == ["npm run lint", "npm run test"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (NODE | {CI: workflow("npm run verify")}, ["npm run verify", "npm run test"]),
        (
            {"api/pyproject.toml": "[tool.mypy]", "api/test_a.py": ""}
            | {
                CI: workflow(
                    *("uv sync", "pip install ruff", "uv run --frozen ruff format --check .", "ruff format ."),
                    "uv run --with pytest coverage run -m pytest -q tests",
                    defaults={"run": {"working-directory": "./api"}},
                )
            },
            ["cd ./api && python3 -m ruff format --check .", "cd ./api && python3 -m pytest -q tests"],
        ),
        *(
            (
                {"test_a.py": "", CI: workflow(suite, "pytest test_a.py")},
                ["python3 -m pytest test_a.py", "python3 -m pytest -q"],
            )
            for suite in ("pytest --junitxml=${{ x }}.xml", "uv run tox", "pytest --cov=a", "if x; then y; fi\npytest")
        ),
        ({"test_a.py": "", CI: workflow("pytest e2e", "pytest test_a.py")}, ["python3 -m pytest test_a.py"]),
        ({"test_a.py": "", CI: workflow("pytest --collect-only")}, ["python3 -m pytest -q"]),
        (
            {"test_a.py": "", "Makefile": "test-smoke:\n\tpytest a\n", CI: workflow("tox", "make test-smoke")},
            ["make test-smoke", "python3 -m pytest -q"],
        ),
        (
            {"test_a.py": "", "Makefile": "include x\ntest:\n\t$(DOCKER) pytest\n", CI: workflow("make test")},
            ["python3 -m pytest -q"],
        ),
        (
            {"package.json": package({"check": "node lint.js tests", "test": "jest"}), CI: workflow("npm run check")},
            ["npm run check", "npm run test"],
        ),
        ({"test_a.py": "", CI: workflow("tox -e docs", "pytest -v")}, ["python3 -m pytest -v"]),
        (
            NODE
            | {"package.json": package({"test": "jest", "test:readme": "node a.js"})}
            | {CI: workflow("npm test -- --shard=${{ matrix.shard }}", "npm run test:readme")},
            ["npm run test:readme", "npm run test"],
        ),
        ({"test_a.py": "", CI: workflow("pytest --cov=a")}, ["python3 -m pytest -q"]),
        (
            {"test_a.py": "", "Makefile": "T = pytest\ntest:\n\t$(T)\nlint:\n\tdocker run x\n"}
            | {CI: workflow("make lint", "make test")},
            ["make test"],
        ),
        ({"a.c": "", "scripts/test.sh": "cc a.c\n", CI: workflow("bash scripts/test.sh")}, ["bash scripts/test.sh"]),
        (
            {"Gemfile": "", "test/a_test.rb": "", "Makefile": "test:\n\tstale\n", CI: workflow("bundle exec rake")},
            ["bundle exec rake"],
        ),
        ({"pom.xml": "", CI: workflow("mvn -B install -Prelease-notes")}, ["mvn -B --offline --fail-at-end test"]),
        ({"pom.xml": "", CI: workflow("./mvnw -B package")}, ["mvn -B --offline --fail-at-end verify"]),
    ],
)
def test_each_toolchain_knows_its_checks_however_ci_starts_them(checkout, files, expected):
    assert [command.replace("sh mvnw", "mvn") for command in commands(checkout, files)] == expected


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": package({"build": "node b.js", "test": "jest"}), "tsconfig.json": ""}, "npm run build"),
        ({"package.json": package({"build": "node b.js"})}, "npm run build"),
        ({"package.json": package({"build": "next build"}), "tsconfig.json": ""}, "tsc --noEmit"),
        ({"package.json": package({"typecheck": "true"}, dependencies={"next": "15"})}, "env.d.ts; npm run typecheck"),
        ({"package.json": package({}, name="a"), "bun.lock": "", "src/a.test.ts": ""}, "bun test"),
        ({"package.json": package({"test": "playwright test", "test:unit": "node a.js"})}, "npm run test:unit"),
        ({"Gemfile": "", "spec/a_spec.rb": ""}, "bundle exec rspec"),
        (
            {"manage.py": "", "shop/tests.py": "", "site/settings.py": "storage.ManifestStaticFilesStorage"},
            "collectstatic --no-input && python3 manage.py test",
        ),
        ({"build.gradle.kts": ""}, "--offline --continue test"),
        ({"composer.json": '{"require-dev": {"phpunit/phpunit": "9"}}', "phpunit.xml.dist": ""}, "vendor/bin/phpunit"),
    ],
)
def test_checks_that_no_script_is_named_for(checkout, files, expected):
    assert expected in commands(checkout, files)[0]


RUBY = {f"lib/part{number}.rb": "" for number in range(3)} | {"package.json": package({"test": "jest"}), "a.js": ""}


@pytest.mark.parametrize(
    ("hooks", "expected"),
    [
        ({"postinstall": "nuxt prepare", "prepare": "husky"}, ["npx --no -- nuxt prepare"]),
        ({"prepare": "simple-git-hooks && npx svelte-kit sync || echo ''"}, ["npx --no -- svelte-kit sync"]),
        ({"postinstall": "prisma generate; patch-package; playwright install; pnpm sync"}, []),
    ],
)
def test_code_that_an_install_generates_is_generated_before_the_checks(checkout, hooks, expected):
    files = {"package.json": package(SCRIPTS | hooks), CI: workflow("npm run lint", "npm test")}
    assert commands(checkout, files) == [*expected, "npm run lint", "npm test"]


def test_a_generator_is_no_check_by_itself(checkout):
    assert commands(checkout, {"package.json": package({"postinstall": "nuxt prepare"}), "a.js": ""}) == []


def test_a_gate_covers_only_its_own_language(checkout):
    with pytest.raises(SetupError, match=r"3 ruby files \(lib/\)"):
        chosen(checkout, RUBY | {"Makefile": "test:\n\tnpm test\n"})
    gates = chosen(checkout, {"Makefile": "test:\n\truby -c lib/*.rb\n"})
    assert [gate.run for gate in gates] == ["npm run test", "make test"]


def test_a_detected_gates_program_must_be_there(checkout, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda program: None)
    with pytest.raises(SetupError, match="checks need cargo"):
        chosen(checkout, {"Cargo.toml": "", "src/lib.rs": ""})


@pytest.mark.anyio
async def test_a_new_project_gets_the_gates_of_each_commit(gated):
    assert chosen(gated, {"Plans.md": "", "docs/sketch.js": ""}) == []
    repo = await Repository.open(gated.root)
    found = await detect_in(repo, Config(), gated.propose(RUBY | {"setup.sh": ""}))
    assert [gate.run for gate in found.gates] == ["npm run test"]
    assert found.ungated == ("lib/part0.rb", "lib/part1.rb", "lib/part2.rb")


KEYS = st.sampled_from(["on", "push", "jobs", "steps", "run", "env", "defaults", "working-directory", "if"])
ANYTHING = st.recursive(
    st.text("ab '\"&\n\\=$#cd", max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(ANYTHING, st.lists(st.dictionaries(KEYS, ANYTHING), max_size=3))
def test_a_workflow_of_any_shape_can_be_read(tmp_path, env, steps):
    (tmp_path / CI).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / CI).write_text(workflow(*steps, env=env, defaults=env))
    for command in ci_commands(Tree(tmp_path, [CI])):
        assert command.words and "$" not in "".join(command.env.values())
        assert not (command.is_plain and "$" in "".join(command.words))


def test_a_script_is_a_gate_under_whatever_chooses_its_environment(checkout, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda program: program)
    command = "uv run --frozen bash lint.sh"
    assert commands(checkout, {"a.py": "", "lint.sh": "ruff check\n", CI: workflow(command)}) == [command]


@pytest.mark.anyio
async def test_a_scaffold_does_not_fail_for_having_no_tests_yet(gated):
    scaffold = {"package.json": package({"lint": "node a.js", "test": "vitest run"}), "src/test/setup.ts": ""}
    assert commands(gated, scaffold) == ["npm run lint", "npm run test -- --passWithNoTests"]
    repo = await Repository.open(gated.root)
    for files, expected in (({}, ["lint"]), ({"src/a.test.ts": ""}, ["lint", "test"])):
        assert [gate.name for gate in (await detect_in(repo, Config(), gated.propose(files))).gates] == expected


def test_cis_flake8_passes_over_the_worktrees_venv(checkout):
    files = {"a.py": "", "requirements.txt": "flake8", CI: workflow("flake8 --exclude=build --extend-exclude=x .")}
    assert commands(checkout, files) == ["python3 -m flake8 --extend-exclude=x,.venv,venv,env --exclude=build ."]
