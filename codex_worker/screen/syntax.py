"""The rule files and the parser. Both load on first use, as many changes need neither."""

from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from codex_worker.screen.lexical import spliced

if TYPE_CHECKING:
    from ast_grep_py import SgNode

MAX_PARSED = 2_000_000
"""Characters. A larger file of code or settings is reported instead of read."""
MAX_NESTING = 300
"""Levels of the syntax tree. Rules look up and down it, so a deeper one would take minutes."""

# JavaScript is read as TSX, so that one set of rules serves the whole family.
_GRAMMARS = {"javascript": "tsx"}
_RULE_FILES = {"typescript": "javascript", "tsx": "javascript"}


@cache
def rule_file(name: str) -> dict[str, Any]:
    import yaml

    text = files("codex_worker.screen").joinpath("rules", f"{_RULE_FILES.get(name, name)}.yml").read_text("utf-8")
    return dict(yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


class Code:
    """A parsed file. One that is past the limits has no nodes."""

    def __init__(self, text: str, language: str) -> None:
        from ast_grep_py import SgRoot

        self.text, self.language = text, language
        grammar = _GRAMMARS.get(language, language)
        root = SgRoot(text, grammar).root() if len(text) <= MAX_PARSED else None
        if root and _is_too_deep(root):
            root = None
        self.is_read = root is not None
        self.root = root or SgRoot("", grammar).root()

    def matching(self, rule: Any) -> list["SgNode"]:
        return self.root.find_all({"rule": rule})

    def find(self, construct: str) -> list["SgNode"]:
        """Each instance of a construct that the language's rule file describes under `syntax`."""
        rule = rule_file(self.language)["syntax"].get(construct)
        return self.matching(rule) if rule else []

    @property
    def uncommented(self) -> str:
        return spliced(self.text, [(*span_of(node), "") for node in self.find("comment")])


def _is_too_deep(root: "SgNode") -> bool:
    """Asks ast-grep for a node `MAX_NESTING` levels down, which is far quicker than a walk in Python."""
    chain: Any = {"regex": ""}
    for _ in range(MAX_NESTING):
        chain = {"has": chain}
    return root.matches(kind=root.kind(), **chain)


def line_of(node: "SgNode") -> int:
    return node.range().start.line + 1


def span_of(node: "SgNode") -> tuple[int, int]:
    return node.range().start.index, node.range().end.index


def text_of(node: "SgNode | None") -> str:
    return node.text() if node else ""
