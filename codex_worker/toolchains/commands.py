"""What the name or the text of a script says about it, in any language."""

import re

from codex_worker.toolchains.base import Kind

_KINDS: dict[Kind, str] = {
    "types": r"types?|typecheck|typing|tsc|mypy",
    "format": r"format|fmt|prettier",
    "lint": r"(?:es|style)?lint|vet|clippy|rubocop|standard|phpstan|analy[sz]e",
    "test": r"tests?|specs?|unit|coverage|cov",
    "build": r"build|compile",
    "check": r"checks?|verify|validate|ci",
}
_SIDE_EFFECTS = re.compile(
    r"""(?ix) \b(?: deploy\w* | publish\w* | (?<!--)release | upload\w* | push | docker\w* | podman | kubectl | helm
    | terraform | vercel | netlify | curl | wget | ssh | sudo | install | audit | codecov | coveralls | changeset
    | e2e | playwright | cypress | lighthouse | lhci | chromatic | electron-builder | tauri | bench\w* )\b"""
)
_NO_CHECK = re.compile(
    r"(?i)\b(?:dev|start|serve|preview|watch|fix|setup|bootstrap|clean|seed|migrate|db|docs?|storybook|package|dist)\b"
)


def kind_by_name(name: str) -> Kind | None:
    """The kind of check that a script or a target of this name is."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    for kind, pattern in _KINDS.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return kind
    return None


def has_side_effects(name: str, body: str = "") -> bool:
    """Whether a script deploys, publishes, installs or serves, or needs more than a sandbox has."""
    return bool(_NO_CHECK.search(name) or reaches_out(f"{name} {body}"))


def reaches_out(command: str) -> bool:
    """Paths and the values of options do not count: `--exclude e2e` keeps a browser out."""
    plain = re.sub(r"--(?:exclude|ignore|testPathIgnorePatterns)\S*?[ =]\S+", "", command)
    return bool(_SIDE_EFFECTS.search(plain))
