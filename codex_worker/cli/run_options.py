"""`RunOptions` on the command line: the parameters of `run`, and the words that give them again."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, TypeVar, get_args

from typer import Argument, Option

from codex_worker.options import Help, RunOptions

Command = TypeVar("Command", bound=Callable[..., None])


@dataclass(frozen=True)
class _RunOption:
    """A field of `RunOptions`. One that is a tuple takes the positional arguments."""

    name: str
    type: Any
    default: object
    help: Help

    @property
    def is_positional(self) -> bool:
        return self.default == ()

    @property
    def is_switch(self) -> bool:
        return self.type in (bool, bool | None)

    @property
    def flag(self) -> str:
        return self.help.flag or f"--{self.name.replace('_', '-')}"

    def parameter(self) -> inspect.Parameter:
        annotation: Any
        if self.is_positional:
            annotation = Annotated[list[str] | None, Argument(metavar=self.help.metavar, help=self.help.text)]
        else:
            annotation = Annotated[self.type, Option(self.flag, metavar=self.help.metavar, help=self.help.text)]
        return inspect.Parameter(self.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def words(self, value: Any) -> list[str]:
        if self.is_positional:
            return list(value)
        if self.is_switch:
            return [self.flag] if bool(value) != bool(self.default) else []
        return [] if value is None else [self.flag, str(value)]


def _all_options() -> list[_RunOption]:
    options = []
    for field in fields(RunOptions):
        kind, help = get_args(field.type)
        options.append(_RunOption(field.name, kind, field.default, help))
    return options


_OPTIONS = _all_options()


def takes_run_options(command: Command) -> Command:
    """Put a parameter for each run option in place of the command's `**` parameter, for typer to read."""
    own = inspect.signature(command).parameters.values()
    parameters = [option.parameter() for option in _OPTIONS]
    parameters += [parameter for parameter in own if parameter.kind is not parameter.VAR_KEYWORD]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def given_options(values: Mapping[str, Any]) -> dict[str, Any]:
    """The library's keywords for the options that the user gave. A switch turns its option's default round."""
    given = {}
    for option in _OPTIONS:
        value = values[option.name]
        if option.is_switch and value:
            given[option.name] = not option.default
        elif not option.is_switch and value is not None:
            given[option.name] = value
    return given


def as_arguments(options: RunOptions) -> list[str]:
    return [word for option in _OPTIONS for word in option.words(getattr(options, option.name))]
