"""The structure of a Markdown file: its headings, list items and table rows, as a tree that knows its lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.token import Token

from codex_worker.errors import SetupError
from codex_worker.plan.task import fold
from codex_worker.plan.words import PHASE

MAX_DEPTH = 40
MAX_LINE = 20_000

_BULLET = re.compile(r"\s*(?:[-*+•・]|\d{1,9}[.)])\s*")
_LOOSE_BULLET = re.compile(r"^( *+)(?:[•・] *|[-*+](?=\[[ xX]?\])|(?=\[[ xX]\] ))")
_FENCE = re.compile(r"\s*+(?P<fence>`{3,}+(?!.*`)|~{3,}+) *(?P<info>\S*)")
_HASHES = re.compile(r"\s*#+\s")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_CODE_OR_COMMENT = re.compile(r"`[^`]*+`|(<!--.*?(?:-->|$))")
_CELL = re.compile(r"(?:\\.?|[^|\\])*+")
_CELL_WITH_CODE = re.compile(r"(?:\\.?|`[^`]*+`|[^|\\])*+")
_SPACES = str.maketrans("\u00a0\u3000\u2007\u202f\ufeff", "     ")


@dataclass(eq=False, slots=True)
class Node:
    kind: Literal["root", "heading", "item", "row"]
    line: int
    end: int
    """One past its last line. Lines count from 0."""
    start: int = 0
    """Where its text starts, after the bullet or hashes."""
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    prose: list[int] = field(default_factory=list)
    """The lines of its own paragraphs, after the first line."""
    block: int = -1
    """The first line of the list or table that holds it."""
    ordinal: str = ""
    """The number of an item in a numbered list."""
    is_title: bool = False
    """It is the `#` heading that holds all other headings."""

    @property
    def span(self) -> range:
        return range(self.line, self.end)

    def adopt(self, nodes: list["Node"]) -> None:
        """Become the parent of the siblings that follow."""
        for node in nodes:
            node.parent = self
            self.children.append(node)
            self.end = node.end

    def ancestors(self) -> Iterator["Node"]:
        """Innermost first, down to the root."""
        node = self.parent
        while node:
            yield node
            node = node.parent


class Outline:
    def __init__(self, lines: list[str]) -> None:
        self.lines = [line.rstrip("\r\n").translate(_SPACES) for line in lines]
        """Without comments, and with every character in its column."""
        self.root = Node("root", -1, len(lines))
        self.nodes: list[Node] = []
        self.skipped: list[tuple[range, str]] = []
        """Lines that Markdown sets apart, though their writer may not have meant it to."""
        self.json_blocks: list[str] = []
        self._sections = [(0, self.root)]
        self._items: list[Node] = []
        self._lists: list[int] = []
        self._table = -1
        self._resume = 0
        tokens = _parser().parse(self._source())
        self.lines = [_COLOUR.sub(lambda code: " " * len(code[0]), line) for line in self.lines]
        if any(token.level > 2 * MAX_DEPTH for token in tokens):
            raise SetupError(f"The plan nests more than {MAX_DEPTH} levels deep. Flatten its lists.")
        for token in tokens:
            self._visit(token)
        top = [node for node in self.root.children if node.kind == "heading"]
        if len(top) == 1 and self._sections[1][0] == 1:
            top[0].is_title = True

    def cells(self, line: int, expected: int | None = None) -> list[tuple[int, int]]:
        """The spans of a row's cells. A pipe in a code span is text where that makes the row fit its header."""
        spans = _split(self.lines[line], _CELL)
        return spans if expected in (None, len(spans)) else _split(self.lines[line], _CELL_WITH_CODE)

    def first_cell(self, line: int) -> str:
        spans = self.cells(line)
        return self.lines[line][slice(*spans[0])].strip() if spans else ""

    def _source(self) -> str:
        """The text for the parser: no front matter, and what people type in haste made regular."""
        lines = [_LOOSE_BULLET.sub(r"\1- ", _COLOUR.sub("", line)) for line in self.lines]
        self._resume = _end_of_front_matter(lines)
        lines[: self._resume] = [""] * self._resume
        for at in _inner_fences(lines):
            lines[at] = re.sub("[`~]", "'", lines[at])
        for at, line in enumerate(lines):
            if _is_bare_phase(line, lines[at + 1 : at + 3]):
                lines[at] = f"###### {line}"
        return "\n".join(lines) + "\n"

    def _visit(self, token: Token) -> None:
        first, end = token.map or (0, 0)
        match token.type:
            case "bullet_list_open" | "ordered_list_open":
                self._lists.append(first)
            case "bullet_list_close" | "ordered_list_close":
                self._lists.pop()
            case "list_item_open":
                self._items.append(self._item(first, end, token.info))
            case "list_item_close":
                self._items.pop()
            case _ if first >= self._resume:
                self._visit_text(token, range(first, end))
                self._visit_verbatim(token, range(first, end))

    def _visit_text(self, token: Token, lines: range) -> None:
        match token.type:
            case "heading_open" if not self._items:
                self._heading(lines.start, int(token.tag[1]))
            case "table_open":
                self._table = lines.start
                for line in lines[2:]:
                    self._row(line)
            case "paragraph_open":
                for line in lines:
                    self._prose(line)

    def _visit_verbatim(self, token: Token, lines: range) -> None:
        opener = lines.start + 1
        match token.type:
            case "blockquote_open":
                self._resume = lines.stop
                self.skipped.append((lines, "is in a quotation"))
            case "code_block":
                self.skipped.append((lines, "is indented as code"))
            case "fence" if len(lines) < token.content.count("\n") + 2:
                self.skipped.append((lines, f"is in the code fence that line {opener} never closes"))
            case "fence" if token.info.strip() == "json":
                self.json_blocks.append(token.content)
            case "html_block" if _is_open_comment(token.content) and not self._skip_comment(lines.start):
                self.skipped.append((lines, f"is in the comment that line {opener} never closes"))

    @property
    def _owner(self) -> Node:
        return self._items[-1] if self._items else self._sections[-1][1]

    def _add(self, node: Node) -> Node:
        if len(self.lines[node.line]) > MAX_LINE:
            raise SetupError(
                f"Line {node.line + 1} of the plan is over {MAX_LINE:,} characters. Move the detail to lines below it."
            )
        node.parent = self._owner
        node.parent.children.append(node)
        self.nodes.append(node)
        self._drop_comments(node.line)
        return node

    def _heading(self, line: int, level: int) -> None:
        while self._sections[-1][0] >= level:
            self._sections.pop()[1].end = line
        start = hashes.end() if (hashes := _HASHES.match(self.lines[line])) else 0
        self._sections.append((level, self._add(Node("heading", line, len(self.lines), start))))
        self._table = -1

    def _item(self, line: int, end: int, ordinal: str) -> Node:
        if line < self._resume or line == self._owner.line:
            return self._owner
        bullet = _BULLET.match(self.lines[line])
        start = bullet.end() if bullet else 0
        return self._add(Node("item", line, end, start, block=self._lists[-1], ordinal=ordinal))

    def _row(self, line: int) -> None:
        if line >= self._resume:
            self._add(Node("row", line, line + 1, block=self._table))

    def _prose(self, line: int) -> None:
        if line < self._resume or line == self._owner.line:
            return
        if self._table >= 0 and self.lines[line].lstrip().startswith("|"):  # a blank line or a comment split the table
            self._row(line)
        elif len(self.lines[line]) <= MAX_LINE:
            self._drop_comments(line)
            self._owner.prose.append(line)

    def _drop_comments(self, line: int) -> None:
        def blank(found: re.Match[str]) -> str:
            if found[1] and not found[1].endswith("-->"):
                self._skip_comment(line)
            return " " * len(found[0]) if found[1] else found[0]

        if "<!--" in self.lines[line]:
            self.lines[line] = _CODE_OR_COMMENT.sub(blank, self.lines[line])

    def _skip_comment(self, line: int) -> bool:
        """Pass over a comment that opens on `line` and reaches past the block it opens in."""
        for at in range(line + 1, len(self.lines)):
            if "<!--" in self.lines[at]:
                break
            if "-->" in self.lines[at]:
                self._resume = at + 1
                return True
        return False


def _end_of_front_matter(lines: list[str]) -> int:
    if lines and lines[0].strip() == "---" and re.match(r"\s*[\w-]+:", "\n".join(lines[1:4])):
        return next((at + 1 for at in range(1, len(lines)) if lines[at].strip() == "---"), 0)
    return 0


def _inner_fences(lines: list[str]) -> Iterator[int]:
    """The fences of code blocks within a block of Markdown, whose writer did not make the outer fence longer."""
    fences = ((at, fence) for at, line in enumerate(lines) if (fence := _FENCE.match(line)))
    for _, opener in fences:
        nests = opener["info"] in ("markdown", "md")
        inner: list[int] = []
        for at, fence in fences:
            if not fence["fence"].startswith(opener["fence"]):
                continue
            if len(inner) % 2 or (nests and fence["info"]):
                inner.append(at)
            elif not fence["info"]:
                yield from inner
                break


def _is_bare_phase(line: str, following: list[str]) -> bool:
    """`Phase 2: Storage` above a list is a heading to its writer. Markdown adds it to the item before it."""
    if line[:1] in " #-+|>" or line.startswith("* ") or not PHASE.match(fold(line[:40])):
        return False
    return bool(re.match(r"\s*(?:[-*+]|\d+\.) ", next(filter(str.strip, following), "")))


def _is_open_comment(html: str) -> bool:
    return html.lstrip().startswith("<!--") and "-->" not in html


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * MAX_DEPTH + 4}).enable("table")
    parser.disable(["inline", "text_join", "reference"])
    parser.block.ruler.at("html_block", _verbatim_html, {"alt": ["paragraph", "blockquote"]})
    return parser


def _verbatim_html(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Only comments and `<pre>` hide their content. A list right below `<details>` is still a list."""
    start = state.bMarks[line] + state.tShift[line]
    return state.src.startswith(("<!--", "<pre"), start) and html_block(state, line, end, silent)


def _split(row: str, cell: re.Pattern[str]) -> list[tuple[int, int]]:
    row, spans = row.rstrip(), []
    at = row.index("|") + 1 if row.lstrip().startswith("|") else 0
    while at < len(row) and (found := cell.match(row, at)):
        spans.append(found.span())
        at = found.end() + 1
    return spans
