"""Opening the DATA argument: a benchmark's name, a table or a folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from unskew import feedback
from unskew.data.annotations import one_row_per_image
from unskew.data.attributes import read_attributes
from unskew.data.checks import leaked_units, warn_of_leaks, without_leaks
from unskew.data.dataset import Data
from unskew.data.folds import with_saved_folds
from unskew.data.levels import ValueRange
from unskew.data.multi_label import with_usable_findings
from unskew.data.opening import finish, open_folder, open_table
from unskew.data.properties import is_measured, with_properties
from unskew.data.settings import USER_MIN_GROUP, DataSettings
from unskew.data.skipping import skip_unreadable
from unskew.data.sources import ImageSource
from unskew.data.tables import Table
from unskew.data.value_range import common_range, with_range
from unskew.datasets.catalog import BENCHMARKS, Benchmark
from unskew.datasets.synthetic import GENERATED_PATH
from unskew.errors import UnskewError, did_you_mean, listing, quoted

_EVERY_BENCHMARK_TAKES = ("data", "root", "limit", "data_seed", "min_group", "positive", "skip_unreadable")


def open_data(
    settings: DataSettings, *, labelled: bool = True, folds: int | None = None, keep_leaks: bool = False
) -> Data:
    """Open a benchmark, a table or a folder, split and checked. `./celeba` is a path, and `celeba` the benchmark.

    Validation and test rows whose unit or input is also in an earlier split are left out, unless `keep_leaks` is set
    or the splits are a benchmark's.
    """
    if settings.frame is not None:
        dataset = open_table(settings, labelled=labelled)
    elif settings.data in BENCHMARKS:
        dataset = _open_benchmark(BENCHMARKS[settings.data], settings)
    else:
        dataset = open_path(settings, labelled=labelled)
    if labelled and settings.data not in BENCHMARKS:
        dataset = one_row_per_image(dataset)
    every_file = dataset.image_files  # the cache has the check of this list, and not of the rows that remain
    if settings.skip_unreadable:
        dataset = skip_unreadable(dataset)
    is_benchmark = settings.data in BENCHMARKS or dataset.root is None  # or a table of a benchmark's generated images
    pool_below = 1 if is_benchmark else min_group_of(settings)
    if not is_benchmark:
        dataset = dataset.with_copies()
    if settings.data in BENCHMARKS:
        warn_of_leaks(dataset)
    elif keep_leaks:
        leaked_units(dataset)
    elif labelled:
        dataset = without_leaks(dataset, has_folds=bool(folds))
    dataset = finish(dataset, settings, labelled=labelled, pool_below=pool_below, folds=folds)
    if not is_benchmark and every_file and dataset.image_files:
        not_test = dataset.image_files.paths[dataset.rows["split"] != "test"]
        value_range = common_range(every_file, pd.Index(every_file.paths).isin(not_test))
        dataset = replace(dataset, images=with_range(dataset.images, value_range))
    if dataset.is_multi_label:
        return with_usable_findings(dataset, named=len(settings.label) > 1 or bool(settings.asked_findings))
    return dataset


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
    own = [spec for spec in specs if not is_measured(spec) and ("attributes" in takes or spec != benchmark.attribute)]
    settings = settings.model_copy(update={"attributes": own})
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
    attributes, sources = read_attributes(table, specs, None)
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
    _refuse_aligned(settings)
    if path.is_dir():
        return open_folder(settings, labelled=labelled)
    generated = partial(generated_images, table_name=settings.data, root=settings.root)
    return _with_generated_images(open_table(settings, labelled=labelled, generated=generated), settings)


def _refuse_aligned(settings: DataSettings) -> None:
    if settings.aligned is not None:
        synthetic = [name for name, benchmark in BENCHMARKS.items() if benchmark.aligned is not None]
        raise UnskewError(
            f"--aligned cannot be used with {settings.data}: it sets the correlation of a synthetic benchmark "
            f"({listing(synthetic)}). Leave it out."
        )


def generated_images(paths: pd.Series, table_name: str, root: Path | None) -> ImageSource | None:
    """Return generated images if every path names a synthetic benchmark's image, as in a run's tables."""
    rows = _generated_rows(paths, table_name, root)
    return None if rows is None else rows.images


def _generated_rows(paths: pd.Series, table_name: str, root: Path | None) -> Data | None:
    variants, rows = set(), []
    for path in paths.tolist():
        match = GENERATED_PATH.fullmatch(path)
        if not match or match["name"] not in BENCHMARKS or BENCHMARKS[match["name"]].aligned is None:
            return None
        variants.add(match.group("name", "aligned", "seed"))
        rows.append(int(match["row"]))
    if not variants:
        return None
    if len(variants) > 1:
        mixed = listing(sorted(f"{name}/aligned-{aligned}/seed-{seed}" for name, aligned, seed in variants))
        raise UnskewError(f"{table_name} mixes the images of {mixed}. Keep the rows of one of them.")
    name, aligned, seed = variants.pop()
    whole = BENCHMARKS[name].loader(
        DataSettings.parse({"data": name, "root": root, "aligned": aligned, "data_seed": seed})
    )
    if max(rows) >= len(whole):
        raise UnskewError(f"{table_name} names image {max(rows)} of {name}, which has only {len(whole):,}.")
    return whole.take(np.array(rows))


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
