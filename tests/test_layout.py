import ast
from pathlib import Path

import codex_worker

PACKAGE = Path(codex_worker.__file__).parent
LAYERS = [
    *("plan", "repo", "briefing", "codex", "toolchains", "gates", "screen", "review", "publish", "pipeline"),
    *("onboarding", "api", "testing", "cli"),
]


def layer(name):
    return LAYERS.index(name) if name in LAYERS else -1


def test_a_folder_imports_only_from_those_before_it():
    crossings = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py", PACKAGE / "__main__.py"}:
        own = layer(path.relative_to(PACKAGE).parts[0])
        for node in ast.walk(ast.parse(path.read_bytes())):
            names = node.module.split(".") if isinstance(node, ast.ImportFrom) and node.module else []
            if names[:1] == ["codex_worker"] and names[1:] and layer(names[1]) > own:
                crossings.append(f"{path.relative_to(PACKAGE)} imports {node.module}")
    assert not crossings
