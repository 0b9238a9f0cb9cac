import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.config import Config
from codex_worker.errors import SetupError
from codex_worker.gates import choose_gates
from codex_worker.gates.detection import detect
from codex_worker.gates.environment import Checkout
from codex_worker.repo.repository import Repository
from codex_worker.toolchains.python.projects import Project
from codex_worker.toolchains.site import in_folder
from tests.gates.test_python import make_venv

UNITTEST = "import unittest\nclass T(unittest.TestCase): ...\n"
PYTEST = "python3 -m pytest -q"


def package(scripts, **more):
    return json.dumps({"scripts": scripts, **more})


def chosen(checkout, files):
    checkout.commit(files)
    return choose_gates(Repository.locate(checkout.root), Config())


def detected(checkout, files):
    checkout.commit(files)
    return [(gate.name, gate.run) for gate in detect(Checkout(checkout.root)).gates]


@pytest.mark.parametrize(
    ("files", "gates"),
    [
        (
            {"pyproject.toml": "[tool.mypy]\n[tool.ruff]\nfix = true\n", "src/a.py": "", "tests/test_a.py": ""},
            [("lint", "python3 -m ruff check --no-fix ."), ("types", "python3 -m mypy src"), ("test", PYTEST)],
        ),
        ({"setup.cfg": "[mypy]\nfiles = a\n"}, [("types", "python3 -m mypy")]),
        ({"test_a.py": ""}, [("test", PYTEST)]),
        ({"test.py": UNITTEST}, [("test", f"{PYTEST} -o 'python_files=test_*.py *_test.py test.py'")]),
        (
            dict.fromkeys(("test_a.py", "test.py", "shop/tests.py"), UNITTEST),
            [("test", f"{PYTEST} -o 'python_files=test_*.py *_test.py tests.py'")],
        ),
        (
            {"package.json": package({"test": "jest --watch", "test:ci": "true"})},
            [("test", "npm run test:ci")],
        ),
        ({"package.json": package({"test": "jest --watchAll=false"})}, [("test", "npm run test")]),
        (
            {"package.json": package({"test": "npm run test:unit && npm run test:e2e", "test:unit": "true"})},
            [("test", "npm run test:unit")],
        ),
        (
            {
                "package.json": package({}, workspaces=["p/*"]),
                "p/a/package.json": package({"test": "jest"}),
                "p/b/package.json": package({"test:unit": "true"}),
                "p/c/package.json": package({"test": 'echo "Error: no test specified" && exit 1'}),
            },
            [("test", "(cd ./p/a && npm run test) && (cd ./p/b && npm run test:unit)")],
        ),
        (
            {"package.json": package({"test": "jest"}), "bun.lockb": "", "package-lock.json": ""},
            [("test", f"{'bun' if shutil.which('bun') else 'npm'} run test")],
        ),
        ({"test.py": "print(1)"}, []),
        ({"check.py": "", "pyproject.toml": "tool.pytest.ini_options.testpaths = ['check.py']"}, [("test", PYTEST)]),
        (
            {
                "package.json": "\ufeff"
                + package(
                    {"test": "jest", "lint": "absent .", "typecheck": "tsc"}, devDependencies={"typescript": "5"}
                ),
                "a.test.js": "",
            },
            [("types", "npm run typecheck"), ("test", "npm run test")],
        ),
        (
            {
                "package.json": package({}, workspaces=["p/*"], devDependencies={"typescript": "5"}),
                "p/a/package.json": package({"test": "jest", "build": "tsc"}, main="dist/index.js"),
            },
            [("build", "npm run build --workspaces --if-present"), ("test", "npm run test --workspaces --if-present")],
        ),
        ({"requirements/dev.txt": "", "docs/requirements.txt": "", "tests/test_a.py": ""}, [("test", PYTEST)]),
        ({"docs/requirements.txt": "", "tests/test_a.py": ""}, [("test", PYTEST)]),
        (
            {"package.json": package({"lint": "true"}), "apps/web/package.json": package({"test": "jest"})}
            | {"ruff.toml": "", "pyproject.toml": "", "services/api/setup.py": "", "services/api/test_a.py": ""},
            [
                ("lint-python", "python3 -m ruff check --no-fix ."),
                ("lint-node", "npm run lint"),
                ("test-python-services/api", f"cd ./services/api && {PYTEST}"),
                ("test-node-apps/web", "cd ./apps/web && npm run test"),
            ],
        ),
        (
            {"package.json": package({"test": "jest"}), "client/package.json": package({"test": "jest"})}
            | {"client/package-lock.json": "", "site/package.json": package({"lint": "true"}), "site/yarn.lock": ""},
            [("test-node", "npm run test"), ("test-node-client", "cd ./client && npm run test")],
        ),
        (
            dict.fromkeys(("go.mod", "sdk/go.mod", "sdk/a_test.go", "tools/go.mod"), ""),
            [
                *(("lint-go", "go vet ./..."), ("lint-go-sdk", "cd ./sdk && go vet ./...")),
                *(("test-go", "go test ./..."), ("test-go-sdk", "cd ./sdk && go test ./...")),
            ],
        ),
        (
            dict.fromkeys(("Cargo.toml", "member/Cargo.toml", "cli/Cargo.toml", "cli/Cargo.lock"), "[package]"),
            [("test-rust", "cargo test --workspace"), ("test-rust-cli", "cd ./cli && cargo test --workspace")],
        ),
        ({"Cargo.toml": "[package]"}, [("test", "cargo test --workspace")]),
        (
            {"go.mod": "module a", "Makefile": "X := 1\nlint test:\n\ttrue\ntypecheck: x\n"},
            [("lint", "go vet ./..."), ("types", "make typecheck"), ("test", "go test ./...")],
        ),
        ({"Makefile": "test := 1\ncheck:\r\n\ttrue\r\n"}, [("test", "make check")]),
        (
            {"api/pyproject.toml": "", "api/test_a.py": "", "my web/package.json": package({"test": "jest"})}
            | {"examples/go.mod": "module a"},
            [("test-python-api", f"cd ./api && {PYTEST}"), ("test-node-my web", "cd './my web' && npm run test")],
        ),
    ],
)
def test_gates_come_from_what_the_project_declares_cheapest_first(checkout, files, gates):
    assert detected(checkout, files) == gates


@pytest.mark.parametrize(
    "files",
    [
        {"examples/client/requirements.txt": "", "examples/client/test_client.py": ""},
        {"hack/tools/go.mod": "module tools", "hack/tools/tools.go": "//go:build tools\npackage tools\n"},
        *(
            {f"{folder}/package.json": package({"test": "jest"}), f"{folder}/yarn.lock": ""}
            for folder in ("e2e", "node_modules/ms", "__fixtures__/app", "_examples/app", "test-data/app", "deps/lib")
        ),
    ],
    ids=lambda files: next(iter(files)),
)
def test_examples_tools_and_other_peoples_code_get_no_gates(checkout, files):
    assert detected(checkout, files | {"package.json": package({"test": "jest"})}) == [("test", "npm run test")]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"tests/test_a.py": UNITTEST}, "python3 -m unittest discover -s tests"),
        ({"tests/test_a.py": UNITTEST, "tests/__init__.py": ""}, "python3 -m unittest discover -s ."),
        ({"tests/test_a.py": UNITTEST, "tests/deep/test_b.py": UNITTEST}, PYTEST),
        ({"shop/tests.py": UNITTEST, "manage.py": ""}, "python3 manage.py test"),
        (
            {"requirements.txt": "django", "site/manage.py": "", "site/shop/tests.py": UNITTEST},
            "cd ./site && python3 manage.py test",
        ),
    ],
)
def test_without_pytest_unittest_is_chosen_only_where_it_finds_every_test(checkout, files, command):
    make_venv(checkout.root / ".venv")
    assert detected(checkout, files | {".gitignore": ".venv"}) == [("test", command)]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"package.json": package({"test": 'echo "Error: no test specified" && exit 1'})},
        {"package.json": "[" * 9999},
    ],
)
def test_with_nothing_to_detect_it_shows_the_lines_to_add(checkout, files):
    with pytest.raises(SetupError, match=r"\[\[gates\]\]\nname"):
        chosen(checkout, files | {"a.js": ""})
    assert choose_gates(Repository.locate(checkout.root), Config(gates=[])) == []


def test_a_side_projects_gates_do_not_pass_for_those_of_the_main_code(checkout):
    side = {"cloud/functions/package.json": package({"test": "jest"}), "cloud/functions/index.js": ""}
    assert chosen(checkout, side | {"docs/a.js": "", "docs/b.js": "", "deploy.py": ""})
    with pytest.raises(SetupError, match="for the main code"):
        chosen(checkout, {"lib/main.dart": ""})


def test_requirements_are_read_from_every_usual_place(checkout):
    pyproject = """
        project.dependencies = ["a>=1", "b @ file:///b"]
        project.optional-dependencies = { test = ["c"], docs = ["x"] }
        dependency-groups = { dev = ["d", { include-group = "x" }] }
        tool.poetry.dependencies = { python = "^3.9", e = "^0.2.3", f.version = "~1.2", g = "*", x.git = "x" }
    """
    lines = "-r other.txt\r\nh==1 \\\r\n  --hash=sha256:00\r\ni  # why\r\n-e .\r\n"
    checkout.write({"pyproject.toml": pyproject, "requirements/dev.txt": lines, "requirements-docs.txt": "x"})
    script = "main = ['j']\nsetup(install_requires=main, extras_require={'dev': ('k', f()), 'docs': ['x']})"
    checkout.write({"setup.py": script, "setup.cfg": "[options]\ninstall_requires =\n  l>=2  # why\n  m\n"})
    checkout.write({"Pipfile": 'packages.n = "*"\ndev-packages.o = "==2"'})
    checkout.write({"Pipfile.lock": '{"default": {"N": {"version": "==1.5"}, "p": {"git": "x"}}}'})
    found = " ".join(sorted(map(str, Project(checkout.root).requirements)))
    assert found == "a>=1 c d e==0.2.*,>=0.2.3 f==1.2.*,>=1.2 g h==1 i j k l>=2 m n o==2"
    assert Project(checkout.root).locked == {"n": "1.5"}


KEYS = "project tool uv poetry name version dependencies dev group sources workspace members package source scripts"
ANYTHING = st.recursive(
    st.text(max_size=8) | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
)


@given(st.dictionaries(st.sampled_from(["project", "tool"]), ANYTHING))
def test_a_pyproject_of_any_shape_can_be_read(tmp_path, pyproject):
    project = Project(tmp_path)
    vars(project)["pyproject"] = pyproject
    assert "/" not in project.name and not project.has_member(Project(tmp_path / "other"))
    assert "/" not in project.version and all((project.entry_points or {}).values())
    assert all(requirement.name for requirement in project.requirements) and not project.version_files


def test_a_command_stays_in_its_folder_after_it_puts_a_server_in_the_background(tmp_path):
    (tmp_path / "sub").mkdir()
    command = in_folder(Path("sub"), "true & pwd # where")
    assert subprocess.check_output(command, shell=True, cwd=tmp_path, text=True) == f"{tmp_path}/sub\n"
