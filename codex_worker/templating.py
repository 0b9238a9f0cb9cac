"""Renders `templates/`. A project overrides one by putting a file of the same name in its own folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import jinja2

from codex_worker.errors import SetupError
from codex_worker.text import valid_unicode

OVERRIDES = ".codex-worker/templates"


def render(name: str, root: Path | None, /, **values: object) -> str:
    """Render template `name`, preferring the version in the checkout at `root`. HTML templates escape their values."""
    with _explained(name):
        return valid_unicode(_environment(root).get_template(name).render(values))


def check_overrides(root: Path) -> None:
    """Refuse a malformed template now, rather than when a run first needs it."""
    for path in sorted((root / OVERRIDES).rglob("[!.]*.j2")):
        with _explained(name := path.relative_to(root / OVERRIDES).as_posix()):
            _environment(root).get_template(name)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (jinja2.TemplateError, UnicodeDecodeError) as error:
        raise SetupError(f"The template {name} is broken: {error}. Mend or delete it in {OVERRIDES}.") from error


@cache
def _environment(root: Path | None) -> jinja2.Environment:
    own = [jinja2.FileSystemLoader(root / OVERRIDES, encoding="utf-8-sig")] if root else []
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader([*own, jinja2.PackageLoader("codex_worker.templates", "")]),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
