import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codex_worker.gates.reports.steps import find_steps

SCRIPTS = {
    "test": "npm run lint && cross-env A=1 jest",
    "lint": "eslint .",
    "unit": "vitest",
    "postunit": "size-limit",
    "loop": "npm run loop && npm run loop",
}
MAKEFILE = """
PYTHON ?= uv run python
GO := go
all: test lint
test: build  ## runs the tests
\t@cd api && $(PYTHON) -m pytest \\
\t  -q
build:
\t$(GO) build
lint: ; ruff check
again:
\t$(MAKE) test
tolerant:
\t-pytest
"""


@pytest.fixture
def root(tmp_path):
    (tmp_path / "web").mkdir()
    (tmp_path / "web/package.json").write_text("\ufeff" + json.dumps({"scripts": SCRIPTS}))
    (tmp_path / "Makefile").write_text(MAKEFILE)
    (tmp_path / "ci").write_text("#!/usr/bin/env bash\nif true; then\n  pytest\nfi\n")
    return tmp_path


@pytest.mark.parametrize(
    ("command", "last", "forward"),
    [
        ("A='x y' timeout 60 uv run --with pytest pytest -k 'a and b' 2>&1", ("pytest", "-k", "a and b"), ()),
        ("(cd web && npm test)", ("jest",), None),
        ("npm --prefix web test", ("jest",), ("--",)),
        ("cd web; npm t -- -i", ("jest", "-i"), ()),
        ("npm --prefix web test -- --dir src -r x", ("jest", "--dir", "src", "-r", "x"), ()),
        ("cd web; pnpm test -- -i", ("jest", "-i"), None),
        ("npx --no -- vitest run", ("vitest", "run"), ()),
        ("npx eslint --env jest src", ("eslint", "--env", "jest", "src"), ()),
        ("uv run --group pytest mypy .", ("mypy", "."), ()),
        ("poetry run coverage run --source src -m pytest", ("pytest",), ()),
        ("c8 -r text --100 node --test", ("node", "--test"), ()),
        ("lint ||\n  pytest", ("?",), ()),
        ("pnpm -C web run unit", ("size-limit",), None),
        ("yarn --cwd=web jest", ("jest",), ()),
        ("cd web && bun test", ("bun", "test"), ()),
        ("make again", ("python", "-m", "pytest", "-q"), None),
        ("make", ("ruff", "check"), None),
        ("make tolerant", ("-pytest",), None),
        ("make absent", ("?",), None),
        ("bash -ec 'true; go test'", ("go", "test"), None),
        ("./ci", ("fi",), None),
        ("pytest | tee log", ("?",), ()),
        ("pytest || true", ("?",), ()),
        ("pytest > log", ("?",), ()),
        ("cd web && npm run loop", ("?",), ...),
    ],
)
def test_the_last_step_is_found(root, command, last, forward):
    [step] = [step for step in find_steps(command, root, root) if step.last]
    assert step.words == last
    assert forward in (step.forward, ...)


PIECES = ["npm", "run", "make", "sh", "-c", "cd", "web", "test", "uv", "-r", "-C", "--", "..", "/", "''", "\0"]


@given(st.lists(st.sampled_from([*PIECES, *"&|;()'\"\\#\n$=", "&&", " ", " ", " "]), max_size=12))
def test_any_command_has_at_most_one_last_step(root, pieces):
    for command in ("".join(pieces), " ".join(pieces)):
        steps = find_steps(command, root, root)
        assert all(step.words for step in steps)
        assert not any(step.last for step in steps[:-1])
