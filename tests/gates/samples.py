"""A small project for each toolchain, as its users would set it up. None has a config file."""

import json
import subprocess
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from codex_worker.gates.environment import variables
from tests.support import Checkout


@dataclass(frozen=True)
class Sample:
    files: dict[str, str]
    install: str
    source: str
    """The file in which the tests expect `41 + 1`."""
    adds_dependency: str
    """A command that adds a dependency and a use of it, with no network."""


def _python(install, manifest, add):
    files = {
        ".gitignore": ".venv\n__pycache__\n*.egg-info\n",
        "pyproject.toml": manifest,
        "src/shop/__init__.py": "N = 41 + 1\n",
        "tests/test_shop.py": "import shop\ndef test_n():\n    assert shop.N == 42\n",
    }
    adds = f"sed -i '{add}' pyproject.toml && echo 'import six' >> src/shop/__init__.py"
    return Sample(files, install, "src/shop/__init__.py", adds)


def _node(install, link, files):
    test = "require('node:test')('n', () => { require('ms'); require('node:assert').equal(require('lib'), 42) })\n"
    app = {
        "name": "app",
        "version": "1.0.0",
        "scripts": {"test": "node --test"},
        "dependencies": {"lib": link, "ms": "2.1.3"},
    }
    files = files | {
        ".gitignore": "node_modules\n",
        "packages/app/package.json": json.dumps(app),
        "packages/app/app.test.js": test,
        "packages/lib/package.json": '{"name": "lib", "version": "1.0.0", "dependencies": {"ms": "2.1.3"}}',
        "packages/lib/index.js": "module.exports = 41 + 1\n",
    }
    adds = """cd packages/lib && sed -i 's/"ms": "2.1.3"/"is-number": "^7.0.0"/' package.json"""
    return Sample(files, install, "packages/lib/index.js", f"""{adds} && echo 'require("is-number")' >> index.js""")


def _modern_yarn(linker):
    """The release is committed, as `yarn set version` does it, and Yarn 1 hands over to it."""
    fetch = "npm pack --silent @yarnpkg/cli-dist@4 | xargs -I{} sh -c 'tar -xOf {} package/bin/yarn.js; rm {}'"
    settings = {".yarnrc.yml": f"nodeLinker: {linker}\nyarnPath: yarn.cjs\n", "yarn.lock": ""}
    sample = _node(f"test -e yarn.cjs || {fetch} > yarn.cjs; yarn install", "workspace:*", _WORKSPACES | settings)
    return replace(sample, files=sample.files | {".gitignore": "node_modules\n.pnp.*\n.yarn\n"})


_PEP_621 = '[project]\nname = "shop"\nversion = "1.0"\nrequires-python = ">=3.11"\ndependencies = []\n'
_BUILD = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n'
_ADD_SIX = r's/^dependencies = \[/&"six"/'
_WORKSPACES = {"package.json": '{"name": "shop", "private": true, "workspaces": ["packages/*"]}'}
_CRATE = '{0} = {{ git = "file://REGISTRY/{0}" }}\n'

SAMPLES = {
    "pip": _python(
        "python3 -m venv .venv && .venv/bin/pip install -q pytest -e .",
        _PEP_621 + _BUILD.format("setuptools", "setuptools.build_meta") + '[tool.setuptools]\npackages = ["shop"]\n'
        'package-dir = { shop = "src/shop" }\n',  # this spelling gives an editable install that is a finder
        _ADD_SIX,
    ),
    "uv": _python(
        "uv sync -q",
        _PEP_621 + _BUILD.format("hatchling", "hatchling.build") + '[dependency-groups]\ndev = ["pytest"]\n',
        _ADD_SIX,
    ),
    "poetry": _python(
        "POETRY_KEYRING_ENABLED=false poetry install -q",
        _PEP_621 + _BUILD.format("poetry-core", "poetry.core.masonry.api") + "[tool.poetry.group.dev.dependencies]\n"
        'pytest = "*"\n',
        _ADD_SIX,
    ),
    "npm": _node("npm install --silent", "1.0.0", _WORKSPACES),
    "yarn": _node("yarn install --silent", "1.0.0", _WORKSPACES),
    "bun": _node("bun install --silent", "workspace:*", _WORKSPACES),
    "yarn 4": _modern_yarn("pnp"),
    "yarn 4 modules": _modern_yarn("node-modules"),
    "pnpm": _node(
        "pnpm install --silent",
        "workspace:*",
        {"package.json": '{"name": "shop", "private": true}', "pnpm-workspace.yaml": "packages: [packages/*]\n"},
    ),
    "cargo": Sample(
        {
            ".gitignore": "target\n",
            "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\n'
            + _CRATE.format("one"),
            "src/lib.rs": "pub const N: u8 = (41 + 1) * one::ONE;\n",
            "tests/shop.rs": "#[test]\nfn n() { assert_eq!(shop::N, 42); }\n",
        },
        "cargo fetch -q",
        "src/lib.rs",
        f"grep -q two Cargo.toml || printf '{_CRATE.format('two')}' >> Cargo.toml;"
        " echo 'use two as _;' > tests/two.rs; cargo check",
    ),
    "go": Sample(
        {
            "go.mod": "module shop.test\n\ngo 1.21\n",
            "shop.go": 'package shop\n\nimport "one.test"\n\nconst N = (41 + 1) * one.One\n',
            "shop_test.go": 'package shop\n\nimport "testing"\n\nfunc Test(t *testing.T) { if N != 42 { t.Fail() } }\n',
        },
        "go mod tidy",
        "shop.go",
        "go mod edit -require two.test@v1.0.0; printf 'package shop\\nimport _ \"two.test\"\\n' > two.go; go mod tidy",
    ),
}


def user_variables(host, registry):
    """What a scratch HOME lacks for the user's own toolchains and mirrors to work."""
    names = [*variables.HARMLESS, *variables.FOR_DOWNLOADS]
    passed = {name: host[name] for name in names if name in host and name != "PATH"}
    rustup = host.get("RUSTUP_HOME", f"{host['HOME']}/.rustup")
    return passed | {"RUSTUP_HOME": rustup, "GOPROXY": Path(registry).as_uri(), "GOSUMDB": "off"}


def create(checkout, sample, registry):
    """Commit `sample` with its dependencies installed. Crates and Go modules come from the folder `registry`."""
    for name in ("one", "two", "three"):
        crate = Checkout(registry / name)
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
        crate.commit({"Cargo.toml": manifest, "src/lib.rs": "pub const ONE: u8 = 1;\n"})
        (module := registry / f"{name}.test" / "@v").mkdir(parents=True)
        (module / "list").write_text("v1.0.0\n")
        (module / "v1.0.0.info").write_text('{"Version": "v1.0.0"}')
        (module / "v1.0.0.mod").write_text(f"module {name}.test\n")
        with zipfile.ZipFile(module / "v1.0.0.zip", "w") as archive:
            archive.writestr(f"{name}.test@v1.0.0/a.go", f"package {name}\nconst One = 1\n")
    checkout.write({name: text.replace("REGISTRY", str(registry)) for name, text in sample.files.items()})
    subprocess.run(sample.install, shell=True, cwd=checkout.root, check=True)
    checkout.commit({"AGENTS.md": "# Rules\nKeep the tests green.\n"})
