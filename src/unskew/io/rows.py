"""Reading the labels, attributes, units and splits of a table into a `Data`, for training and for `audit` alike."""

import numpy as np
import pandas as pd

from unskew.data.cells import normalize
from unskew.data.dataset import Data
from unskew.data.settings import TableSettings
from unskew.errors import UnskewError
from unskew.images.sources import ImageFiles
from unskew.io.attributes import read_attributes, read_saved_numbers
from unskew.io.findings import LABEL
from unskew.io.labels import Labels
from unskew.io.listing import IMAGE_ROOT, TablePaths, image_files
from unskew.io.shaping import with_applied_flags
from unskew.io.splits import read_splits
from unskew.io.tables import Table
from unskew.io.units import read_units

PROBABILITY = "probability:"  # in a run's predictions.csv, the prefix of each class's column


def read_rows(
    table: Table, settings: TableSettings, labels: Labels, paths: TablePaths, *, for_audit: bool = False
) -> Data:
    """Return a row for each row of a filtered table. Its split is "" where the table gives none.

    An audit makes no splits and reads no images, and its `paths` only name the rows.
    """
    with_paths = table if table.find("path") else table.with_column("path", paths.paths)
    attributes, attribute_columns = read_attributes(with_paths, settings.attributes)
    if both := set(attribute_columns) & set(labels.columns):
        raise UnskewError(f"--attribute {min(both)} is a label. Name another column, such as a hospital or a scanner.")
    splits = read_splits(table, settings.split)
    unit = settings.unit or (table.find("unit") if is_from_a_run(table) else None)
    used = [*labels.columns, *attribute_columns]
    units = read_units(with_paths, unit, paths.paths, labels.values, used, None if for_audit else splits)
    rows = pd.DataFrame({"path": paths.paths, "split": splits, "unit": units, "label": labels.values})

    # `others` leaves out the columns that a run's tables will have under the same name.
    split_column = (settings.split or "split").partition(":")[0]
    sources = {"label": labels.column, "path": paths.column, "unit": unit, "split": split_column}
    repeated = {name for name, source in sources.items() if source and normalize(source) == name} | {IMAGE_ROOT}
    repeated |= {normalize(name) for name in labels.columns if name.startswith(LABEL)}
    cells = with_applied_flags(table, settings).cells
    others = [name for name in cells.columns if normalize(name) not in repeated and name not in attribute_columns]
    return Data(
        name=table.name,
        rows=rows.reset_index(drop=True),
        attributes=attributes.reset_index(drop=True),
        others=cells[others].reset_index(drop=True),
        images=ImageFiles(np.full(len(table), "", dtype=object)) if for_audit else image_files(paths.paths, paths.root),
        root=paths.root,
        positive=labels.positive,
        label_column=labels.column,
        findings=labels.findings.reset_index(drop=True),
        finding_sources=() if labels.column else tuple(labels.columns),
        numbers=read_saved_numbers(table, settings.attributes),
    )


def is_from_a_run(table: Table) -> bool:
    """Return whether a table is a run's own, whose rows and units are already settled."""
    has_probabilities = any(header.lower().startswith(PROBABILITY) for header in table.cells.columns)
    return bool((has_probabilities or table.find(IMAGE_ROOT)) and table.find("unit"))
