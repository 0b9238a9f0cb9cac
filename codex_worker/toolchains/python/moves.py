"""Where each import of the project's code must be led, for `redirect.py` to do so in the project's Python."""

from collections.abc import Iterable
from pathlib import Path

from codex_worker.toolchains.python import venvs
from codex_worker.toolchains.python.interpreters import distributions
from codex_worker.toolchains.python.projects import Project
from codex_worker.toolchains.python.venvs import Overlay
from codex_worker.toolchains.site import Site


def write_moves(site: Site, checkout: Path, homes: list[Path], overlays: list[Overlay], *, installing: bool) -> None:
    """Lead imports to the worktree's code; or, while an automatic install has the network, to none at all."""
    folder = venvs.redirect_folder(site.worktree)
    moves = _moves(site, checkout, homes, overlays)
    if installing:
        moves = dict.fromkeys((*moves, site.tree.root), folder / "nowhere")
    kept = (site.worktree.folder.parent, *(overlay.base.prefix.resolve() for overlay in overlays))
    venvs.write_redirect(folder, {place: place for place in kept} | moves)


def _moves(site: Site, checkout: Path, homes: list[Path], overlays: list[Overlay]) -> dict[Path, Path]:
    our_venvs = [overlay.venv for overlay in overlays] + [site.tree.root / home / ".venv" for home in homes]
    our_sites = {place for venv in our_venvs for place in venvs.site_of(venv)}
    users_sites = [place for overlay in overlays for place in overlay.base.sites]
    projects = _projects(site, checkout, homes, overlays, [*our_sites, *users_sites])
    moves = {checkout: site.tree.root}
    for install in venvs.installs_of(projects, our_sites):
        if install.compiled:
            site.mark_as_built()
        else:
            moves.update(install.stand_ins())
    for install in venvs.installs_of(projects, users_sites):
        moves.update(install.stand_ins())
    return moves


def _projects(
    site: Site, checkout: Path, homes: list[Path], overlays: list[Overlay], sites: Iterable[Path]
) -> dict[str, Project]:
    """By name. An example or a vendored project may only share a package's name, so it counts if it was its source."""
    root = site.tree.root
    sources = {venvs.origin(info)[0] for _, info in distributions(sites)}
    counted = [home for home in homes if site.tree.is_product(home) or sources & {checkout / home, root / home}]
    found = [Project(root / home) for home in counted]
    for overlay in overlays:
        found += overlay.projects
    return {project.name: project for project in reversed(found) if project.name}
