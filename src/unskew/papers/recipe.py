"""Reading and validating a recipe's TOML file at each of its scales."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

import unskew
from unskew.errors import UnskewError, did_you_mean, listing
from unskew.metrics.rules import ValidationKind
from unskew.options import Options, Texts, as_list, read_toml
from unskew.results import ListedRecipe, Recipes
from unskew.settings import PretrainSettings, ReproduceSettings, Scale, Seed, TrainSettings

FOLDER = Path(unskew.__file__).with_name("recipes")
SMALLER_SCALES = ("cpu", "smoke")
OVERALL = ("worst_group_accuracy", "accuracy")
BY_SUBGROUP = ("prevalence", "auroc", "precision", "recall")
STEP_SETTINGS: dict[str, type[Options]] = {"pretrain": PretrainSettings, "train": TrainSettings}
_RESERVED_OPTIONS = {*ReproduceSettings.model_fields, "data", "seed"} - {"root"}

Fractions = Annotated[list[Annotated[float, Field(ge=0, le=1)]], BeforeValidator(as_list)]


class RecipeSection(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            _check_name(key, [*cls.model_fields, *SMALLER_SCALES * (cls is Recipe)], "key")
        return values


class Steps(RecipeSection):
    """Options for `unskew pretrain`, for `unskew train`, and for both."""

    both: dict[str, Any] = {}
    pretrain: dict[str, Any] = {}
    train: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check_options(self) -> Self:
        for step in STEP_SETTINGS:
            if fixed := self.options(step).keys() & _RESERVED_OPTIONS:
                raise ValueError(f"{listing(sorted(fixed))} is set by unskew reproduce, and not by a recipe's {step}.")
        return self

    def options(self, step: str) -> dict[str, Any]:
        settings = STEP_SETTINGS[step]
        return settings.by_field(self.both, " in both") | settings.by_field(getattr(self, step), f" in {step}")


class RecipeData(Steps):
    data: str | None = None  # the DATA argument, if it differs from this section's name
    condition: str = ""
    methods: Texts = []  # empty means all methods
    skip: str = ""  # why it does not run at this scale
    overrides: dict[str, Steps] = {}  # by method, for this data set alone


class Method(Steps):
    """A method. With `pretrain` or `encoder`, it trains on a pretrained encoder; otherwise its name is `--method`."""

    encoder: str | None = None

    @property
    def pretrains(self) -> bool:
        return "pretrain" in self.model_fields_set


class Table(RecipeSection):
    """A table of results. `published` maps a data set and then a method to one value per metric."""

    metrics: Texts = Field(min_length=1)
    condition: str = ""
    validation: ValidationKind | None = None
    data: Texts = []
    methods: Texts = []
    against: str | None = None  # an option of the methods, to plot the table against
    published: dict[str, dict[str, Fractions]] = {}

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        for metric in self.metrics:
            name, colon, _ = metric.partition(":")
            _check_name(name + colon, [*OVERALL, *(f"{name}:" for name in BY_SUBGROUP)], "metric")
            if colon and self.validation:
                raise ValueError(f"{metric} cannot be used with a table's validation. Set validation under train.")
        if self.against:
            _check_name(
                self.against.replace("-", "_"), {*PretrainSettings.model_fields, *TrainSettings.model_fields}, "setting"
            )
        if any(len(row) != len(self.metrics) for rows in self.published.values() for row in rows.values()):
            raise ValueError(f"Each published row needs one figure per metric, {len(self.metrics)} in all.")
        return self


class Recipe(Steps):
    title: str = ""
    covers: str = ""
    seeds: list[Seed] = Field([0], min_length=1)
    data: dict[str, RecipeData] = Field(min_length=1)
    methods: dict[str, Method] = Field(min_length=1)
    tables: dict[str, Table] = Field(min_length=1)
    figures: list[Literal["balanced", "encoders"]] = []
    departures: Texts = []  # differences from the paper that the options do not show

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        data = [name for table in self.tables.values() for name in (*table.data, *table.published)]
        methods = [name for one in self.data.values() for name in (*one.methods, *one.overrides)]
        methods += [name for table in self.tables.values() for name in table.methods]
        methods += [name for table in self.tables.values() for rows in table.published.values() for name in rows]
        for name in data:
            _check_name(name, self.data, "data set")
        for name in methods:
            _check_name(name, self.methods, "method")
        encoders = [name for name, method in self.methods.items() if method.pretrains]
        for method in self.methods.values():
            if method.encoder and method.pretrains:
                raise ValueError("A method cannot have both pretrain and encoder. Keep one.")
            if method.encoder:
                _check_name(method.encoder, encoders, "pretraining method")
        return self

    def options_of(self, data: str, method: str, step: str) -> dict[str, Any]:
        """Return one run's options. The most specific section that sets an option wins."""
        parts = (self, self.data[data], self.methods[method], self.data[data].overrides.get(method, Steps()))
        return {key: value for part in parts for key, value in part.options(step).items()}


@dataclass(frozen=True)
class RecipeFile:
    path: Path
    scales: dict[Scale, Recipe]  # a scale that the file does not describe is absent

    @classmethod
    def find(cls, name: str) -> Self:
        ours = {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}
        path = ours.get(name, Path(name).expanduser())
        if not path.is_file():
            raise UnskewError(
                f'"{name}" is not a recipe or a file.{did_you_mean(name, ours)} The recipes are: {listing(ours)}.'
            )
        whole = read_toml(path)
        scales = {}
        for scale in get_args(Scale):
            if scale == "paper" or scale in whole:
                paper = {key: value for key, value in whole.items() if key not in SMALLER_SCALES}
                scales[scale] = _checked(paper if scale == "paper" else _merged(paper, whole[scale]), path, scale)
        return cls(path, scales)

    def at(self, scale: Scale) -> Recipe:
        if scale not in self.scales:
            raise UnskewError(f"{self.path} has no [{scale}] section. Its scales are: {listing(self.scales)}.")
        return self.scales[scale]


def list_recipes() -> Recipes:
    files = {path: RecipeFile.find(path.stem).at("paper") for path in sorted(FOLDER.glob("*.toml"))}
    listed = [
        ListedRecipe(name=file.stem, title=one.title, covers=one.covers, file=file) for file, one in files.items()
    ]
    return Recipes(recipes=listed)


def _merged(base: Any, overrides: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(overrides, dict)):
        return overrides
    return base | {key: _merged(base.get(key), value) for key, value in overrides.items()}


def _checked(values: Any, path: Path, scale: Scale) -> Recipe:
    def explain(problem: Mapping[str, Any]) -> str:
        location = ".".join(map(str, [scale] * (scale != "paper") + [*problem["loc"]]))
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "It should")
        where = f"{path}, under {location}" if location else path
        return f"{where}: {'This key is required.' if problem['type'] == 'missing' else reason}"

    try:
        return Recipe.model_validate(values)
    except ValidationError as error:
        raise UnskewError(listing(map(explain, error.errors()), 5, "\n")) from None


def _check_name(name: str, known: Collection[str], kind: str) -> None:
    if name not in known:
        raise ValueError(f'There is no {kind} "{name}".{did_you_mean(name, known, cutoff=0)}')
