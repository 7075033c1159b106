"""The settings that select and split a command's data."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PrivateAttr,
    model_validator,
)

from unskew.options import Flag, Options, Texts, as_list

USER_MIN_GROUP = 10
DEFAULT_THRESHOLD = 0.5
FRAME_NAME = "DataFrame"  # `data`, when the table is in memory

T = TypeVar("T")
# A list that is given, and saved, as None or as a single value if it has no more.
OneOrSeveral = Annotated[
    list[T],
    BeforeValidator(lambda value: [] if value is None else as_list(value)),
    PlainSerializer(lambda values: values if len(values) > 1 else next(iter(values), None)),
]
SkipUnreadable = Annotated[
    bool, Flag("Data"), Field(description="Leave out missing or unreadable images, and list them in the result.")
]


class TableSettings(Options):
    """The columns and rows of a table to use."""

    label: Annotated[OneOrSeveral[str], Flag("Data", "COLUMN")] = Field(
        [], description="The column of class labels (label)."
    )
    attributes: Annotated[Texts, Flag("Data", "COLUMN", "--attribute")] = Field(
        [],
        description="A column that may be a shortcut; repeatable. age:40,65 cuts a number into bands, and "
        r"'path:site\d+' extracts a part of each cell.",
    )
    unit: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None,
        description="The column that names each image's patient or other source, whose images stay in one split. "
        r"The default is a column named like patient_id. 'path:patient\d+' extracts it with a regular expression, and "
        "'none' treats the rows as independent.",
    )
    split: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None,
        description="The column holding train, validation or test (split). "
        "'center:test=2,validation=1' splits by a column's values.",
    )
    where: Annotated[Texts, Flag("Data", "COLUMN=A,B")] = Field(
        [], description="Keep only the rows with these values; repeatable."
    )
    map: Annotated[Texts, Flag("Data", "COLUMN:OLD=NEW")] = Field(
        [], description="Recode a column, as in 'Edema:blank=0,-1=drop'; repeatable."
    )
    positive: Annotated[str | None, Flag("Data", "CLASS")] = Field(
        None,
        description="The positive class. All other classes become one negative class. Cells may be lists such as A|B.",
    )
    min_group: Annotated[int | None, Flag("Data", "ROWS")] = Field(
        None,
        ge=1,
        description=f"Smaller groups are reported, but decide no verdict ({USER_MIN_GROUP}; 1 for a benchmark).",
    )

    @model_validator(mode="after")
    def _takes_several_labels(self) -> Self:
        if len(self.label) > 1 and not self.is_multi_label:
            raise ValueError("This command takes one --label. Run it for one finding at a time.")
        return self

    @property
    def label_column(self) -> str:
        return self.label[0] if self.label else "label"

    @property
    def is_multi_label(self) -> bool:
        return False

    @property
    def asked_findings(self) -> list[str]:
        return []


class MultiLabelSettings(TableSettings):
    """The flags of the commands that also take several findings per row."""

    label: Annotated[OneOrSeveral[str], Flag("Data", "COLUMN")] = Field(
        [], description="The column of class labels (label). Repeat the flag for multi-label data, once per finding."
    )
    multi_label: Annotated[bool, Flag("Data")] = Field(
        False, description="Read the label as a list of findings, such as Edema|Effusion."
    )
    findings: Annotated[Texts, Flag("Data", "NAME", "--finding")] = Field(
        [], description="With --multi-label, a finding to use; repeatable (all that have enough rows)."
    )

    @model_validator(mode="after")
    def _findings_come_from_lists(self) -> Self:
        from_lists = self.multi_label and len(self.label) <= 1
        if self.findings and not from_lists:
            raise ValueError("--finding chooses among the findings of --multi-label, which reads one column of lists.")
        if self.positive and from_lists:
            raise ValueError("With --multi-label, choose findings with --finding, and leave --positive out.")
        return self

    @property
    def is_multi_label(self) -> bool:
        return self.multi_label or len(self.label) > 1

    @property
    def asked_findings(self) -> list[str]:
        return self.findings


class DataSettings(TableSettings):
    """A table, a folder or a benchmark, and how its images are found and split."""

    data: str
    features: Annotated[Path | None, Flag("Data", "FILE.npy")] = Field(
        None, description="Feature vectors to use in place of images, with one row per table row, before any filter."
    )
    image: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None, description="The column of image paths (path), or a template such as '*/{image_id}.jpg'."
    )
    root: Annotated[Path | None, Flag("Data", "FOLDER")] = Field(
        None, description="The base folder of relative paths (the table's folder), or of the benchmarks (UNSKEW_DATA)."
    )
    skip_unreadable: SkipUnreadable = False
    aligned: Annotated[float | None, Flag("Data", "SHARE")] = Field(
        None,
        ge=0,
        le=1,
        description="The fraction of a synthetic benchmark's training rows that follow the shortcut.",
    )
    limit: Annotated[int | None, Flag("Data", "ROWS")] = Field(
        None, ge=2, description="Train on a random sample of this many rows."
    )
    data_seed: Annotated[int, Flag("Data", "N")] = Field(
        0, ge=0, description="Random seed for the splits, --limit and synthetic benchmarks."
    )
    _in_memory: dict[str, Any] = PrivateAttr({})

    @model_validator(mode="wrap")
    @classmethod
    def _set_aside_in_memory_values(cls, values: Any, validate: Callable[[Any], Self]) -> Self:
        """Keep a `Data`, a DataFrame or an array out of the fields, so that the settings can be saved as JSON."""
        if not isinstance(values, dict):
            return validate(values)
        in_memory = {
            name: values[name]
            for name in ("data", "features")
            if not isinstance(values.get(name), str | os.PathLike | None)
        }
        fields = {name: value for name, value in values.items() if name not in in_memory}
        if "data" in in_memory:
            from unskew.data.dataset import Data  # it imports pandas, which --help does without

            is_frame = hasattr(values["data"], "iloc") and hasattr(values["data"], "columns")
            is_data = isinstance(values["data"], Data)
            if not (is_frame or is_data or isinstance(values["data"], Mapping)):
                raise ValueError(
                    f"The data must be a path, a DataFrame or a dict of columns, not {type(values['data']).__name__}. "
                    "Give an array or a Dataset with its labels, as unskew.Data(X, y)."
                )
            fields["data"] = values["data"].name if is_data else FRAME_NAME
        settings = validate(fields)
        settings._in_memory = in_memory
        return settings

    @property
    def in_memory_data(self) -> Any:
        """The DataFrame or the `Data` that was given as `data`, or None."""
        return self._in_memory.get("data")

    def run_name(self, command: str) -> str | None:
        """Return the name of a new run folder. A run on a `Data` has none, and stays in memory."""
        is_data = self.in_memory_data is not None and self.data != FRAME_NAME
        return None if is_data else f"{Path(self.data).absolute().stem}-{command}"

    @property
    def feature_source(self) -> Any:
        """The path or the array that was given as `features`, or None."""
        return self._in_memory.get("features", self.features)


class PredictionSettings(TableSettings):
    """The columns of a table that hold one model's predictions."""

    prediction: str | None = None
    score: str | None = None
    threshold: float | None = None
    image: str | None = None
    root: Path | None = None


class ModelColumns(MultiLabelSettings):
    """The columns of a table that hold the predictions of one model, or of two models to compare."""

    prediction: Annotated[OneOrSeveral[str], Flag("Predictions", "COLUMN")] = Field(
        [], description="The column of predicted classes (prediction). Give it twice to compare two models."
    )
    score: Annotated[OneOrSeveral[str], Flag("Predictions", "COLUMN")] = Field(
        [],
        description="The column of scores for the positive class, or for the class that it is named after. "
        "Give it twice to compare two models. "
        "With --prediction, it is used only for the AUROC. For multi-label data, give it once per finding.",
    )
    threshold: Annotated[OneOrSeveral[float], Flag("Predictions", "SCORE")] = Field(
        [],
        description=f"A score of this or more predicts the positive class ({DEFAULT_THRESHOLD}). "
        "With two models, give one for both or one for each.",
    )

    image: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None, description="The column of image paths (path), or a template, for an attribute such as image.brightness."
    )
    root: Annotated[Path | None, Flag("Data", "FOLDER")] = Field(
        None, description="The base folder of relative image paths (the table's folder)."
    )

    @model_validator(mode="after")
    def _one_or_two_models(self) -> Self:
        count = max(len(self.score), len(self.prediction), 1)
        if self.is_multi_label:
            return self
        if count > 2:
            raise ValueError(f"audit compares two models, and {count} were given. Audit them two at a time.")
        if self.score and self.prediction and len(self.score) != len(self.prediction):
            raise ValueError("Give --score and --prediction once for each model, in the same order, or leave one out.")
        if len(self.threshold) > count:
            raise ValueError(
                "There are more --threshold values than models. Give one for all, or one for each --score."
            )
        if len({name.strip().casefold() for name in self.model_names}) < count:
            raise ValueError(
                f'Both models are the column "{self.model_names[0]}". Name two different columns, or give --threshold '
                "twice to compare two thresholds."
            )
        return self

    @property
    def models(self) -> list[PredictionSettings]:
        """Return the settings of each model on its own."""
        shared = {name: getattr(self, name) for name in (*TableSettings.model_fields, "image", "root")}
        shared |= {"label": []} if self.is_multi_label else {}
        given = {name: values for name in ("prediction", "score", "threshold") if (values := getattr(self, name))}
        return [
            PredictionSettings(**shared, **{name: values[index % len(values)] for name, values in given.items()})
            for index in range(max(len(self.score), len(self.prediction), 1))
        ]

    @property
    def model_names(self) -> list[str]:
        """Return each model's column, with its threshold if the two thresholds differ."""
        columns = self.score if len(set(self.score)) > len(set(self.prediction)) else self.prediction
        if len(set(self.threshold)) > 1:
            return [f"{name} ≥ {threshold:g}" for name, threshold in zip(columns, self.threshold, strict=False)]
        return columns or ["prediction"]
