"""`codex-worker.toml`: its keys, their defaults, and errors that say what to write instead."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from codex_worker.errors import SetupError
from codex_worker.options import BackendName as BackendName
from codex_worker.options import ReviewMode, RunOptions
from codex_worker.text import read_text
from codex_worker.values import Value

FILE_NAME = "codex-worker.toml"
MAX_JOBS = 256

Count = Annotated[int, Field(ge=1, le=MAX_JOBS)]
Seconds = Annotated[float, Field(gt=0)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]

# By pydantic's type of error. Its own words speak of Python's types.
_WANTED = {
    "greater_than": "more than {gt:g}",
    "greater_than_equal": "at least {ge}",
    "less_than_equal": "at most {le}",
    "string_too_short": "some text",
    "string_pattern_mismatch": "a name of letters, digits, `_` and `-`",
    "string_type": "a text in quotes",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "a number of seconds"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
    **dict.fromkeys(("list_type", "tuple_type"), "a list in [brackets]"),
    **dict.fromkeys(("dict_type", "model_type"), "a table"),
}


class Table(Value):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key `{key}`. {cls._hint(key)}")
        return table

    @classmethod
    def _hint(cls, key: str) -> str:
        return _suggestion(key, cls.model_fields)


class _Subtable(Table):
    @classmethod
    def _hint(cls, key: str) -> str:
        """In TOML, a line that is added at the end of the file belongs to its last table."""
        return "Move it above the file's first [table]." if key in Config.model_fields else super()._hint(key)


class Access(_Subtable):
    """What a gate or role gets beyond its worktree and private folders."""

    env: dict[str, str] | list[str] = []
    """Variables to set, or the names of the user's own to pass through."""
    network: bool | list[str] = False
    """`true` for the whole network, the host's own ports and sockets included, or a list of domains."""
    writable: list[str] = []
    readable: list[str] = []
    """Private paths that it may read all the same."""


_STYLE = re.compile(r"(?i)(lint|fmt|format|style|ruff|flake8|clippy|prettier|black|isort)(t?ers?|t?ing)?(?![a-z])")
_MORE_THAN_STYLE = re.compile(r"(?i)test|type|mypy|tsc|pyright|build|generate")
_TESTS = re.compile(r"test(?!s\b)|\b(jest|mocha|rspec|phpunit)\b")


class Gate(Access):
    name: Text
    run: Text
    timeout: Seconds = 1800
    sandbox: bool = True
    junit: list[str] = []
    """Globs of the JUnit files that it writes."""

    @property
    def is_named_for_style(self) -> bool:
        """Whether it seems to be a linter or a formatter, and no more."""
        return bool(_STYLE.search(self.name)) and not (_MORE_THAN_STYLE.search(self.name) or _TESTS.search(self.run))


class McpServer(_Subtable):
    """An MCP server of a role. With neither `command` nor `url`, it is the server of that name in `.mcp.json`."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    enabled_tools: list[str] | None = None
    disabled_tools: list[str] = []
    required: bool = False
    startup_timeout: Seconds | None = None
    when: str = ""
    """When to use its tools, for the worker's instructions."""


class Role(Access):
    model: str | None = None
    effort: str | None = None
    sandbox: Literal["workspace-write", "read-only", "danger-full-access"] = "workspace-write"
    instructions: str = ""
    skills: list[str] = []
    mcp: dict[Name, McpServer] = {}

    @field_validator("mcp", mode="before")
    @classmethod
    def _names_alone(cls, servers: Any) -> Any:
        return {str(name): {} for name in servers} if isinstance(servers, list) else servers


class ScreenSettings(_Subtable):
    """Globs, in gitignore style, that add to what the screen knows."""

    protected: list[str] = []
    tests: list[str] = []
    source: list[str] = []
    """Files that look like tests and are not."""


class Config(Table):
    plan: Text = "Plans.md"
    markers: dict[str, Literal["todo", "wip", "done", "blocked", "withdrawn"]] = {}
    parallel: Count = 3
    max_attempts: Count = 3
    max_outages: Count = 20
    max_wait: Annotated[float, Field(ge=0)] = 43200
    token_budget: Annotated[int, Field(ge=1)] | None = None
    notify: list[Text] = []
    commit_ticks: bool = False

    backend: BackendName = "app-server"
    sandbox: Literal["codex", "container"] = "codex"
    private: list[Text] = []
    """Paths that no worker or gate may read, besides the usual stores of credentials."""
    replace_system_prompt: bool = False
    turn_timeout: Seconds = 3600
    stall_timeout: Seconds = 600
    roles: dict[Name, Role] = {}
    """The role named `default` serves the tasks that name none."""

    gates: list[Gate] | None = None
    """Detected when absent."""
    gate_jobs: Count | None = None
    allow_known_failures: bool = False
    setup: Text | None = None
    setup_env: dict[str, str] | list[str] = []
    setup_timeout: Seconds = 1800
    cluster: str | None = None
    cluster_sends_included: bool = False

    screen: ScreenSettings = Field(default_factory=ScreenSettings)
    review: ReviewMode = "codex"
    review_model: str | None = None
    review_effort: str | None = None
    review_timeout: Seconds = 900

    @field_validator("gates", mode="before")
    @classmethod
    def _tables(cls, gates: Any) -> Any:
        if isinstance(gates, dict | str) or (isinstance(gates, list) and any(isinstance(gate, str) for gate in gates)):
            raise ValueError("write each gate as a [[gates]] table, with two brackets, a `name` and a `run`.")
        return gates

    @field_validator("gates")
    @classmethod
    def _distinct_names(cls, gates: list[Gate] | None) -> list[Gate] | None:
        names = [gate.name for gate in gates or ()]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two gates are named `{repeated[0]}`. Rename one.")
        return gates

    @classmethod
    def load(cls, root: Path) -> Self:
        """The config of the checkout at `root`; the defaults when it has none."""
        path = root / FILE_NAME
        try:
            return cls.model_validate(tomllib.loads(read_text(path)) if path.exists() else {})
        except tomllib.TOMLDecodeError as error:
            raise SetupError(f"{FILE_NAME} is not valid TOML: {error}. Fix that line.") from error
        except RecursionError as error:
            raise SetupError(f"{FILE_NAME} nests too deeply. No setting needs more than five levels.") from error
        except ValidationError as error:
            raise SetupError(f"{FILE_NAME}: {_explain(error)}") from error

    def overridden(self, **options: object) -> Self:
        """This config with `options`, such as the command's, on top where they are not None."""
        given = {key: value for key, value in options.items() if value is not None}
        try:
            return self.model_validate(dict(self) | given)
        except ValidationError as error:
            raise SetupError(_explain_option(error)) from error

    def under(self, options: RunOptions) -> Self:
        """This config as a run with `options` has it."""
        shared = {name: value for name, value in asdict(options).items() if name in type(self).model_fields}
        return self.overridden(**shared)


def parse_options(given: Mapping[str, object]) -> RunOptions:
    """The options of a run, from the keywords of a caller."""
    known = [option.name for option in fields(RunOptions)]
    for name in given:
        if name not in known:
            raise SetupError(f"unknown option `{name}`. {_suggestion(name, known)}")
    try:
        return TypeAdapter(RunOptions).validate_python(given)
    except ValidationError as error:
        raise SetupError(_explain_option(error)) from error


def _suggestion(key: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(key, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"The keys here are {', '.join(known)}."


def _explain_option(error: ValidationError) -> str:
    """`_explain`, with the key spelt as the command's option."""
    return re.sub(r"^\w+(?=:)", lambda key: f"--{key[0].replace('_', '-')}", _explain(error))


def _explain(error: ValidationError) -> str:
    """The first mistake. A key that takes several types has an error for each, and the deepest is the nearest miss."""
    places = [(_place(found), found) for found in error.errors()]
    place = max((place for place, _ in places if place.startswith(places[0][0])), key=lambda place: place.count("."))
    first, *others = (found for where, found in places if where == place)
    if first["type"] == "value_error":
        return f"{place}: {first['ctx']['error']}".removeprefix(": ")
    if first["type"] == "missing":
        return f"{place} is missing. Add it."
    return f"{place}: give {' or '.join(map(_wanted, (first, *others)))}, not {first['input']!r:.60}."


def _place(error: ErrorDetails) -> str:
    """The dotted key, without the names that pydantic gives to the types of a union."""
    return ".".join(str(part) for part in error["loc"] if "[" not in str(part) and part != "bool")


def _wanted(error: ErrorDetails) -> str:
    wanted = _WANTED.get(error["type"])
    return wanted.format_map(error.get("ctx", {})) if wanted else error["msg"].removeprefix("Input should be ")
