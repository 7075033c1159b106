"""What `audit` settles for all columns of predictions at once: one row per image, and a threshold for each scale."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from unskew import feedback
from unskew.data.attributes import read_attributes
from unskew.data.cells import TEXT, to_numbers
from unskew.data.predictions import PROBABILITY, image_column, is_from_a_run
from unskew.data.settings import DEFAULT_THRESHOLD, ModelColumns
from unskew.data.splits import read_splits
from unskew.data.tables import Table
from unskew.errors import UnskewError, listing

_MIDPOINTS = (0, 50)  # of logits and of percentages


def repeated_images(table: Table, settings: ModelColumns) -> pd.Series | None:
    """Number the images of a table that has a row per annotation, or return None if each row is an image of its own.

    Rows are of one image if they have the same image, split and attributes. They must then have the same predictions.
    """
    column = image_column(table, settings.image)
    if column is None or is_from_a_run(table):
        return None
    names = table.cells[column]
    if (names == "").any() or names.is_unique:
        return None
    with feedback.silenced():
        attributes = read_attributes(table, settings.attributes, None)[0]
    keys = [names, read_splits(table, settings.split), *(values for _, values in attributes.items())]
    images = names.groupby(keys).ngroup()
    outputs = [table.find(name) for name in [*settings.score, *settings.prediction] or ["prediction"]]
    outputs += [name for name in table.cells.columns if name.lower().startswith(PROBABILITY)]
    differs = (table.cells[list(set(filter(None, outputs)))].groupby(images).transform("nunique") > 1).any(axis=1)
    if differs.any() and settings.multi_label:
        raise UnskewError(
            f'{table.locate(differs)}: the image "{names[differs].iloc[0]}" has several rows with different '
            "predictions. Give each finding's scores a column, or name the column of image ids with --image."
        )
    if differs.any() or images.is_unique:
        return None
    feedback.note(
        f"{table.name} has several rows per {column}. Its {len(table):,} rows count as {images.nunique():,} images."
    )
    return images


def one_row_per_image(table: Table, settings: ModelColumns) -> Table:
    """Merge the rows of each image. Its label then lists all their classes, as in `Edema|Effusion`."""
    images = repeated_images(table, settings)
    if images is None:
        return table
    column = table.column(settings.label_column, "--label")
    annotations = pd.DataFrame({"image": images, "label": table.values(column)}).drop_duplicates()
    annotations = annotations[annotations["label"] != ""].sort_values("label")
    joined = ("|" + annotations["label"]).astype(object).groupby(annotations["image"]).sum()
    merged = images.map(joined).fillna("").astype(TEXT).str.removeprefix("|")
    if (several := merged.str.contains("|", regex=False)).any() and not (settings.positive or settings.score):
        raise UnskewError(
            f"{table.locate(several)}: one image has several rows with different labels. "
            "Set one class against the rest with --positive, or audit each with --multi-label."
        )
    return table.with_column(column, merged).keep(~images.duplicated())


def thresholds_by_column(table: Table, columns: Sequence[str], given: Sequence[float]) -> list[float]:
    """Return the thresholds to use. One --threshold for logits or percentages does not apply to probabilities."""
    if len(given) != 1 or len(columns) < 2:
        return list(given)
    [threshold] = given
    scores = [to_numbers(table.cells[table.column(name, "--score")]) for name in columns]
    has_negatives = np.array([(values < 0).any() for values in scores])
    is_probability = ~has_negatives & np.array([not (values > 1).any() for values in scores])
    mixes_probabilities = is_probability.any() and not is_probability.all()
    mixes_percentages = threshold == 0 and has_negatives.any() and not (has_negatives | is_probability).all()
    if mixes_percentages or (mixes_probabilities and threshold not in _MIDPOINTS):
        raise UnskewError(
            f"The scores {listing(columns)} are on different scales, so --threshold {threshold:g} cannot serve them "
            "all. Give one --threshold for each --score, in the same order."
        )
    if not mixes_probabilities:
        return [threshold]
    feedback.note(
        f"The probabilities in {listing(np.array(columns)[is_probability])} keep the threshold {DEFAULT_THRESHOLD}, "
        f"and --threshold {threshold:g} applies to the other scores."
    )
    return np.where(is_probability, DEFAULT_THRESHOLD, threshold).tolist()
