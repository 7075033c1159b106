"""Turning a table or a folder into a dataset that is split, checked and ready for training."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from unskew import feedback
from unskew.data.attributes import (
    check_groups,
    read_attributes,
    read_saved_numbers,
    with_automatic_groups,
    with_provisional_bands,
)
from unskew.data.cells import TEXT, blanks
from unskew.data.checks import check_splits
from unskew.data.dataset import Data
from unskew.data.features import FEATURE_INDEX, FEATURE_ROW, FEATURE_ROW_COUNT, FeatureRows, features_of
from unskew.data.folders import folder_table
from unskew.data.folds import with_folds
from unskew.data.labels import apply_positive, read_labels, require_labels, split_at_positive
from unskew.data.listing import IMAGE_ROOT, Generated, TablePaths, image_files, table_images, table_paths
from unskew.data.multi_label import LABEL, is_multi_label, rarest_finding, read_findings, refuse_labels
from unskew.data.properties import is_measured
from unskew.data.settings import DataSettings, MultiLabelSettings
from unskew.data.shaping import filter_and_recode, with_applied_flags
from unskew.data.splits import read_splits
from unskew.data.splitting import complete_splits, limit_training
from unskew.data.tables import Table, normalize, read_table
from unskew.data.units import NO_UNIT, read_units
from unskew.errors import UnskewError


def open_table(settings: DataSettings, *, labelled: bool = True, generated: Generated = lambda _: None) -> Data:
    """Read and filter a table. A row's split may be "" until `finish` is called."""
    _reject_flags(settings, ["aligned"], "a synthetic benchmark", "a table")
    source = Path(settings.data).expanduser()  # a DataFrame's name has the working directory as its parent
    find_images = partial(table_images, settings=settings, default_root=source.parent, generated=generated)
    table = filter_and_recode(read_table(source if settings.frame is None else settings.frame), settings, find_images)
    if settings.feature_source is None:
        found = table_paths(table, settings.image, settings.root, source.parent, allow_missing=settings.skip_unreadable)
        return _build_dataset(table, found, settings, labelled=labelled)
    if not labelled:
        raise UnskewError("--features cannot be used for pretraining, which trains an encoder on images. Leave it out.")
    features = features_of(table, settings.feature_source)
    column = table.find("path")
    numbers = pd.Series(features.index, index=table.cells.index).astype(TEXT)
    paths = numbers if column is None else table.cells[column].mask(table.cells[column] == "", numbers)
    found = table_paths(table.with_column(column or "path", paths), settings.image, settings.root, source.parent)
    return _build_dataset(table, found, settings, labelled=labelled, features=features)


def open_folder(settings: DataSettings, *, labelled: bool = True) -> Data:
    """List the images in `train/<class>/…` or `<class>/…`, or in any folder if no labels are needed."""
    _reject_flags(settings, ["aligned"], "a synthetic benchmark", "a folder")
    needs_table = ["attributes"] * any(
        not (is_measured(spec) or spec.startswith("path:")) for spec in settings.attributes
    )
    _reject_flags(
        settings, [*needs_table, "label", "split", "image", "root"], "a table with one row per image", "a folder"
    )
    if settings.is_multi_label:
        raise UnskewError(f"--multi-label needs a table with one row per image, and {settings.data} is a folder.")
    if settings.feature_source is not None:
        raise UnskewError(f"--features needs a table with one row per feature vector, and {settings.data} is a folder.")
    folder = Path(settings.data).expanduser()
    find_images = partial(table_images, settings=settings, default_root=folder)
    table = filter_and_recode(folder_table(folder, labelled=labelled), settings, find_images)
    return _build_dataset(table, TablePaths(table.cells["path"], folder.resolve(), "path"), settings, labelled=labelled)


def finish(
    dataset: Data, settings: DataSettings, *, labelled: bool = True, pool_below: int = 1, folds: int | None = None
) -> Data:
    """Make the missing splits or the folds, apply --limit, and raise an error if the data cannot be trained on.

    Attribute values with fewer than `pool_below` rows may be pooled.
    """
    banded, given = with_provisional_bands(dataset), dataset.rows["split"]
    check_groups(banded.rows["label"], banded.attributes)
    made_splits = bool((given == "").all()) and not folds
    has_test, has_validation = (bool((given == split).any()) for split in ("test", "validation"))
    dataset = replace(dataset, made_splits=made_splits, has_own_test=has_test, has_own_validation=has_validation)
    pretrain_on_all = not labelled and settings.frame is None and Path(settings.data).expanduser().is_dir()
    if folds:
        folded = with_folds(banded, folds, settings.data_seed)
        dataset = replace(dataset, rows=folded.rows, others=folded.others)
    elif not (pretrain_on_all and (dataset.rows["split"] == "train").all()):
        dataset = replace(dataset, rows=dataset.rows.assign(split=complete_splits(banded, settings.data_seed)))
    dataset = with_automatic_groups(dataset, pool_below)
    if settings.limit is not None:
        if labelled and settings.limit < len(dataset.classes):
            raise UnskewError(
                f"--limit {settings.limit} is less than a row for each of {len(dataset.classes)} classes."
            )
        dataset = limit_training(dataset, settings.limit, settings.data_seed)
    check_splits(dataset, labelled=labelled)
    return dataset


def _reject_flags(settings: DataSettings, fields: list[str], needed: str, given: str) -> None:
    for field in fields:
        if getattr(settings, field) not in (None, []):
            raise UnskewError(f"{settings.flag(field)} needs {needed}, and {settings.data} is {given}.")


def _build_dataset(
    table: Table, found: TablePaths, settings: DataSettings, *, labelled: bool, features: FeatureRows | None = None
) -> Data:
    label, positive = None, None
    findings, finding_sources = pd.DataFrame(), list[str]()
    if labelled and is_multi_label(table, settings):
        if not isinstance(settings, MultiLabelSettings):
            raise UnskewError(f"{table.name} has several findings, and this command takes one. Name it with --label.")
        findings, finding_sources = read_findings(table, settings)
        labels = rarest_finding(findings)
    else:
        label, labels, positive = _read_label(table, settings, labelled=labelled)
    with_paths = table if table.find("path") else table.with_column("path", found.paths)
    attributes, attribute_sources = read_attributes(with_paths, settings.attributes, label)
    refuse_labels(attribute_sources, finding_sources)

    from_a_run = table.find(IMAGE_ROOT) is not None
    unit = settings.unit or (table.find("unit") if from_a_run else None)
    units = read_units(with_paths, unit, found.paths, labels, used=[label, *attribute_sources, *finding_sources])

    # `others` leaves out the columns that `rows` already has under the same name.
    sources = {"label": label, "path": found.column, "unit": unit, "split": (settings.split or "split").split(":")[0]}
    repeated = {name for name, source in sources.items() if source and normalize(source) == name} | {IMAGE_ROOT}
    repeated |= {normalize(name) for name in finding_sources if name.startswith(LABEL)}
    if features is not None and FEATURE_ROW_COUNT in table.cells:
        repeated |= {FEATURE_INDEX, FEATURE_ROW, FEATURE_ROW_COUNT}
    cells = with_applied_flags(table, settings).cells
    others = cells[
        [name for name in cells.columns if normalize(name) not in repeated and name not in attribute_sources]
    ]
    if settings.unit and normalize(settings.unit) != NO_UNIT and (units == "").all():
        feedback.warn(f"--unit {settings.unit} is blank in every row, so each row counts as a unit of its own.")

    splits = read_splits(table, settings.split)
    rows = pd.DataFrame({"path": found.paths, "split": splits, "unit": units, "label": labels})
    rows, attributes, others = (frame.reset_index(drop=True) for frame in (rows, attributes, others))
    images = image_files(found.paths, found.root)
    dataset = Data(settings.data, rows, attributes, others, images, found.root, positive, label)
    dataset = replace(dataset, findings=findings.reset_index(drop=True), finding_sources=tuple(finding_sources))
    return replace(dataset, feature_rows=features, numbers=read_saved_numbers(table, settings.attributes))


def _read_label(table: Table, settings: DataSettings, *, labelled: bool) -> tuple[str | None, pd.Series, str | None]:
    """Return the label's header, the labels and the positive class. Pretraining may have none of them."""
    needed = labelled or bool(settings.label) or settings.positive is not None
    label = table.column(settings.label_column, "--label") if needed else table.find("label")
    if label is None:
        return None, blanks(table.cells.index), None
    if labelled:
        require_labels(table, label)
    labels = split_at_positive(read_labels(table, label), label, settings.positive)
    return label, *apply_positive(labels, settings.positive, table.name)
