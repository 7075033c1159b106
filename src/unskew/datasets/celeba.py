"""CelebA faces, in which blond hair is correlated with sex (Liu et al. 2015; *LA-SSL*, appendix B.1)."""

from pathlib import Path

import numpy as np
import pandas as pd

from unskew.data.dataset import SPLITS, Data
from unskew.data.settings import DataSettings
from unskew.datasets.published import assemble, benchmark_root, decode, find, read_published
from unskew.errors import GatedDataError, UnskewError, did_you_mean, listing

LABEL = "Blond_Hair"
ATTRIBUTE = "Male"
FOLDERS = ("celeba", "CelebA", "celeba-dataset", "celebA_v1.0")
IMAGES = "img_align_celeba"
_VALUE_NAMES = {LABEL: ("not blond", "blond"), ATTRIBUTE: ("female", "male")}

KEPT_SHARE = 4297 / 71629


def load(settings: DataSettings) -> Data:
    annotation_path, partition_path, images = _locate(benchmark_root(settings))
    annotations = _read_annotations(annotation_path)
    label = _column(settings.label_column if settings.label else LABEL, annotations, "--label")
    attributes = [_column(name, annotations, "--attribute") for name in settings.attributes or [ATTRIBUTE]]
    if label in attributes:
        raise UnskewError(f"{label} cannot be both the label and an attribute. Name another with --attribute.")
    partition = _read_partition(partition_path).reindex(annotations.index)
    if partition.isna().any():
        raise UnskewError(
            f"{partition_path} has no split for {listing(partition.index[partition.isna()], 3)}. Download it again."
        )

    def named(column: str) -> pd.Series:
        return decode(annotations[column], dict(zip(("-1", "1"), value_names(column), strict=True)), annotation_path)

    return assemble(
        settings.data,
        paths=annotations.index,
        splits=decode(partition, dict(zip("012", SPLITS, strict=True)), partition_path),
        labels=named(label),
        attributes={column: named(column) for column in attributes},
        images=images,
        positive=value_names(label)[1],
    )


def value_names(column: str) -> tuple[str, str]:
    """Return the names for −1 and 1 in an annotation column."""
    phrase = column.replace("_", " ").lower()
    return _VALUE_NAMES.get(column, (f"not {phrase}", phrase))


def _locate(root: Path) -> tuple[Path, Path, Path]:
    # The official download keeps its parts in Anno/, Eval/ and Img/.
    folders = [f"{folder}/{part}" for folder in (*FOLDERS, ".") for part in (".", "Anno", "Eval", "Img")]
    annotations = find(root, folders, "list_attr_celeba.txt", "list_attr_celeba.csv")
    partition = find(root, folders, "list_eval_partition.txt", "list_eval_partition.csv")
    images = find(root, folders, f"{IMAGES}/{IMAGES}", IMAGES)
    if annotations and partition and images:
        return annotations, partition, images
    parts = {f"{IMAGES}/": images, "list_attr_celeba.txt": annotations, "list_eval_partition.txt": partition}
    raise GatedDataError(
        f"CelebA is not under {root}: {listing(name for name, path in parts.items() if not path)} not found. "
        "Its terms do not let us download it for you.\n"
        "  1. Read the agreement at https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html\n"
        f"  2. Download {IMAGES}.zip, list_attr_celeba.txt and list_eval_partition.txt (or Kaggle's .csv files).\n"
        f"  3. Unzip the images and put all three in {root / FOLDERS[0]}, or give their folder as --root."
    )


def _read_annotations(path: Path) -> pd.DataFrame:
    """Read the forty annotation columns of ±1, indexed by file name."""
    if path.suffix == ".csv":
        return read_published(path, ["image_id"]).set_index("image_id")
    # The header has no name for the first column, so pandas uses it as the index.
    return read_published(path, [LABEL, ATTRIBUTE], sep=r"\s+", skiprows=1)


def _read_partition(path: Path) -> pd.Series:
    columns = ["image_id", "partition"]
    options = {} if path.suffix == ".csv" else {"sep": r"\s+", "names": columns}
    return read_published(path, columns, **options).drop_duplicates("image_id").set_index("image_id")["partition"]


def _column(name: str, annotations: pd.DataFrame, flag: str) -> str:
    columns = {column.casefold(): column for column in annotations.columns}
    if name.casefold() not in columns:
        raise UnskewError(
            f'CelebA has no column "{name}" for {flag}.{did_you_mean(name, columns.values())} '
            f"It has: {listing(columns.values(), 40)}."
        )
    return columns[name.casefold()]


def load_cut(settings: DataSettings) -> Data:
    """Keep few training women who are not blond, so that each class has a minority (*Bridging*, appendix A.3)."""
    whole = load(settings)
    group = np.flatnonzero(
        (whole.rows["split"] == "train")
        & (whole.rows["label"] == "not blond")
        & (whole.attributes[ATTRIBUTE] == "female")
    )
    kept = max(1, round(KEPT_SHARE * len(group)))
    dropped = np.random.default_rng(settings.data_seed).permutation(group)[kept:]
    return whole.take(np.delete(np.arange(len(whole)), dropped))
