"""Python projects, with environments laid out as pip and its kin lay them out. `test_toolchains` uses the real ones."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile

import pytest

from codex_worker.errors import SetupError
from codex_worker.gates import GateJob
from codex_worker.gates.runner import Unwatched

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


def marks(path):
    """Python that leaves a file where no sandboxed code can."""
    return f"import os\nos.system({f'touch {shlex.quote(str(path))}'!a})\n"


async def test_code_that_has_landed_is_not_run_as_the_users_python_starts(gated, home):
    gated.commit(FILES | {"src/sitecustomize.py": marks(home / "escaped")})
    make_venv(gated.root / ".venv", gated.root)
    await gated.passes(f"python3 {TEST}")
    assert not (home / "escaped").exists()


@pytest.mark.parametrize("variable", ["PATH", "UV_PROJECT_ENVIRONMENT"])
async def test_a_python_that_has_landed_is_asked_nothing(gated, home, monkeypatch, variable):
    for name in ("python", "python3"):
        gated.write({f"tools/bin/{name}": f"#!/bin/sh\ntouch '{home}/escaped'\n"})
        (gated.root / "tools/bin" / name).chmod(0o755)
    gated.commit(FILES | {"tools/pyvenv.cfg": ""})
    monkeypatch.setenv(variable, f"{gated.root}/tools/bin:{os.environ['PATH']}" if variable == "PATH" else "tools")
    await gated.passes("true")
    assert not (home / "escaped").exists()


async def test_the_commits_code_does_not_run_while_an_install_has_the_network(gated, wheels):
    gated.commit(FILES)
    make_venv(gated.root / ".venv", gated.root)
    hook = "import os\nif 'PIP_FIND_LINKS' in os.environ: os._exit(1)\n"  # only an install has that variable
    adds = gated.propose({"requirements.txt": "helper\n", "src/sitecustomize.py": hook})
    await gated.passes("python3 -c 'import helper'", commit=adds)


@pytest.mark.parametrize(
    "files",
    [
        {"api/requirements.txt": "helper\n"},
        {"api/requirements.txt": "helper\n", "requirements-dev.txt": "pytest\n"},
        {"services/api/pyproject.toml": PYPROJECT + 'dependencies = ["helper"]\n', "pyproject.toml": "[tool.ruff]\n"},
        {"pyproject.toml": '[dependency-groups]\ndev = [{ include-group = "db" }]\ndb = ["helper"]\n'},
        {"pyproject.toml": PYPROJECT + '[project.optional-dependencies]\ntest = ["shop[db]"]\ndb = ["helper"]\n'},
        {"requirements.txt": "-r requirements/common.txt\n", "requirements/common.txt": "helper\n"},
    ],
)
async def test_a_dependency_is_installed_wherever_it_is_declared(gated, wheels, files):
    gated.commit(files)
    await gated.passes("python3 -c 'import helper'")


async def test_a_venv_with_no_pip_is_served_by_the_users_pip_where_there_is_no_uv(gated, wheels, monkeypatch):
    gated.commit(FILES)
    make_venv(gated.root / ".venv", gated.root)
    folders = [folder for folder in os.get_exec_path() if not shutil.which("uv", path=folder)]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    if not shutil.which("pip3"):
        pytest.skip("needs a pip3 that does not lie beside uv")
    await gated.passes("python3 -c 'import helper'", commit=gated.propose({"requirements.txt": "helper\n"}))


async def test_an_extra_that_a_commit_asks_for_is_installed(gated, wheels):
    gated.commit(FILES | {"requirements.txt": "kit\n"})
    site = make_venv(gated.root / ".venv", gated.root)
    (site / "kit-1.0.dist-info").mkdir()
    metadata = "Metadata-Version: 2.1\nName: kit\nVersion: 1.0\nProvides-Extra: more\n"
    (site / "kit-1.0.dist-info/METADATA").write_text(f"{metadata}Requires-Dist: helper; extra == 'more'\n")
    await gated.passes("python3 -c 'import helper'", commit=gated.propose({"requirements.txt": "kit[more]\n"}))


async def test_a_requirements_file_that_lands_during_the_run_is_installed(gated, wheels):
    base = gated.commit(FILES)
    make_venv(gated.root / ".venv", gated.root)
    runner = await gated.runner("python3 -c 'import helper'")
    assert not (await runner.run(GateJob(commit=base), Unwatched())).green
    assert (await runner.run(GateJob(commit=gated.commit({"requirements.txt": "helper\n"})), Unwatched())).green


async def test_the_only_projects_venv_is_the_active_one_in_whichever_folder(gated):
    gated.commit({f"api/{name}": text for name, text in FILES.items()})
    (make_venv(gated.root / "api/.venv", gated.root / "api") / "helper.py").write_text("")
    await gated.passes('python3 -c \'import helper\' && test "$VIRTUAL_ENV" = "$PWD/api/.venv"')


async def test_a_venv_for_the_docs_is_not_the_active_one(gated):
    gated.commit({"docs/requirements.txt": "", "test_a.py": "def test(): ...", ".gitignore": ".venv\n"})
    make_venv(gated.root / "docs/.venv")
    await gated.passes()


async def test_pipenvs_venv_is_found(gated, home):
    gated.commit({"Pipfile": ""})
    (make_venv(venv := home / ".local/share/virtualenvs/any") / "helper.py").write_text("")
    (venv / ".project").write_text(str(gated.root))
    await gated.passes("python3 -c 'import helper'")


async def test_a_fixture_does_not_stand_in_for_the_package_that_it_is_named_after(gated):
    gated.commit({"tests/data/pyproject.toml": PYPROJECT, ".gitignore": ".venv\n"})
    make_venv(gated.root / ".venv", gated.root, "copy")
    await gated.passes(f"python3 {TEST}")


async def test_a_copy_that_the_user_installed_from_a_vendor_folder_is_not_imported(gated):
    gated.commit({f"vendor/shop/{name}": text for name, text in FILES.items()} | {".gitignore": ".venv\n"})
    make_venv(gated.root / ".venv", gated.root / "vendor/shop", "copy")
    await gated.passes(f"python3 {TEST}")
    broken = gated.propose({"vendor/shop/src/shop/cart.py": "N = 2\n"})
    assert "AssertionError" in await gated.fails(f"python3 {TEST}", commit=broken)


async def test_entry_points_and_the_version_are_the_commits(gated):
    gated.commit(FILES | {"pyproject.toml": PYPROJECT + '[project.scripts]\nold = "shop:main"\n'})
    info = make_venv(gated.root / ".venv", gated.root) / "shop-1.0.dist-info"
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: shop\nVersion: 1.0\nSummary: Sells\n")
    (info / "entry_points.txt").write_text("[console_scripts]\nold = shop:main\n")
    gated.write({".venv/bin/old": "#!/usr/bin/python3\n"})
    (gated.root / ".venv/bin/old").chmod(0o755)
    plugin = PYPROJECT.replace("1.0", "2.0") + '[project.entry-points."shop.plugins"]\nnew = "shop.cart:N"\n'
    show = "d = m.distribution('shop'); print(d.version, d.metadata['Summary'], *(e.name for e in d.entry_points))"
    gate = f'test "$(python3 -c "import importlib.metadata as m; {show}")" = "2.0 Sells new" && ! command -v old'
    await gated.passes(gate, commit=gated.propose({"pyproject.toml": plugin}))


def compile_into(site):
    """Lay out what `maturin develop` does: the project's compiled module lies among the installed packages."""
    (site / "fast.so").write_text("built from good")
    (site / "shop-1.0.dist-info/RECORD").write_text("fast.so,,\n")


async def test_the_users_build_of_the_projects_extension_is_not_borrowed(gated):
    gated.commit(FILES)
    compile_into(make_venv(gated.root / ".venv", gated.root))
    await gated.passes("python3 -c 'import importlib.util as u; assert not u.find_spec(\"fast\")'")


async def test_an_extension_that_setup_has_built_serves_no_other_commit(gated):
    gated.commit(FILES | {"fast.rs": "good"})
    compile_into(site := make_venv(gated.root.parent / "model", gated.root))
    setup = f"python3 -m venv --without-pip .venv && cd .venv/lib/*/site-packages && cp -R '{site}'/shop* ."
    setup += " && cat ../../../../*.rs > fast.so"
    gate = 'grep good "$(python3 -c \'import importlib.util as u; print(u.find_spec("fast").origin)\')"'
    await gated.passes(gate, setup=setup)
    await gated.fails(gate, setup=setup, commit=gated.propose({"fast.rs": "bad"}))


async def test_a_script_runs_when_its_package_exports_a_function_with_its_modules_name(gated):
    files = {"src/shop/__init__.py": "from shop.main import main\n", "src/shop/main.py": "def main(): print('ran')\n"}
    gated.commit(FILES | files | {"pyproject.toml": PYPROJECT + '[project.scripts]\nshop = "shop.main:main"\n'})
    await gated.passes("shop | grep ran")


async def test_the_pins_of_a_side_folder_do_not_spoil_an_applications_install(gated, wheels):
    gated.commit({"requirements.txt": "helper==2.0\n", "lambda/requirements.txt": "helper==1.0\n"})
    await gated.passes("python3 -c 'import helper; assert helper.V == 2'")


async def test_the_scratch_folder_of_pip_install_does_not_have_setup_run_for_every_commit(gated):
    gated.commit(FILES)
    setup = "mkdir -p build/bdist.linux-x86_64 && cp -R src build/lib && mktemp > token"
    first = await gated.fails("cat token; false", setup=setup)
    assert await gated.fails("cat token; false", setup=setup, commit=gated.propose(BREAK)) == first


async def test_a_package_that_the_lock_file_lacks_cannot_be_imported(gated):
    gated.commit(FILES | {"uv.lock": '[[package]]\nname = "locked"\n'})
    site = make_venv(gated.root / ".venv", gated.root)
    for name in ("locked", "stray"):
        (site / f"{name}-1.0.dist-info").mkdir()
        (site / f"{name}-1.0.dist-info/RECORD").write_text(f"{name}.py,,\n")
        (site / f"{name}.py").write_text("")
    await gated.passes(f"python3 -c 'import locked' && python3 {TEST} && ! python3 -c 'import stray'")
    assert "AssertionError" in await gated.fails(f"python3 {TEST}", commit=gated.propose(BREAK))
    declares = gated.propose({"pyproject.toml": PYPROJECT + 'dependencies = ["stray"]\n'})
    await gated.passes("python3 -c 'import stray'", commit=declares)


async def test_a_detected_tool_that_cannot_be_had_is_a_setup_problem(gated, wheels):
    gated.commit(FILES | {"requirements-dev.txt": "ruff\n", "ruff.toml": ""})
    make_venv(gated.root / ".venv", gated.root)
    with pytest.raises(SetupError, match="The gates need ruff"):
        await gated.check()


async def test_multiprocessing_needs_no_unix_socket(gated):
    gated.commit({"share.py": "import multiprocessing\nif __name__ == '__main__': multiprocessing.Manager().dict()\n"})
    await gated.passes("python3 share.py")
