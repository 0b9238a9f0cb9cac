"""Finds the user's Python environments. This happens outside the sandbox, so none of the project's code may run.

That rules out asking Poetry or Pipenv, which take plugins and interpreters from the project's files.
"""

import base64
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Self

import platformdirs
from packaging.utils import canonicalize_name

from codex_worker.toolchains.reading import ask, modified_at, parsed, table, text_of
from codex_worker.toolchains.tree import Tree
from codex_worker.values import Value

_VENV_NAMES = (".venv", "venv", "env", ".env")
# An editable install puts the checkout on the path, so nothing is imported from what `site` adds.
_PROBE = """
import sys
sys.path[:] = standard = [entry for entry in sys.path if entry]
sys.modules["sitecustomize"] = sys.modules["usercustomize"] = sys
import site
site.main()
sites = [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
sys.path[:] = standard
import json, sysconfig
print(json.dumps(dict(executable=sys.executable, prefix=sys.prefix, is_venv=sys.prefix != sys.base_prefix, sites=sites,
                      scripts=sysconfig.get_path("scripts"), version=sys.version.split()[0])))
"""


class Interpreter(Value):
    executable: Path
    prefix: Path
    is_venv: bool
    sites: list[Path]
    scripts: Path
    version: str

    @classmethod
    def first_of(cls, programs: Iterable[str | Path], checkout: Tree) -> Self | None:
        """The first that answers. One whose environment has tracked files may be a worker's, and is not asked."""
        for program in (Path(found).absolute() for found in map(shutil.which, programs) if found):
            if not any(checkout.tracks(folder.parent) for folder in (program.parent, program.parent.resolve())):
                answer = ask(program, "-B", "-E", "-S", "-c", _PROBE, cwd=checkout.root)
                if answer.endswith("}"):
                    return cls.model_validate(json.loads(answer.rpartition("\n")[2]))
        return None

    @cached_property
    def installed(self) -> dict[str, Path]:
        """The metadata folder of each package that it would import."""
        return dict(reversed(list(distributions(self.sites))))

    def version_of(self, name: str) -> str | None:
        info = self.installed.get(name)
        return [*info.stem.split("-"), ""][1] if info else None


def distributions(sites: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    """The name and metadata folder of each installed package."""
    return ((canonicalize_name(info.stem.split("-")[0]), info) for site in sites for info in site.glob("*-info"))


def own_interpreter(checkout: Tree, folder: Path) -> Interpreter | None:
    """That of the venv made for the project in `folder`: beside it, or where Poetry or Pipenv keeps it."""
    project = checkout.root / folder
    venvs = [*(project / name for name in _VENV_NAMES), *_poetry_venvs(checkout, project), *_pipenv_venvs(project)]
    return Interpreter.first_of((venv / "bin" / "python" for venv in venvs), checkout)


def ambient_interpreter(checkout: Tree) -> Interpreter | None:
    """The one that serves a project with no venv of its own."""
    venvs = filter(None, map(os.environ.get, ("UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV")))
    return Interpreter.first_of([*(checkout.root / venv / "bin" / "python" for venv in venvs), "python3"], checkout)


def _poetry_venvs(checkout: Tree, project: Path) -> list[Path]:
    """Poetry names them by a hash of the folder. First is the one that `poetry env use` chose, else the latest used."""
    if not (project / "pyproject.toml").exists():
        return []
    config = Path(os.environ.get("POETRY_CONFIG_DIR") or platformdirs.user_config_path("pypoetry"), "config.toml")
    files = [parsed(path) for path in (project / "poetry.toml", config) if not checkout.tracks(path)]

    def setting(variable: str, *keys: str, default: object) -> str:
        values = (os.environ.get(variable), *(table(file, *keys[:-1]).get(keys[-1]) for file in files), default)
        return str(next(filter(None, values)))

    cache = setting("POETRY_CACHE_DIR", "cache-dir", default=platformdirs.user_cache_path("pypoetry"))
    place = setting("POETRY_VIRTUALENVS_PATH", "virtualenvs", "path", default="{cache-dir}/virtualenvs")
    home = project / os.path.expanduser(place.replace("{cache-dir}", cache))  # noqa: PTH111 (never raises)
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(project.resolve())).digest()).decode()[:8]
    chosen = {f"{name}-py{table(env).get('minor')}" for name, env in parsed(home / "envs.toml").items()}
    return sorted(
        home.glob(f"*-{digest}-py*"), key=lambda venv: (venv.name not in chosen, -modified_at(*venv.glob("lib/*/*")))
    )


def _pipenv_venvs(project: Path) -> list[Path]:
    """Each has a note that names its project."""
    home = os.environ.get("WORKON_HOME") or Path(os.environ.get("XDG_DATA_HOME", "~/.local/share"), "virtualenvs")
    return [note.parent for note in Path(home).expanduser().glob("*/.project") if text_of(note) == str(project)]
