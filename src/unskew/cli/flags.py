"""Building a command's flags from its settings class, so that each default and help text is defined once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from unskew.options import Flag, Options

PANELS = (
    "Recipe",
    "Questions",
    "Data",
    "Predictions",
    "Verdict",
    "Model",
    "Training",
    "Learning speed",
    "Selection",
    "Hardware",
    "Slurm",
    "Output",
)

Command = Callable[..., None]


def with_flags(settings: type[Options]) -> Callable[[Command], Command]:
    """Replace a command's `**options` with one Typer option per field of `settings`.

    Values are passed on as text, or None if not given. The settings class validates them, as for Python and TOML.
    """

    def decorate(function: Command) -> Command:
        signature = inspect.signature(function)
        arguments = [given for given in signature.parameters.values() if given.kind is given.POSITIONAL_OR_KEYWORD]
        fields = [(flag, name) for name, field in settings.model_fields.items() if (flag := _flag(field))]
        fields.sort(key=lambda pair: PANELS.index(pair[0].panel))
        flags = [_parameter(name, *_option(settings, name, flag)) for flag, name in fields]
        config = "A TOML file of these settings. Flags take precedence."
        flags += [
            _parameter("config", Path, typer.Option(metavar="FILE.toml", help=config, rich_help_panel="Output")),
            _parameter(
                "json",
                bool,
                typer.Option("--json", metavar=" ", help="Print one JSON document.", rich_help_panel="Output"),
            ),
        ]
        function.__signature__ = signature.replace(parameters=[*arguments, *flags])  # type: ignore[attr-defined]
        function.__annotations__ |= {flag.name: flag.annotation for flag in flags}
        return function

    return decorate


def _flag(field: FieldInfo) -> Flag | None:
    return next((item for item in field.metadata if isinstance(item, Flag)), None)


def _option(settings: type[Options], name: str, flag: Flag) -> tuple[Any, Any]:
    field = settings.model_fields[name]
    kind = bool if field.annotation is bool else list[str] if get_origin(field.annotation) is list else str
    text = field.description or ""
    if choices := _choices(field.annotation) if flag.metavar is None else []:
        text = f"{', '.join(choices[:-1])} or {choices[-1]}. {text}"
    if not field.is_required() and field.default not in (None, []) and kind is not bool:
        text = f"{text.removesuffix('.')} ({field.default})."
    metavar = flag.metavar or ("NAME" if choices else " ")
    return kind, typer.Option(
        settings.flag(name), metavar=metavar, help=text, rich_help_panel=flag.panel, show_default=False
    )


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _parameter(name: str, kind: Any, option: Any) -> inspect.Parameter:
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )
