"""Opening the DATA argument (a benchmark's name, a table or a folder) as a data set that is split and checked."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from unskew import feedback
from unskew.data.attributes import check_groups, with_automatic_groups, with_provisional_bands
from unskew.data.cells import TEXT, blanks
from unskew.data.checks import check_splits, leaked_units, skip_unreadable, warn_of_leaks, without_leaks
from unskew.data.dataset import Data
from unskew.data.folds import with_folds, with_saved_folds
from unskew.data.multi_label import with_usable_findings
from unskew.data.settings import USER_MIN_GROUP, DataSettings
from unskew.data.splitting import complete_splits, limit_training
from unskew.datasets.catalog import BENCHMARKS, Benchmark
from unskew.datasets.synthetic import GENERATED_PATH
from unskew.errors import UnskewError, did_you_mean, listing, quoted
from unskew.images.cache import common_range, with_range
from unskew.images.items import Items
from unskew.images.levels import ValueRange
from unskew.images.sources import ImageArray, ImageSource
from unskew.io.annotations import one_row_per_image
from unskew.io.attributes import read_attributes
from unskew.io.features import FEATURE_INDEX, FEATURE_ROW, FEATURE_ROW_COUNT, features_of
from unskew.io.findings import is_multi_label, read_findings
from unskew.io.folders import folder_table
from unskew.io.labels import Labels, read_labels, require_labels
from unskew.io.listing import TablePaths, table_images, table_paths
from unskew.io.memory import tidied
from unskew.io.properties import is_measured, with_properties
from unskew.io.rows import read_rows
from unskew.io.shaping import filter_and_recode
from unskew.io.tables import Table, read_table

SYNTHETIC = [name for name, benchmark in BENCHMARKS.items() if benchmark.aligned is not None]
_EVERY_BENCHMARK_TAKES = ("data", "root", "limit", "data_seed", "min_group", "positive", "skip_unreadable")


def open_data(
    settings: DataSettings, *, labelled: bool = True, folds: int | None = None, keep_leaks: bool = False
) -> Data:
    """Open a benchmark, a table or a folder, split and checked. `./celeba` is a path, and `celeba` the benchmark.

    Validation and test rows whose unit or input is also in an earlier split are left out, unless `keep_leaks` is set
    or the splits are a benchmark's.
    """
    dataset = open_rows(settings, labelled=labelled)
    if isinstance(settings.in_memory_data, Data) and dataset.rows["split"].isin(["train", ""]).any():
        trained = set(dataset.rows["label"][dataset.rows["split"].isin(["train", ""])].unique())
        dataset = replace(dataset, class_order=[name for name in dataset.class_order if name in trained])
    every_file = dataset.image_files  # the cache has the check of this list, and not of the rows that remain
    if settings.skip_unreadable:
        dataset = skip_unreadable(dataset)
    is_benchmark = settings.data in BENCHMARKS or isinstance(dataset.images, ImageArray)  # or a table of its images
    pool_below = 1 if is_benchmark else min_group_of(settings)
    if not is_benchmark:
        dataset = dataset.with_copies()
    if labelled and settings.data not in BENCHMARKS:
        if keep_leaks:
            leaked_units(dataset)
        else:
            dataset = without_leaks(dataset, has_folds=bool(folds))
    dataset = finish(dataset, settings, labelled=labelled, pool_below=pool_below, folds=folds)
    if settings.data in BENCHMARKS or (labelled and not keep_leaks):
        warn_of_leaks(dataset)
    if not is_benchmark and every_file and dataset.image_files:
        not_test = dataset.image_files.paths[dataset.rows["split"] != "test"]
        value_range = common_range(every_file, pd.Index(every_file.paths).isin(not_test))
        dataset = replace(dataset, images=with_range(dataset.images, value_range))
    elif isinstance(dataset.images, Items):
        dataset = dataset.with_common_range((dataset.rows["split"] != "test").to_numpy())
    if dataset.is_multi_label:
        return with_usable_findings(dataset, named=len(settings.label) > 1 or bool(settings.asked_findings))
    return dataset


def open_rows(settings: DataSettings, *, labelled: bool = True) -> Data:
    """Open any kind of DATA with the splits that it has, and without checking that it can be trained on."""
    if isinstance(settings.in_memory_data, Data):
        return _open_memory(settings.in_memory_data, settings, labelled=labelled)
    if settings.in_memory_data is None and settings.data in BENCHMARKS:
        return _open_benchmark(BENCHMARKS[settings.data], settings)
    dataset = (open_path if settings.in_memory_data is None else open_table)(settings, labelled=labelled)
    return one_row_per_image(dataset) if labelled else dataset


def _open_memory(data: Data, settings: DataSettings, *, labelled: bool) -> Data:
    for field in ("label", "unit", "split", "where", "map", "image", "root", "aligned", "multi_label", "findings"):
        if getattr(settings, field, None):
            raise UnskewError(f"{field} is for a table. A Data gets its rows from unskew.Data(...), so leave it out.")
    if settings.feature_source is not None:
        raise UnskewError("features is for a table. Give a Data its feature vectors as its inputs.")
    if labelled and not data.classes:
        raise UnskewError("This Data has no labels. Give them as its second argument.")
    data = tidied(data)
    if settings.positive is not None and not data.is_multi_label:
        labels = read_labels(Table(data.name, data.rows[["label"]], "row"), "label", settings.positive)
        order = data.class_order if labels.values.equals(data.rows["label"]) else sorted(labels.values.unique())
        data = replace(data, rows=data.rows.assign(label=labels.values), positive=labels.positive, class_order=order)
    return _with_measured_attributes(data, settings.attributes) if settings.attributes else data


def open_saved(settings: DataSettings, *, has_folds: bool, value_range: ValueRange | None) -> Data:
    """Open a run's splits.csv with the rows, splits and folds that it has, whatever unskew would make of them now."""
    dataset = open_path(settings)
    dataset = replace(dataset, images=with_range(dataset.images, value_range))
    return with_saved_folds(dataset) if has_folds else dataset


def min_group_of(settings: DataSettings) -> int:
    """Return the size below which a group decides nothing. On a benchmark, every group counts."""
    return settings.min_group or (1 if settings.data in BENCHMARKS else USER_MIN_GROUP)


def _open_benchmark(benchmark: Benchmark, settings: DataSettings) -> Data:
    takes, specs = {*_EVERY_BENCHMARK_TAKES, *benchmark.takes}, settings.attributes
    loaded_specs = [
        spec for spec in specs if not is_measured(spec) and ("attributes" in takes or spec != benchmark.attribute)
    ]
    settings = settings.model_copy(update={"attributes": loaded_specs})
    if benchmark.aligned is None:
        _refuse_aligned(settings)
    elif settings.aligned is None:
        settings = settings.model_copy(update={"aligned": benchmark.aligned})
    refused = [
        DataSettings.flag(name)
        for name, field in DataSettings.model_fields.items()
        if name not in {*takes, "aligned"} and getattr(settings, name) != field.default
    ]
    if settings.features is None and settings.feature_source is not None:
        refused.append("--features")
    refused += ["multi-label data"] * settings.is_multi_label
    if refused:
        path_hint = (
            f" For your own folder of that name, write ./{settings.data}." if Path(settings.data).exists() else ""
        )
        raise UnskewError(
            f"{listing(refused)} cannot be used with the benchmark {benchmark.name}, which brings its own rows, labels "
            f"and attribute. To filter or relabel it, give a run's splits.csv as DATA.{path_hint}"
        )
    dataset = _with_positive(benchmark.loader(settings), settings.positive)
    return _with_measured_attributes(dataset, specs) if any(map(is_measured, specs)) else dataset


def _with_measured_attributes(dataset: Data, specs: list[str]) -> Data:
    """Use the attributes that `specs` name. The benchmark's own becomes an ordinary column unless it is among them."""
    table = with_properties(Table(dataset.name, dataset.attributes, "row"), specs, lambda _: dataset.images)
    attributes, sources = read_attributes(table, specs)
    return replace(dataset, attributes=attributes, others=dataset.attributes.drop(columns=sources, errors="ignore"))


def _with_positive(dataset: Data, positive: str | None) -> Data:
    if positive is None:
        return dataset
    classes = dataset.classes
    if len(classes) > 2:
        raise UnskewError(
            f"--positive needs a benchmark of two classes, and {dataset.name} has {len(classes)}. "
            "For one class against the rest, give a run's splits.csv as DATA."
        )
    if positive not in classes:
        raise UnskewError(
            f'{dataset.name} has no class "{positive}" for --positive. It has: {quoted(classes)}.'
            f"{did_you_mean(positive, classes)}"
        )
    return replace(dataset, positive=positive)


def open_path(settings: DataSettings, *, labelled: bool = True) -> Data:
    """Open a table or a folder, without making the splits that it lacks."""
    path = Path(settings.data).expanduser()
    if not settings.data or not path.exists():
        if path.suffix or path.name != settings.data:
            raise UnskewError(f"There is no table or folder {settings.data} (looked for {path.absolute()}).")
        raise UnskewError(
            f'"{settings.data}" is not a table, a folder or a benchmark.{did_you_mean(settings.data, BENCHMARKS)} '
            f"The benchmarks are: {listing(BENCHMARKS)}."
        )
    opener = open_folder if path.is_dir() else open_table
    return opener(settings, labelled=labelled)


def _refuse_aligned(settings: DataSettings) -> None:
    if settings.aligned is not None:
        raise UnskewError(
            f"--aligned cannot be used with {settings.data}: it sets the correlation of a synthetic benchmark "
            f"({listing(SYNTHETIC)}). Leave it out."
        )


def generated_images(paths: pd.Series, table_name: str, root: Path | None) -> ImageSource | None:
    """Return generated images if every path names a synthetic benchmark's image, as in a run's tables."""
    generated = _generated_rows(paths, table_name, root)
    return None if generated is None else generated.images


def _generated_rows(paths: pd.Series, table_name: str, root: Path | None) -> Data | None:
    variants, rows = set(), []
    for path in paths:
        match = GENERATED_PATH.fullmatch(path)
        if not match or match["name"] not in SYNTHETIC:
            return None
        variants.add(match.group("name", "aligned", "seed"))
        rows.append(int(match["row"]))
    if not variants:
        return None
    if len(variants) > 1:
        mixed = listing(sorted(f"{name}/aligned-{aligned}/seed-{seed}" for name, aligned, seed in variants))
        raise UnskewError(f"{table_name} mixes the images of {mixed}. Keep the rows of one of them.")
    name, aligned, seed = variants.pop()
    settings = DataSettings.parse({"data": name, "root": root, "aligned": aligned, "data_seed": seed})
    whole = BENCHMARKS[name].loader(settings)
    if max(rows) >= len(whole):
        raise UnskewError(f"{table_name} names image {max(rows)} of {name}, which has only {len(whole):,}.")
    return whole.take(np.array(rows))


def open_table(settings: DataSettings, *, labelled: bool = True) -> Data:
    """Read and filter a table. A row's split may be "" until `finish` is called."""
    _refuse_aligned(settings)
    source = Path(settings.data).expanduser()  # a DataFrame's name has the working directory as its parent
    generated = partial(generated_images, table_name=settings.data, root=settings.root)
    find_images = partial(table_images, settings=settings, default_root=source.parent, generated=generated)
    table = read_table(source if settings.in_memory_data is None else settings.in_memory_data)
    table = filter_and_recode(table, settings, find_images)
    if settings.feature_source is None:
        paths = table_paths(table, settings.image, settings.root, source.parent, allow_missing=settings.skip_unreadable)
        return _with_generated_images(_read(table, paths, settings, labelled=labelled), settings)
    if not labelled:
        raise UnskewError("--features cannot be used for pretraining, which trains an encoder on images. Leave it out.")
    features = features_of(table, settings.feature_source)
    column = table.find("path")
    numbers = pd.Series(features.index, index=table.cells.index).astype(TEXT)
    names = numbers if column is None else table.cells[column].mask(table.cells[column] == "", numbers)
    paths = table_paths(table.with_column(column or "path", names), settings.image, settings.root, source.parent)
    dataset = _with_generated_images(_read(table, paths, settings, labelled=True), settings)
    saved_columns = [FEATURE_INDEX, FEATURE_ROW, FEATURE_ROW_COUNT] if FEATURE_ROW_COUNT in table.cells else []
    return replace(dataset, feature_rows=features, others=dataset.others.drop(columns=saved_columns, errors="ignore"))


def _with_generated_images(table: Data, settings: DataSettings) -> Data:
    generated = _generated_rows(table.rows["path"], settings.data, settings.root)
    if generated is None:
        return table
    labels = table.rows["label"]
    if labels.isin(generated.rows["label"]).all() and (labels != generated.rows["label"]).mean() > 0.5:
        feedback.warn(
            f"Most labels in {settings.data} differ from those of {generated.name} on this machine. If you did not "
            "change them, the table was made from a copy with its rows in another order: point --root at that copy."
        )
    return replace(table, images=generated.images, root=None)


def open_folder(settings: DataSettings, *, labelled: bool = True) -> Data:
    """List the images in `train/<class>/…` or `<class>/…`, or in any folder if no labels are needed."""
    _refuse_aligned(settings)
    needs_table = {
        "--attribute": [spec for spec in settings.attributes if not (is_measured(spec) or spec.startswith("path:"))],
        **{f"--{name}": getattr(settings, name) for name in ("label", "split", "image", "root")},
        "--multi-label": settings.is_multi_label,
        "--features": settings.feature_source is not None,
    }
    for flag in (flag for flag, is_given in needs_table.items() if is_given):
        raise UnskewError(f"{flag} needs a table with one row per image, and {settings.data} is a folder.")
    folder = Path(settings.data).expanduser()
    find_images = partial(table_images, settings=settings, default_root=folder)
    table = filter_and_recode(folder_table(folder, labelled=labelled), settings, find_images)
    return _read(table, TablePaths(table.cells["path"], folder.resolve(), "path"), settings, labelled=labelled)


def _read(table: Table, paths: TablePaths, settings: DataSettings, *, labelled: bool) -> Data:
    if labelled and is_multi_label(table, settings):
        labels = read_findings(table, settings)
    elif labelled or settings.label or settings.positive or table.find("label"):
        column = table.column(settings.label_column, "--label")
        if labelled:
            require_labels(table, column)
        labels = read_labels(table, column, settings.positive)
    else:  # pretraining needs none
        labels = Labels(blanks(table.cells.index))
    return replace(read_rows(table, settings, labels, paths), name=settings.data)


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
    pretrain_on_all = not labelled and settings.in_memory_data is None and Path(settings.data).expanduser().is_dir()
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
