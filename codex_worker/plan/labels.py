"""The parts of a task's line: its marker, id, title and tags."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from codex_worker.plan.markers import Mark
from codex_worker.plan.task import OPEN, TaskState, fold
from codex_worker.plan.words import DEPENDS, ID_WORD, PHASE_WORD

# An id is a stem, a number and a tail: `OPT-` `01` `.2a`. `#108` and `BR.A` are ids too.
_TAIL = r"(?:[.-]\d+[a-z]?|[.-][A-Z]\d*|\.[a-z](?![a-z]))*+"
_STEM = r"(?:[A-Z][A-Za-z0-9]{0,11}[-_]){0,3}[A-Z]{0,6}"
ID = rf"(?:#\d+|{_STEM}\d+[a-zA-Z]?{_TAIL}|[A-Z]{{1,4}}[.-][A-Z]\d*{_TAIL})"
_LEADING_ID = re.compile(
    rf"(?P<open>[*`\[(]*+)(?P<word>(?i:{ID_WORD}) ?)?(?P<id>{ID}|[a-z]{{1,6}}-?\d+(?=:)|[A-Z](?=[.:] ))"
    r"(?P<close>[*`\])]*+)(?P<stop>[:：]|[.)](?!\w)| +[-–—](?= )|(?=\s|$))"
)
# Words that start titles and only look like ids.
_NOT_AN_ID = re.compile(
    r"P\d|[23]D|2FA|S3|EC2|UTF-?8|ES\d+|HTTP\d|HTML5|CSS3|SHA-?\d+|MD5|MP[34]|\d{4}-\d\d-\d\d"
    r"|[A-SU-Z]\d+[A-Z]|K8s|I18n|L10n|A11y"
)
# What may stand before an id: emoji, `[P]`, `[P1]`, `[US2]`.
_FLAGS = re.compile(r"^(?:[^\w*`\[(#~\"'.<@$/「【（-]|`?\[(?:P|P\d|US\d+)\]`?)++")
_NICKNAME = re.compile(r"[*`]*+([A-Za-z][A-Za-z0-9_-]{0,23})[*`]*+:[* ]")

TAG_NAME = "(?:role|model|effort|owns|allow|by(?=:(?:human|worker)\\b))"
_QUOTED = r"(?:`[^`]++`|\"[^\"]++\")"
_REFERENCE = rf"(?:(?:{PHASE_WORD}|{ID_WORD})s? )?[^\s,、|`()\[\]（）]+"
_REFERENCES = rf"{_REFERENCE}(?:(?:[,、] ?| (?:and|[-–~〜/+&]) | (?=(?-i:{ID})(?![\w])))(?!\w+:){_REFERENCE})*+"
_GLOB = rf"(?:{_QUOTED}|[^\s`|,]++)"
# `(depends on T1)`, `depends:T1,T2`, or a named tag such as `owns:src/**`, which may be in backticks.
_TAG = re.compile(
    rf"[(\[（] ?(?:{DEPENDS} ?[:：]|{DEPENDS}(?= [^()]{{0,12}}\d)|(?:after|requires)(?= (?-i:[T#]\d|Phase \d)))"
    r"(?P<bracketed>[^()\[\]（）]*+)[)\]）]"
    rf"|(?<![\w/.-])(?P<code>`)?(?:"
    rf"(?:\*\*)?{DEPENDS}(?:\*\*)?(?:[:：](?:\*\*)? ?|(?<=on|by) (?=(?-i:[A-Z#]+-?\d|\d+\.\d)))"
    rf"(?P<references>\[[^\[\]]*+\]|{_QUOTED}(?:, ?{_QUOTED})*+|{_REFERENCES})"
    rf"|(?P<name>{TAG_NAME}):(?P<gap> ?)(?P<value>{_GLOB}(?:, ?(?!\w+:){_GLOB})*+)"
    r")(?(code)`)",
    re.IGNORECASE,
)
_EMPTY_BRACKETS = re.compile(r"[(\[]\s*[,;]?\s*[)\]]")
_OPENERS, _CLOSERS = "`*_[(（【", "`*_])）】"
_PROSE = re.compile(r"\s*+(?:[^\W\d_]|[,、→/=])")
_BETWEEN_MARKERS = re.compile(r"[\s`*→>/,-]*+")
_EARLIER_MARKER = re.compile(r"[`*]{0,3}\b(?:cc|pm|cursor)[:：]\w{1,20}[\s`*→>/,-]{1,10}$", re.IGNORECASE)
# "`cc:WIP` means that ..." is a sentence about the marker.
_PREDICATE = re.compile(
    r"\s*(?:(?:is|are|means|marks|markers?|tasks|items|lines|rows|to|with|and|or)\b"
    r"|[=→/はがをのにへと]|から|マーカー|(?:은|는|이|가|을|를) )"
)
_DETERMINER = re.compile(r"(?:\b(?:the|an|to|as|of|for|from|with|each|every)|[はがをのにへと])\s*$", re.IGNORECASE)
_EDGES = " \t-–—:：|,;✅⬜☑✔⏳🚧🔄\ufe0f\u200b"


@dataclass(slots=True)
class Label:
    id: str = ""
    id_word: str = ""
    """What the id counts, folded: the `task` of "Task 3", or `issue` for "#108"."""
    title: str = ""
    note: str = ""
    """What follows a trailing marker, such as a commit or a date."""
    parallel: bool = False
    depends: list[str] = field(default_factory=list)
    """As written. A plan that says "none" has declared its order too."""
    tags: dict[str, list[str]] = field(default_factory=dict)

    @property
    def caption(self) -> str:
        """The id and title together."""
        return self.title if not self.id or split_id(self.title)[0] == self.id else f"{self.id} {self.title}"

    @property
    def nickname(self) -> str:
        """The `api` of "api: Build it", which serves as an id but stays in the title."""
        found = None if self.id else _NICKNAME.match(self.title)
        return found[1] if found else ""

    def take_tags(self, text: str, *, after_marker: bool = False) -> str:
        """Record the tags in `text` and return the rest of it."""

        def take(tag: re.Match[str]) -> str:
            if not after_marker and _is_prose(tag):
                return tag[0]
            if not tag["name"]:
                self.depends.append((tag["references"] or tag["bracketed"]).replace('"', ""))
                return ""
            value, closer = _split_closer(tag["value"])
            self.tags.setdefault(tag["name"].lower(), []).extend(_values(value))
            return closer

        self.parallel |= "[P]" in text
        rest = _TAG.sub(take, text)
        return rest if rest == text else _EMPTY_BRACKETS.sub("", rest)

    def add_tags(self, other: "Label") -> None:
        self.depends += other.depends
        for name, values in other.tags.items():
            self.tags.setdefault(name, []).extend(values)

    def take_title(self, text: str) -> None:
        """Record the title in `text`, and the id that leads it."""
        whole = text = tidy(text)
        if not self.id and (found := _leading_id(text)):
            self.id_word = "issue" if found["id"].startswith("#") else fold(found["word"] or "")
            self.id, text = split_id(text)
        self.parallel |= text.startswith("(P) ")  # cc-sdd's spelling
        self.title = tidy(re.sub(r"`?\[P\]`?", "", text)) or whole


def read_label(text: str, start: int, marker: Mark | None) -> Label:
    """The label that starts at `start` in a heading or an item."""
    label = Label()
    before, after = _around(text, start, marker) if marker else (text[start:], "")
    if _leads(before):
        label.take_title(label.take_tags(f"{before} {after.lstrip(_EDGES)}"))
    else:
        label.take_title(label.take_tags(before))
        note = tidy(label.take_tags(after, after_marker=True).replace("[P]", ""))
        label.note = note if re.search(r"\w", note) else ""
    return label


def status_marker(text: str, start: int, markers: list[Mark], remarks: Container[TaskState] = ()) -> Mark | None:
    """The marker that leads or trails `text`. One in the middle of a sentence is only being talked about.

    Plain words may follow the marker of a state in `remarks`.
    """
    leading = remarked = None
    for marker in _latest(text, markers):
        before, after = _around(text, start, marker)
        if _leads(before):
            leading = None if _PREDICATE.match(after) else marker
            continue
        rest = Label().take_tags(after, after_marker=True)
        if not rest.strip():
            return _safer(text, leading, marker)
        if not leading and not _PROSE.match(rest):
            return marker
        if _has_remark(marker, before, rest, remarks):
            remarked = remarked or marker  # "Deploy `cc:blocked` waiting for keys"
    return leading or remarked


def split_id(text: str) -> tuple[str, str]:
    """The id that leads `text`, if one does, and the rest."""
    found = _leading_id(text)
    if not found:
        return "", text
    rest = text[found.end() :].strip()
    if found["open"].startswith("**") and "**" not in found["close"]:
        rest = rest.replace("**", "", 1)
    return found["id"].removeprefix("#"), rest


def tidy(text: str) -> str:
    """`text` without the separators and emphasis around it."""
    text = " ".join(text.split())
    text = text.rstrip(_EDGES) if re.match(r"-+\w", text) else text.strip(_EDGES)
    return text[2:-2].strip() if text.startswith("**") and text.find("**", 2) == len(text) - 2 else text


def _latest(text: str, markers: list[Mark]) -> Iterator[Mark]:
    """The first few markers, less those that another follows at once, as in "`cc:TODO` → `cc:done`"."""
    for marker, following in zip_longest(markers[:8], markers[1:9]):
        if not (following and _BETWEEN_MARKERS.fullmatch(text, marker.end, following.start)):
            yield marker


def _safer(text: str, leading: Mark | None, trailing: Mark) -> Mark:
    """With a marker at each end, such as "cc:done Fix `cc:TODO`", the one that closes the task."""
    return leading if leading and trailing.state in OPEN and "[ ]" not in text else trailing


def _has_remark(marker: Mark, before: str, after: str, states: Container[TaskState]) -> bool:
    """Whether the words after `marker` are a remark, and not the rest of a sentence about it."""
    return marker.state in states and not (_PREDICATE.match(after) or _DETERMINER.search(before[-12:]))


def _leading_id(text: str) -> re.Match[str] | None:
    flags = _FLAGS.match(text)
    found = _LEADING_ID.match(text, flags.end() if flags else 0)
    if not found or found["word"] or found["stop"]:
        return found
    return None if found["id"].isdigit() or _NOT_AN_ID.fullmatch(found["id"]) else found


def _around(text: str, start: int, marker: Mark) -> tuple[str, str]:
    """The text on each side of `marker`, less the pairs of backticks, asterisks and brackets that wrap it."""
    left, right = marker.start, marker.end
    while left > start and right < len(text) and (text[left - 1], text[right]) in zip(_OPENERS, _CLOSERS, strict=True):
        left, right = left - 1, right + 1
    before, after = text[start:left], text[right:]
    if before.endswith(tuple("`[(（")):  # wrapped with a note: `cc:done (a1b2c3)`
        before, after = before[:-1], after.replace(_CLOSERS[_OPENERS.index(before[-1])], "", 1)
    while earlier := _EARLIER_MARKER.search(before, max(len(before) - 40, 0)):
        before = before[: earlier.start()]
    return before, after


def _leads(before: str) -> bool:
    """Whether a marker with this text before it comes ahead of the title."""
    return not re.search(r"\w", split_id(tidy(before.replace("[P]", "")))[1])


def _is_prose(tag: re.Match[str]) -> bool:
    """Titles that only look tagged: "Add model: User", "Update dependencies: react", "Check `role:admin` claims"."""
    if tag["code"] and re.match(r" [^\W\d]++(?!:)", tag.string[tag.end() : tag.end() + 40]):
        return True
    if tag["name"]:
        return bool(tag["gap"]) and not (tag["name"].lower() in ("owns", "allow") and re.search("[/*]", tag["value"]))
    return bool(re.match(r"\W*dep(?:s|endenc\w+)\W*: ", tag[0], re.IGNORECASE) and not re.search(ID, tag[0]))


def _split_closer(value: str) -> tuple[str, str]:
    """Part a value from the bracket that closes its tag, as in "(role:backend)"."""
    for opener, closer in ("()", "[]"):
        if value.endswith(closer) and value.count(closer) > value.count(opener):
            return value[:-1], closer
    return value, ""


def _values(text: str) -> list[str]:
    """The members of a list of names or globs, with `{a,b}` spelled out and Markdown's escapes undone."""
    parts = re.findall(r"`[^`]+`|\"[^\"]+\"|(?:\{[^{}]*\}|[^,\s])+", text)
    values: list[str] = []
    for part in parts:
        value = re.sub(r"\\([*_])", r"\1", part.strip('`"'))
        braces = re.fullmatch(r"([^{}]*)\{([^{}]*,[^{}]*)\}(.*)", value)
        values += [braces[1] + choice + braces[3] for choice in braces[2].split(",")] if braces else [value]
    return values
