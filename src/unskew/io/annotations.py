"""Tables with one row per annotation, in which an image has several rows: merging them for training and for `audit`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unskew import feedback, files
from unskew.data.cells import TEXT
from unskew.data.dataset import FOLD, Data
from unskew.data.multi_label import rarest_finding
from unskew.data.settings import ModelColumns
from unskew.errors import UnskewError, quoted
from unskew.io.attributes import read_attributes
from unskew.io.findings import merged_findings
from unskew.io.predictions import PROBABILITY, image_column, is_from_a_run
from unskew.io.splits import read_splits
from unskew.io.tables import Table


def one_row_per_image(dataset: Data) -> Data:
    """Merge the rows of each image. It is positive for a finding, or for --positive, if any of its rows is.

    Rows that the table puts in different splits, folds or units stay apart, for the checks of leaks to see.
    """
    images = _image_ids(dataset)
    if images.is_unique:
        return dataset
    if dataset.is_multi_label:
        findings = merged_findings(dataset.findings, images, from_lists=len(dataset.finding_sources) == 1)
        merged = replace(dataset, findings=findings, rows=dataset.rows.assign(label=rarest_finding(findings)))
    else:
        merged = replace(dataset, rows=dataset.rows.assign(label=_merged_labels(dataset, images)))
    for name, values in dataset.attributes.items():
        if conflict := _conflict(dataset, values, images):
            raise UnskewError(
                f"{conflict} as its {name}. An attribute needs one value per image: "
                "keep one of them with --where, or name another --attribute."
            )
    keys = pd.concat([images, dataset.rows[["split", "unit"]], dataset.others.filter([FOLD])], axis=1)
    kept = np.flatnonzero(~keys.duplicated())
    if len(kept) < len(dataset):
        has_positive = dataset.is_multi_label or dataset.positive is not None
        feedback.note(
            f"Some images have several rows in {dataset.name}, so its {len(dataset):,} rows are merged into "
            f"{len(kept):,}." + " An image is positive if any of its rows is." * has_positive
        )
    return merged.take(kept)


def _image_ids(dataset: Data) -> pd.Series:
    """Return an id per row. Rows with one path and different features, such as an image's patches, are not the same."""
    paths = dataset.rows["path"].str.removeprefix("./")
    repeated = np.flatnonzero(paths.duplicated(keep=False))
    if (features := dataset.feature_rows) is not None and len(repeated):
        digests = [files.digest(features.matrix[row].tobytes()) for row in features.index[repeated]]
        paths.iloc[repeated] = paths.iloc[repeated] + np.array(digests)
    return pd.Series(pd.factorize(paths)[0], name="image")


def _merged_labels(dataset: Data, images: pd.Series) -> pd.Series:
    labels = dataset.rows["label"]
    if dataset.positive is not None:
        return labels.mask((labels == dataset.positive).groupby(images).transform("any"), dataset.positive)
    if conflict := _conflict(dataset, labels, images):
        raise UnskewError(
            f"{conflict} as its label. If each row is one finding of the image, add --multi-label, or --positive "
            "CLASS for one finding. If the labels conflict, keep one row per image."
        )
    return labels


def _conflict(dataset: Data, values: pd.Series, images: pd.Series) -> str | None:
    """Describe the first image whose rows differ in `values`, if there is one."""
    differs = values != values.groupby(images).transform("first")
    if not differs.any():
        return None
    row, others = int(differs.argmax()), images[differs].nunique() - 1
    image = dataset.rows["path"][row] + (f" (like {others:,} more images)" if others else "")
    return f"In {dataset.name}, {image} has several rows, with {quoted(values[images == images[row]].unique())}"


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


def one_prediction_per_image(table: Table, settings: ModelColumns) -> Table:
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
