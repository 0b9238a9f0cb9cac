"""The commands that a task names after `Verify:`. No other text of a plan is ever run."""

import re
import textwrap
from collections.abc import Iterator
from itertools import takewhile

# It starts a line or a sentence, after any bullet, box, number or emphasis.
_LABEL = re.compile(
    r"(?:^[\s>#*_+•-]*+(?:\d+[.)] )?(?:\[[ xX]\] )?|[.;:|(—] ?)[*_]*+verify[*_]*+ ?[:：][*_\s]*+", re.IGNORECASE
)
_CODE = re.compile(r"(?:run )?[*_]*+(?<!`)(`++)(?P<code>.+?)(?<!`)\1(?!`)[*_]*+", re.IGNORECASE)
_AND = re.compile(r"\s*+[,;]?\s*+(?:(?:and then|and|then|&&)\s+)?")
_BULLET = re.compile(r"\s*+(?:[-*+]|\d+[.)]) +(?:\[[ xX]\] +)?")
_FENCE = re.compile(r"\s*+(?P<fence>`{3,}+(?!.*`)|~{3,}+) *(?P<language>\w*)")
_COMMENT = re.compile(r"`[^`\n]*+`|(?P<comment><!--.*?(?:-->|\Z))", re.DOTALL)
_SHELLS = ("", "sh", "bash", "shell", "zsh")
# A list of files may say "Verify: `src/cart.py`" next to "Create:" and "Modify:".
_FILE = re.compile(r"(?!\./)\S+(?:\.(?!sh$)[a-z]{1,5}|/)(?::[\d-]+)?")
# In "Verify: `CartTotal` is exported", the code is the subject of a sentence.
_NAME = re.compile(r"(?!\./|\S+\.sh$)[^\sA-Z._/(<@]*+\S++|(?:GET|POST|PUT|PATCH|DELETE) .*|[\w.]++\(.*\)")


def verify_commands(*texts: str) -> tuple[str, ...]:
    """The commands in the parts of a task, each once."""
    mentioning = [text for text in texts if "verify" in text.lower()]
    return tuple(dict.fromkeys(command for text in mentioning for command in _commands(_lines(text))))


def without_comments(text: str) -> str:
    return _COMMENT.sub(lambda found: "" if found["comment"] else found[0], text)


def _lines(text: str) -> Iterator[str]:
    """Without comments, and without the signs of a quotation."""
    for line in without_comments(text).split("\n"):
        yield re.sub(r"^\s*+> ?", "", line)


def _commands(lines: Iterator[str]) -> Iterator[str]:
    introduced = False  # by a `Verify:` that ends its line
    for line in filter(str.strip, lines):
        if fence := _FENCE.match(line):
            script = _fenced(lines, fence["fence"])
            if introduced and script and fence["language"] in _SHELLS:
                yield f"set -e\n{script}" if "\n" in script else script
            introduced = False
        elif label := _label(line):
            yield from _inline(line, label.end())
            introduced = label.end() == len(line)
        elif introduced:
            bullet = _BULLET.match(line)
            commands = _inline(line[bullet.end() :] if bullet else line.lstrip(), 0)
            yield from commands
            introduced = bool(commands)


def _label(line: str) -> re.Match[str] | None:
    """The first `Verify:` of `line`, unless it is itself quoted as code."""
    label = _LABEL.search(line)
    return label if label and "`" not in _CODE.sub("", line[: label.start()]) else None


def _fenced(lines: Iterator[str], fence: str) -> str:
    """Consume a code block, and return its content."""
    content = takewhile(lambda line: not line.lstrip().startswith(fence), lines)
    return textwrap.dedent("\n".join(content)).strip()


def _inline(line: str, at: int) -> list[str]:
    """The code spans from `at` on, up to the first words that do more than join them."""
    spans = []
    while code := _CODE.match(line, at):
        spans.append(code["code"].strip().removeprefix("$ "))
        joint = _AND.match(line, code.end())
        at = joint.end() if joint else code.end()
    no_command = _NAME if re.search(r"\w", line[at:]) else _FILE
    return [span for span in spans if span and not no_command.fullmatch(span)]
