"""The counts and example images that the report of a scan shows."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from unskew.commands.support.artifacts import MAX_EXAMPLE_SIZE
from unskew.commands.support.scanned_columns import ScannedColumns
from unskew.data.automatic_groups import OTHER
from unskew.data.dataset import Data
from unskew.data.properties import Measurements
from unskew.explanations.candidates import EncodedColumn
from unskew.metrics.groups import Indices
from unskew.metrics.independence import expected_counts
from unskew.results import ShortcutCandidate
from unskew.runs import layout
from unskew.runs.record import Example, ValueEvidence

SHOWN_CANDIDATES, PICTURES_PER_VALUE, SHOWN_COPIES = 3, 6, 4


def save_evidence(
    folder: Path,
    dataset: Data,
    rows: Indices,
    columns: ScannedColumns,
    candidates: list[ShortcutCandidate],
    copies: list[tuple[int, int]],
    measurements: Measurements | None,
) -> tuple[dict[str, list[ValueEvidence]], list[Example]]:
    """Describe the first flagged candidates and the first pairs of copies. Without `measurements`, save no image."""

    def save(row: int) -> Example:
        size = min(MAX_EXAMPLE_SIZE, max(dataset.images.shape(row)))
        (folder / layout.EXAMPLES).mkdir(exist_ok=True)
        Image.fromarray(dataset.images.read(row, size)).save(folder / layout.EXAMPLES / f"{row}.png")
        path, label, split = dataset.rows[["path", "label", "split"]].iloc[row]
        return Example(file=f"{row}.png", path=path, label=label, attributes={"split": split}, value=0)

    scanned = dataset.rows.iloc[rows].reset_index(drop=True)
    readable = np.zeros(len(dataset), dtype=bool)
    if measurements:
        readable = measurements.properties["image.brightness"].notna().to_numpy()
    evidence = {}
    for name in [one.name for one in candidates if one.flagged][:SHOWN_CANDIDATES]:
        column = columns.encoded[name]
        counts = _counts(column, scanned["label"])
        examples = {
            value: [save(rows[row]) for row in _varied(scanned[(column.values == value) & readable[rows]])]
            for value in _most_different(counts)
        }
        evidence[name] = [
            ValueEvidence(value=value, counts=by_class, examples=examples.get(str(value), []))
            for value, by_class in counts.to_dict("index").items()
        ]
    shown = copies[:SHOWN_COPIES] if measurements else []
    return evidence, [save(row) for pair in shown for row in pair]


def _counts(column: EncodedColumn, labels: pd.Series) -> pd.DataFrame:
    """Count the rows by value and class. Bands come in rising order, and categories with the most common first."""
    counts = pd.crosstab(column.values, labels)
    if column.numbers is None:
        order = -counts.sum(axis=1).mask(counts.index == OTHER, 0)
    else:
        order = pd.Series(column.numbers).groupby(column.values).min()
    return counts.loc[order.sort_values(kind="stable").index]


def _most_different(counts: pd.DataFrame) -> list[str]:
    """Return the values with the largest excess and the largest lack of one class, by Pearson's residuals."""
    expected = expected_counts(counts.to_numpy())
    residuals = (counts - expected) / np.sqrt(expected)
    of_class = residuals[residuals.max().idxmax()]
    return [str(of_class.idxmax()), str(of_class.idxmin())]


def _varied(rows: pd.DataFrame) -> list[int]:
    """Choose a few rows at random, taking the classes in turn and different units first."""
    shuffled = rows.sample(frac=1, random_state=0)
    repeated = shuffled.duplicated(["label", "unit"]) & (shuffled["unit"] != "")
    shuffled = shuffled.loc[repeated.sort_values(kind="stable").index]
    chosen = shuffled.groupby("label").cumcount().sort_values(kind="stable").index[:PICTURES_PER_VALUE]
    return shuffled.loc[chosen].sort_values("label", kind="stable").index.tolist()
