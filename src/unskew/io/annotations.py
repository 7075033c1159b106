"""Merging the rows of tables that have one row per annotation, and so several rows for an image."""

from dataclasses import replace

import numpy as np
import pandas as pd

from unskew import feedback, files
from unskew.data.dataset import FOLD, Data
from unskew.data.multi_label import MASKED, NEGATIVE, rarest_finding
from unskew.errors import UnskewError, quoted


def one_row_per_image(dataset: Data, images: pd.Series | None = None) -> Data:
    """Merge the rows of each image. It is positive for a finding, or for --positive, if any of its rows is.

    `images` has an id per row, and the default is to tell images by their paths. Rows that the table puts in different
    splits, folds or units stay apart, for the checks of leaks to see.
    """
    images = _image_ids(dataset) if images is None else images
    if images.is_unique:
        return dataset
    if dataset.is_multi_label:
        findings = _merged_findings(dataset, images)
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


def _merged_findings(dataset: Data, images: pd.Series) -> pd.DataFrame:
    findings = dataset.findings
    merged = findings.groupby(images).transform("max")  # positive outranks negative, which outranks masked
    if len(dataset.finding_sources) == 1:  # a row that lists another finding does not settle an uncertain one
        uncertain = (findings == MASKED) & (findings != MASKED).any(axis=1).to_numpy()[:, None]
        merged = merged.mask(uncertain.groupby(images).transform("any") & (merged == NEGATIVE), MASKED)
    return merged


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
