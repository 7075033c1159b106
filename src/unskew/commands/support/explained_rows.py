"""Choosing the images that `explain` draws heatmaps of."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from unskew.commands.options import DataArgument
from unskew.commands.settings import ExplainSettings
from unskew.commands.support.run_data import open_run_data
from unskew.data.attributes import safe_name, with_one_spelling
from unskew.data.listing import find_images, is_table
from unskew.data.sources import ImageSource
from unskew.data.tables import Table, read_table
from unskew.data.units import read_units
from unskew.data.value_range import with_range
from unskew.errors import UnskewError, quoted
from unskew.feedback import note, warn
from unskew.metrics.groups import MISSING, Indices
from unskew.metrics.maps import Maps
from unskew.results import ExplainedKind
from unskew.runs.reading import Run
from unskew.runs.record import SupervisedRecord


@dataclass(frozen=True)
class ExplainedRows:
    """The images that can be explained, or a sample of them."""

    kind: ExplainedKind
    images: ImageSource
    rows: pd.DataFrame  # path and unit, and label if the images have labels
    attributes: pd.DataFrame
    population: Counter[tuple[str, ...]] = field(default_factory=Counter)  # group sizes, in training or as given

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Indices) -> Self:
        frames = {name: getattr(self, name).iloc[rows].reset_index(drop=True) for name in ("rows", "attributes")}
        return replace(self, images=self.images.take(rows), **frames)

    @property
    def keys(self) -> list[tuple[str, ...]]:
        """Each row's group, as a tuple of its label and its attributes."""
        columns = [self.rows.get("label", [""] * len(self)), *(values for _, values in self.attributes.items())]
        return list(zip(*columns, strict=True))

    @property
    def weights(self) -> Maps:
        """Each row's weight in its class's mean, which undoes the equal sampling of groups."""
        sampled = Counter(self.keys)  # 1 is added so that a group which training lacks still counts a little
        return np.array([(self.population[key] + 1) / sampled[key] for key in self.keys], dtype=np.float32)

    def sample(self, limit: int, seed: int) -> Self:
        """Draw from the classes in turn, and within a class from its groups in turn, until `limit` is reached."""
        keys = pd.DataFrame(self.keys).sample(frac=1, random_state=seed)
        for columns in (list(keys.columns), [0]):
            keys = keys.iloc[np.argsort(keys.groupby(columns).cumcount().to_numpy(), kind="stable")]
        if limit < len(self):
            note(f"Explaining a sample of {limit:,} of the {len(self):,} images. --limit changes that.")
        return self.take(keys.index.to_numpy()[:limit])


def own_rows(run: Run, settings: ExplainSettings) -> ExplainedRows:
    """Return a run's validation rows, or the rows of its folds. Test rows are left out, as heatmaps guide decisions."""
    if settings.image is not None:
        raise UnskewError("--image names a column of IMAGES, which is not given. Leave it out.")
    dataset, names = open_run_data(run, root=settings.root), run.record.data.attributes
    has_folds = dataset.folds is not None
    attributes = dataset.others[[safe_name(name) for name in names]].set_axis(names, axis="columns")
    rows = ExplainedRows(
        "folds" if has_folds else "validation",
        dataset.images,
        dataset.rows[["path", "unit", "label"]],
        attributes.replace("", MISSING),
    )
    rows = replace(rows, population=Counter(rows.take(dataset.where("train")).keys))
    return rows.take(dataset.where("train" if has_folds else "validation"))


def given_rows(images: DataArgument, record: SupervisedRecord, settings: ExplainSettings) -> ExplainedRows:
    """Return the user's images. Labels come from a table or from a folder per class, and attributes from a table."""
    paths, source = find_images(
        images, image=settings.image, root=settings.root, allow_missing=settings.skip_unreadable
    )
    rows, classes = pd.DataFrame({"path": paths, "unit": ""}), record.data.classes
    labels, attributes = rows["path"].map(lambda path: Path(path).parent.name), pd.DataFrame(index=rows.index)
    if is_table(images):
        table = read_table(images)
        labels = _column(table, record.settings.get("label"), "label", default=labels)
        unit = table.find(record.settings.get("unit") or "unit") or table.find("unit")
        if unit or record.data.has_units:
            names, classes_of_rows = (values.set_axis(table.cells.index) for values in (rows["path"], labels))
            rows["unit"] = read_units(table, unit, names, classes_of_rows).to_numpy()
        groups = [group for split in record.data.splits.values() for group in split.groups]
        for name in record.data.attributes:  # a column of raw numbers does not match the run's ranges, and is left out
            values = _column(table, safe_name(name), default=pd.Series("", index=rows.index))
            if values.isin({group.attributes.get(name) for group in groups}).any():
                attributes[name] = with_one_spelling(values.replace("", MISSING), name)
    if not (unknown := (~labels.isin(classes)).sum()):
        rows["label"] = labels
    elif unknown < len(rows):
        warn(
            f"{unknown:,} of {len(rows):,} images have a label other than {quoted(classes)}, so all labels are "
            "ignored. Correct them, or leave those images out."
        )
    else:
        note(f"No image is labelled as one of {quoted(classes)}, so each map explains the model's prediction.")
    given = ExplainedRows("given", with_range(source, record.model.value_range), rows, attributes)
    return replace(given, population=Counter(given.keys))


def _column(table: Table, *names: str | None, default: pd.Series) -> pd.Series:
    """Return the first of these columns that the table has."""
    found = next(filter(None, map(table.find, filter(None, names))), None)
    return table.cells[found].reset_index(drop=True) if found else default
