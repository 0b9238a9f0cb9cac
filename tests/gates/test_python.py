"""Python projects, with environments laid out as pip and its kin lay them out. `test_toolchains` uses the real ones."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

pytestmark = pytest.mark.anyio

PYPROJECT = '[project]\nname = "shop"\nversion = "1.0"\n'
FILES = {
    ".gitignore": ".venv\n",
    "pyproject.toml": PYPROJECT,
    "src/shop/__init__.py": "",
    "src/shop/cart.py": "N = 1\n",
}
BREAK = {"src/shop/cart.py": "N = 2\n"}
TEST = "-c 'import shop.cart; assert shop.cart.N == 1'"
FINDER = """
import importlib.machinery, importlib.util, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {0!a} + "/shop/__init__.py")
        if name.startswith("shop."):
            return importlib.machinery.PathFinder.find_spec(name, [{0!a} + "/shop"])
sys.meta_path.append(Finder)
"""


def make_venv(folder, source=None, kind="pth"):
    """A venv in which `shop` is installed from `source`, and the folder of its packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(folder.glob("lib/*/site-packages"))
    origin = json.dumps({"url": source and source.as_uri(), "dir_info": {"editable": kind != "copy"}})
    files = {"shop-1.0.dist-info/direct_url.json": origin} | {
        "pth": {"shop.pth": f"{source}/src\n"},
        "finder": {"shop.pth": "import shop_finder\n", "shop_finder.py": FINDER.format(f"{source}/src")},
        "copy": {
            "shop/__init__.py": "",
            "shop/cart.py": "N = 1\n",
            "shop-1.0.dist-info/RECORD": "shop/__init__.py,,\nshop/cart.py,,\n",
        },
    }[kind]
    for name, text in files.items() if source else ():
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).write_text(text)
    return site


@pytest.mark.parametrize("kind", ["pth", "finder", "copy"])
@pytest.mark.parametrize("place", ["checkout", "activated", "on PATH"])
async def test_a_gate_imports_the_commit_however_the_project_is_installed(gated, tmp_path, monkeypatch, kind, place):
    gated.commit(FILES)
    venv = gated.root / ".venv" if place == "checkout" else tmp_path / "elsewhere"
    make_venv(venv, gated.root, kind)
    if place == "activated":
        monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    if place == "on PATH":
        monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    await gated.passes(f"python3 -I {TEST} && '{venv}/bin/python' {TEST}")
    broken = gated.propose(BREAK)
    assert "AssertionError" in await gated.fails(f"python3 -I {TEST} || '{venv}/bin/python' {TEST}", commit=broken)
    assert "ModuleNotFound" in await gated.fails(f"python3 {TEST}", commit=gated.propose({"src/shop/cart.py": None}))


@pytest.mark.parametrize("kind", ["pth", "finder"])
async def test_so_does_an_environment_that_only_the_gates_command_names(gated, tmp_path, kind):
    gated.commit(FILES)
    make_venv(tmp_path / "other", gated.root, kind)
    gate = f"'{tmp_path}/other/bin/python' {TEST}"
    await gated.passes(gate)
    assert "AssertionError" in await gated.fails({"run": gate, "env": {"PYTHONPATH": "x"}}, commit=gated.propose(BREAK))


async def test_an_install_from_another_clone_is_not_imported_either(gated, tmp_path):
    gated.commit(FILES)
    gated.git("clone", "-q", ".", str(tmp_path / "clone"))
    make_venv(gated.root / ".venv", tmp_path / "clone")
    assert "AssertionError" in await gated.fails(f"python3 {TEST}", commit=gated.propose(BREAK))


async def test_a_copy_that_setup_installed_does_not_go_stale(gated):
    gated.commit(FILES)
    site = make_venv(gated.root.parent / "model", gated.root, "copy")
    setup = f"python3 -m venv --without-pip .venv && cp -R '{site}'/shop* .venv/lib/*/site-packages"
    await gated.passes(f".venv/bin/python {TEST}", setup=setup)
    assert "AssertionError" in await gated.fails(f".venv/bin/python {TEST}", setup=setup, commit=gated.propose(BREAK))


async def test_the_venvs_scripts_and_packages_are_there_and_a_gate_cannot_add_to_them(gated):
    gated.commit({f"api/{name}": text for name, text in FILES.items()})
    venv = gated.root / "api/.venv"
    (make_venv(venv, gated.root / "api") / "helper.py").write_text("")
    (venv / "bin/tool").write_text(f"#!{venv}/bin/python\nimport helper, shop.cart\nassert shop.cart.N == 1\n")
    (venv / "bin/tool").chmod(0o755)
    await gated.passes("env -i api/.venv/bin/tool && cd api/.venv/lib/*/site-packages && touch extra.py")
    await gated.fails("api/.venv/bin/python -c 'import extra'")
    await gated.fails("env -i api/.venv/bin/tool", commit=gated.propose({"api/src/shop/cart.py": "N = 2"}))


async def test_a_project_that_is_not_installed_gets_its_sources_version_and_scripts(gated):
    scripts = '[project.scripts]\nshop-cli = "shop.cart:main"\n[tool.setuptools_scm]\nversion_file = "src/shop/_v.py"\n'
    cart = "import importlib.metadata, sys, shop._v\ndef main(): print(importlib.metadata.version('shop'), sys.argv[1])"
    gated.commit(FILES | {"pyproject.toml": PYPROJECT + scripts, "src/shop/cart.py": cart})
    gated.write({"src/shop/_v.py": ""})
    await gated.passes('test "$(shop-cli hi)" = "1.0 hi"')


async def test_the_environments_own_sitecustomize_still_runs(gated):
    gated.commit(FILES)
    (make_venv(gated.root / ".venv") / "sitecustomize.py").write_text("import sys; sys.customised = True")
    await gated.passes("python3 -c 'import sys; sys.customised'")


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """A folder with two versions of `helper`, which is the only index that installers are given."""
    (folder := tmp_path / "wheels").mkdir()
    for version in ("1.0", "2.0"):
        with zipfile.ZipFile(folder / f"helper-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("helper.py", f"V = {version}")
            info = f"helper-{version}.dist-info"
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: helper\nVersion: {version}\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
    for name, value in {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": folder, "UV_OFFLINE": 1, "UV_FIND_LINKS": folder}.items():
        monkeypatch.setenv(name, str(value))


async def test_a_commit_that_adds_a_dependency_gets_it_at_its_locked_version(gated, wheels):
    gated.commit(FILES)
    site = make_venv(gated.root / ".venv", gated.root)
    before = sorted(site.iterdir())
    lock = '[[package]]\nname = "helper"\nversion = "1.0"\n'
    adds = gated.propose({"pyproject.toml": PYPROJECT + 'dependencies = ["helper"]\n', "poetry.lock": lock})
    await gated.passes("python3 -c 'import helper; assert helper.V == 1'", commit=adds)
    await gated.fails("python3 -c 'import helper'")
    assert sorted(site.iterdir()) == before


async def test_a_new_dependency_that_cannot_be_installed_is_red_only_where_the_project_has_an_environment(
    gated, wheels
):
    gated.commit(FILES)
    adds = gated.propose({"requirements.txt": "helper>=3  # not released\n"})
    await gated.passes("true", commit=adds)
    assert "an install failed" in await gated.fails("python3 -c 'import helper'", commit=adds)
    make_venv(gated.root / ".venv", gated.root)
    assert (await gated.check("true", commit=adds)).failing == {"setup"}


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "--extra-index-url file:///private\nhelper\n"},
        {"pyproject.toml": PYPROJECT + 'dependencies = ["helper"]\n[tool.uv.sources]\nHelper = { path = "../h" }\n'},
    ],
)
async def test_a_private_package_is_never_sought_by_name_in_the_default_index(gated, wheels, files):
    gated.commit(FILES | files)
    await gated.passes("! python3 -c 'import helper'")
