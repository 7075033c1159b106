"""The settings that select and split a command's data."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, model_validator

from unskew.options import Flag, Options, Texts

USER_MIN_GROUP = 10
DEFAULT_THRESHOLD = 0.5
FRAME_NAME = "DataFrame"  # `data`, when the table is in memory

SkipUnreadable = Annotated[
    bool, Flag("Data"), Field(description="Leave out missing or unreadable images, and list them in the result.")
]


class TableSettings(Options):
    """The columns and rows of a table to use."""

    label: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None, description="The column of class labels (label)."
    )
    attributes: Annotated[Texts, Flag("Data", "COLUMN", "--attribute")] = Field(
        [], description="A column that may be a shortcut; repeatable. age:40,65 cuts a number into bands."
    )
    unit: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None,
        description=r"The column of patients or other sources, whose images stay in one split. "
        r"'path:patient\d+' extracts them with a regular expression.",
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
        description=f"Smaller groups are reported but do not affect selection ({USER_MIN_GROUP}; 1 for a benchmark).",
    )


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
        """Keep a DataFrame or an array out of the fields, so that the settings can be saved as JSON."""
        if not isinstance(values, dict):
            return validate(values)
        in_memory = {
            name: values[name]
            for name in ("data", "features")
            if not isinstance(values.get(name), str | os.PathLike | None)
        }
        fields = {name: value for name, value in values.items() if name not in in_memory}
        if "data" in in_memory:
            if not (hasattr(values["data"], "iloc") and hasattr(values["data"], "columns")):
                raise ValueError(
                    f"The data must be a path or a pandas DataFrame, not {type(values['data']).__name__}. "
                    "Give an array as `features`, with a table of its labels."
                )
            fields["data"] = FRAME_NAME
        settings = validate(fields)
        settings._in_memory = in_memory
        return settings

    @property
    def frame(self) -> Any:
        """The DataFrame that was given as `data`, or None."""
        return self._in_memory.get("data")

    @property
    def feature_source(self) -> Any:
        """The path or the array that was given as `features`, or None."""
        return self._in_memory.get("features", self.features)


class PredictionSettings(TableSettings):
    """The columns of a table that hold a model's predictions."""

    prediction: Annotated[str | None, Flag("Predictions", "COLUMN")] = Field(
        None, description="The column of predicted classes (prediction)."
    )
    score: Annotated[str | None, Flag("Predictions", "COLUMN")] = Field(
        None,
        description="The column of scores for the positive class. With --prediction, it is used only for the AUROC.",
    )
    threshold: Annotated[float | None, Flag("Predictions", "SCORE")] = Field(
        None, description=f"A score of this or more predicts the positive class ({DEFAULT_THRESHOLD})."
    )
