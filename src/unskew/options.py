"""The base class of all settings. Each typed field is a flag, a keyword argument and a TOML key."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from unskew.errors import UnskewError, did_you_mean


@dataclass(frozen=True)
class Flag:
    """Marks a field as a flag in a panel of --help. Give `name` if the flag is not named after the field."""

    panel: str
    metavar: str | None = None
    name: str | None = None


def as_list(value: object) -> Any:
    """Wrap a single value in a list."""
    return [value] if isinstance(value, str | int | float) else value


Texts = Annotated[list[str], BeforeValidator(as_list)]


class Options(BaseModel):
    """Settings that are validated on creation, with error messages that name the flag."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @classmethod
    def flag(cls, field: str) -> str:
        """Return the flag that sets `field`."""
        names = [item.name for item in cls.model_fields[field].metadata if isinstance(item, Flag) and item.name]
        return names[0] if names else "--" + field.replace("_", "-")

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate keyword arguments, which override the TOML file that `config` names. `None` means not given."""
        values = {key: _path_as_text(value) for key, value in given.items() if value is not None}
        config = values.pop("config", None)
        from_file = cls.by_field(read_toml(Path(config)), f" in {config}") if config else {}
        try:
            return cls(**from_file | cls.by_field(values))
        except ValidationError as error:
            raise UnskewError(" ".join(cls._explain(problem) for problem in error.errors())) from None

    @classmethod
    def by_field(cls, values: Mapping[str, Any], where: str = "") -> dict[str, Any]:
        """Return `values` keyed by field name. A key may be the name of a field or of its flag."""
        fields = {cls.flag(field)[2:].replace("-", "_"): field for field in cls.model_fields}
        fields |= {field: field for field in cls.model_fields}
        for key in values:
            if key.replace("-", "_") not in fields:
                raise UnskewError(f'There is no setting "{key}"{where}.{did_you_mean(key, fields, cutoff=0)}')
        return {fields[key.replace("-", "_")]: value for key, value in values.items()}

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            return str(reason)
        flag = cls.flag(problem["loc"][0])
        return (
            f"{flag} is needed." if problem["type"] == "missing" else f"{flag} cannot be {problem['input']}: {reason}."
        )


def _path_as_text(value: Any) -> Any:
    """Convert a path-like value, which includes a command's result, to a string."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UnskewError(f"{path} cannot be read as TOML: {error}") from error
